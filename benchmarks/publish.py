"""Writes the table of docs/benchmarks.md, and its chart, from pytest's --benchmark-json file."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

import chart
from results import Result, by_case, speed_up
from table import as_markdown

START, END = "<!-- results: start -->", "<!-- results: end -->"


def publish(run: dict, docs: Path) -> None:
    page = docs / "benchmarks.md"
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    _, found, after = rest.partition(END)
    if not found:
        raise SystemExit(f"{page} needs the lines {START} and {END}")
    results = [
        Result(seconds=entry["stats"]["median"], **entry["extra_info"])
        for entry in run["benchmarks"]
        if "library" in entry["extra_info"]
    ]
    chart.draw(results, docs / "images" / "benchmarks.png")
    parts = [
        f"{before}{START}",
        _describe_machine(run["machine_info"]),
        _summarise(results),
        "![Each case's speed-up over its fastest peer](images/benchmarks.png)",
        as_markdown(results),
        f"{END}{after}",
    ]
    page.write_text("\n\n".join(parts), encoding="utf-8")


def _describe_machine(machine: dict) -> str:
    suite = machine["suite"]
    versions = ", ".join(f"{name} {version}" for name, version in suite["versions"].items())
    processor = machine["cpu"].get("brand_raw", machine["machine"])
    return (
        f"{'The full run' if suite['full'] else 'The quick mode'} on {suite['cores']} cores of "
        f"{processor}, with fastsvm's `{suite['instruction_set']}` loops.\n"
        f"{machine['system']}, Python {machine['python_version']}, {versions}."
    )


def _summarise(results: list[Result]) -> str:
    gains = [gain for entries in by_case(results).values() if (gain := speed_up(entries))]
    mean = geometric_mean(gain.ratio for gain in gains)
    lost = sum(gain.ratio < 1 and not gain.at_least for gain in gains)
    return (
        f"Over the {len(gains)} cases that have a peer, the geometric mean of the speed-ups is "
        f"{mean:.1f}×, counting a stopped peer at its limit. Cases lost: {lost}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--docs", type=Path, default=Path(__file__).parent.parent / "docs")
    options = parser.parse_args()
    publish(json.loads(options.results.read_text(encoding="utf-8")), options.docs)
