"""Whole processes, start-up and reading included, beside LIBSVM's commands where installed.

COMMAND_DATA names a LIBSVM data file to time instead of the suite's own.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
import time
from pathlib import Path

import memory
import pytest
import sources
from contenders import INSTALLED, MODULES
from isolation import PATIENCE
from results import OURS
from sklearn.datasets import dump_svmlight_file
from workload import QUICK_ROWS

SEARCH_PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
PEER_LIMIT = 15
each_library = pytest.mark.parametrize(("library", "prefix"), [(OURS, OURS), ("LIBSVM", "svm")])


def run(program, *arguments, limit=PATIENCE):
    """The command's output, seconds and peak megabytes."""
    if not (found := shutil.which(program, path=SEARCH_PATH)):
        pytest.skip(f"{program} is not installed")
    peaks, ended = [], threading.Event()

    # The peak that the system reports at exit would include this process's size.
    def watch():
        while not ended.wait(0.01):
            peaks.append(memory.peak_megabytes(process.pid))

    start = time.perf_counter()
    with subprocess.Popen([found, *arguments], stdout=subprocess.PIPE, text=True) as process:
        threading.Thread(target=watch).start()
        try:
            output, _ = process.communicate(timeout=limit)
        finally:
            ended.set()
            process.kill()
    seconds = time.perf_counter() - start
    assert process.returncode == 0
    return output, seconds, max(filter(None, peaks), default=None)


@pytest.fixture
def timed(record, full, pytestconfig):
    """Runs and records a command, and returns its output, or None if it was stopped."""

    def timed(case, library, *command, data=None):
        entry = {"group": "commands", "case": case, "library": library}
        entry["data"] = data.name if data else "–"
        limit = PATIENCE if library == OURS else pytestconfig.getoption("time_limit") or PEER_LIMIT
        try:
            output, seconds, megabytes = run(*command, limit=limit)
        except subprocess.TimeoutExpired:
            record([limit], stopped=True, **entry)
            assert library != OURS
            return None
        rounds = [seconds]
        while full and len(rounds) < 5 and sum(rounds) < 2:
            rounds.append(run(*command)[1])
        if objectives := re.findall(r"obj = (\S+),", output):
            entry["objective"] = sum(map(float, objectives))
        record(rounds, megabytes=megabytes, **entry)
        return output

    return timed


@pytest.fixture(scope="module")
def data(tmp_path_factory, full, folder):
    if given := os.environ.get("COMMAND_DATA"):
        return Path(given)
    X, y = sources.load("a9a", 16_000 if full else QUICK_ROWS, full, folder)
    name = f"{'a9a' if full else 'stand-in'}, {X.shape[0]:,} × {X.shape[1]}"
    path = tmp_path_factory.mktemp("commands") / name
    dump_svmlight_file(X.astype(float), y.astype(float), str(path), zero_based=False)
    return path


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.mark.parametrize("library", [name for name in INSTALLED if name != "LIBSVM"])
def test_import_an_estimator(timed, library):
    timed("import SVC", library, sys.executable, "-c", f"from {MODULES[library]} import SVC")


def test_import_the_package(timed):
    timed("import fastsvm", OURS, sys.executable, "-c", "import fastsvm")


@pytest.mark.parametrize("program", ["fastsvm", "fastsvm-train", "fastsvm-predict"])
def test_help(timed, program):
    assert program in timed(f"{program} --help", OURS, program, "--help")


@each_library
def test_svm_train(timed, library, prefix, data, models):
    output = timed("svm-train", library, f"{prefix}-train", data, models / prefix, data=data)
    assert output is None or "obj = -" in output


@each_library
def test_svm_predict(timed, library, prefix, data, models, tmp_path):
    if not (model := models / OURS).exists():
        run("fastsvm-train", "-q", data, model)
    command = f"{prefix}-predict", data, model, tmp_path / "predictions"
    output = timed("svm-predict", library, *command, data=data)
    assert output is None or float(re.search(r"= (\S+)%", output)[1]) > 50


def test_train(timed, data, models):
    command = "fastsvm", "train", "-q", data, "--model", models / "model.fsvm"
    timed("fastsvm train", OURS, *command, data=data)


def test_predict(timed, data, models):
    if not (model := models / "model.fsvm").exists():
        run("fastsvm", "train", "-q", data, "--model", model)
    assert timed("fastsvm predict", OURS, "fastsvm", "predict", "-q", model, data, data=data)
