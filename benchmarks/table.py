"""Results as a Markdown table."""

from results import OURS, Result, by_case, speed_up


def as_markdown(results: list[Result]) -> str:
    libraries = list(dict.fromkeys([OURS, *(result.library for result in results)]))
    rows = [["Case", "Data", "Speed-up", *libraries], ["---"] * (3 + len(libraries))]
    group = None
    for case, entries in by_case(results).items():
        first = next(iter(entries.values()))
        if first.group != group:
            group = first.group
            rows.append([f"**{group.capitalize()}**", *[""] * (2 + len(libraries))])
        gain = speed_up(entries)
        lost = gain and gain.ratio < 1 and not gain.at_least
        verdict = f"**{gain}, lost**" if lost else str(gain or "–")
        objectives = [each.objective for each in entries.values() if each.objective is not None]
        cells = [_cell(entries.get(name), min(objectives, default=None)) for name in libraries]
        rows.append([case, first.data, verdict, *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(result: Result | None, best_objective: float | None) -> str:
    if result is None:
        return "–"
    if result.stopped:
        return f"> {_duration(result.seconds)}"
    parts = [_duration(result.seconds)]
    if result.megabytes is not None:
        parts.append(f"{result.megabytes:.0f} MB")
    if result.violation is not None:
        parts.append(f"{result.violation:.1e}{' (sample)' * result.sampled}")
    elif result.objective is not None:
        excess = (result.objective - best_objective) / abs(best_objective)
        parts.append(f"obj +{excess:.0e}" if excess else "obj best")
    return ", ".join(parts)


def _duration(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:g} s"
