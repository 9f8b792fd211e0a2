"""Each case's speed-up over its fastest peer, as a bar chart."""

from pathlib import Path

from matplotlib.figure import Figure
from results import Result, by_case, speed_up

_WON, _LOST, _UNDECIDED = "#2b6cb0", "#c53030", "#a0aec0"


def draw(results: list[Result], path: Path) -> None:
    gains = {case: gain for case, each in by_case(results).items() if (gain := speed_up(each))}
    cases = sorted(gains, key=gains.get)
    ratios = [gains[case].ratio for case in cases]
    colours = [
        _WON if gain.ratio >= 1 else _UNDECIDED if gain.at_least else _LOST
        for gain in map(gains.get, cases)
    ]
    figure = Figure(figsize=(8, 1 + 0.19 * len(cases)), layout="constrained")
    axes = figure.subplots()
    axes.barh(cases, [ratio - 1 for ratio in ratios], left=1, color=colours)
    for place, (case, ratio) in enumerate(zip(cases, ratios, strict=True)):
        axes.text(1.05 * max(ratio, 1), place, str(gains[case]), va="center", fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xlim(min([1, *ratios]) / 1.3, max([1, *ratios]) * 2)
    axes.set_ylim(-1, len(cases))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("The fastest peer's time over fastsvm's")
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=120)
