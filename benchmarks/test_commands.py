"""Whole processes, start-up and reading included, beside LIBSVM's commands where installed.

COMMAND_DATA names a LIBSVM data file to time instead of the generated one.
"""

import os
import re
import shutil
import subprocess
import sysconfig

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

SEARCH_PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
each_library = pytest.mark.parametrize("prefix", ["fastsvm", "svm"])


def run(program, *arguments):
    if not (found := shutil.which(program, path=SEARCH_PATH)):
        pytest.skip(f"{program} is not installed")
    return subprocess.check_output([found, *arguments], text=True)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Sparse indicators and noisy labels, so that many rows are support vectors."""
    if given := os.environ.get("COMMAND_DATA"):
        return given
    rng = np.random.default_rng(0)
    X = (rng.random((8000, 120)) < 0.12).astype(float)
    y = np.sign(X @ rng.normal(size=120) + 2 * rng.normal(size=len(X)))
    path = str(tmp_path_factory.mktemp("commands") / "data")
    dump_svmlight_file(X, y, path, zero_based=False)
    return path


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("commands") / "model"
    run("fastsvm-train", "-q", data, path)
    return path


def timed(benchmark, program, *arguments):
    rounds = 3 if program.startswith("fastsvm") else 1
    return benchmark.pedantic(run, (program, *arguments), rounds=rounds)


@pytest.mark.benchmark(group="commands: --help")
@pytest.mark.parametrize("program", ["fastsvm", "fastsvm-train", "fastsvm-predict"])
def test_help(benchmark, program):
    assert program in timed(benchmark, program, "--help")


@pytest.mark.benchmark(group="commands: train")
@each_library
def test_train(benchmark, prefix, data, tmp_path):
    output = timed(benchmark, f"{prefix}-train", data, tmp_path / "model")
    objectives = [float(each) for each in re.findall(r"obj = (\S+),", output)]
    benchmark.extra_info["objective"] = sum(objectives)
    assert sum(objectives) < 0


@pytest.mark.benchmark(group="commands: predict")
@each_library
def test_predict(benchmark, prefix, data, model, tmp_path):
    output = timed(benchmark, f"{prefix}-predict", data, model, tmp_path / "predictions")
    benchmark.extra_info["accuracy"] = accuracy = float(re.search(r"= (\S+)%", output)[1])
    assert accuracy > 50
