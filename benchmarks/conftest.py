"""The suite's options, and the hand-over of measurements to pytest-benchmark."""

from importlib import metadata
from pathlib import Path
from statistics import median

import joblib
import pytest
from results import Result
from table import as_markdown

_RESULTS = pytest.StashKey[list]()
_DISTRIBUTIONS = ["fastsvm", "scikit-learn", "scikit-learn-intelex", "libsvm-official"]
# Rounds are timed in other processes, so pytest-benchmark reads a clock that replays them.
_replayed_seconds = [0.0]


def replay_clock() -> float:
    return _replayed_seconds[0]


def pytest_addoption(parser):
    group = parser.getgroup("fastsvm's benchmarks")
    group.addoption("--full", action="store_true", help="real data at full size")
    group.addoption("--data-folder", type=Path, help="read NAME.npz from here, not from OpenML")
    group.addoption("--time-limit", type=float, help="seconds for a peer, in place of each case's")


def pytest_configure(config):
    if config.getoption("data_folder") and not config.getoption("full"):
        raise pytest.UsageError("--data-folder needs --full")
    config.stash[_RESULTS] = []


def pytest_collection_modifyitems(items):
    # The commands come last, here and so in the table.
    items.sort(key=lambda item: item.path.name == "test_commands.py")
    for item in items:
        if "record" in item.fixturenames:
            item.add_marker(pytest.mark.benchmark(timer=replay_clock))


def pytest_benchmark_update_machine_info(config, machine_info):
    from fastsvm._native.loops import INSTRUCTION_SET

    versions = {
        name: found.version
        for name in _DISTRIBUTIONS
        for found in metadata.distributions(name=name)
    }
    machine_info["suite"] = {
        "full": config.getoption("full"),
        "cores": joblib.cpu_count(),
        "instruction_set": INSTRUCTION_SET,
        "versions": versions,
    }


def pytest_terminal_summary(terminalreporter, config):
    if results := config.stash[_RESULTS]:
        terminalreporter.section("time, peak memory and KKT violation")
        terminalreporter.line(as_markdown(results))


@pytest.fixture(scope="session")
def full(pytestconfig) -> bool:
    return pytestconfig.getoption("full")


@pytest.fixture(scope="session")
def folder(pytestconfig) -> Path | None:
    return pytestconfig.getoption("data_folder")


@pytest.fixture
def record(benchmark, pytestconfig):
    """Takes the seconds of each round, and the other fields of a `Result`."""

    def record(rounds: list[float], **fields) -> None:
        pytestconfig.stash[_RESULTS].append(result := Result(seconds=median(rounds), **fields))
        benchmark.group = f"{result.group}: {result.case}"
        benchmark.name = result.library + (" (> limit)" if result.stopped else "")
        benchmark.extra_info.update(fields)
        remaining = iter(rounds)

        def replay() -> None:
            _replayed_seconds[0] += next(remaining)

        benchmark.pedantic(replay, rounds=len(rounds))

    return record
