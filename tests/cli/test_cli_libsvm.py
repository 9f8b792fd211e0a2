"""`fastsvm-train` and `fastsvm-predict`, against the real LIBSVM."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import real_libsvm
from libsvm import svmutil
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

import fastsvm
from fastsvm._cli import svm_predict, svm_train

pytestmark = pytest.mark.filterwarnings("always::UserWarning")
rng = np.random.default_rng(0)
X = rng.normal(size=(120, 5)).round(3) * (rng.random((120, 5)) < 0.7)
QUERIES = rng.normal(size=(40, 6)).round(3)  # with a feature that training never saw
SIGNAL = (X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=120)).round(3)
SIGNS = np.where(SIGNAL * SIGNAL[0] > 0, -1, 1)
CLASSES = np.array([9, -3, 4, 1])[np.digitize(SIGNAL, [-1, 0, 1])]
TRUTH = np.resize([1, -1, 4], len(QUERIES))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write("test", QUERIES, TRUTH)

    def run(line, status=0):
        name, *arguments = line.split()
        found = {"train": svm_train, "predict": svm_predict}[name].main(arguments)
        output = capsys.readouterr()
        assert found == status, output.err
        return output

    return run


def write(name, rows, targets, zero_based=False):
    dump_svmlight_file(rows, targets, name, zero_based=zero_based)


def real_prediction(model, options="", data="test"):
    y, rows = svmutil.svm_read_problem(data)
    return real_libsvm.predict(model, rows, y, options)[:3]


def real_training(options, data="data"):
    y, rows = svmutil.svm_read_problem(data)
    problem = svmutil.svm_problem(y, rows, isKernel="-t 4" in options)
    svmutil.svm_save_model("real", svmutil.svm_train(problem, f"-q {options}"))


def header(model, key):
    return re.search(rf"^{key} (.*)", Path(model).read_text(), re.M)[1].split()


@pytest.mark.parametrize(
    ("options", "y"),
    [
        ("", SIGNS),
        ("-t 0 -c 2 -w-1 5 -w1 0.5", SIGNS),
        ("-t 1 -d 2 -g 0.3 -r 1 -h 0 -m 10", CLASSES),
        ("-s 1 -n 0.3", CLASSES),
        ("-s 2 -n 0.2", SIGNS),
        ("-s 3 -p 0.2 -t 3 -g 0.02", SIGNAL),
        ("-s 4 -c 3 -g 0", SIGNAL),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_model_and_the_predictions_are_libsvms(run, options, y):
    write("data", X, y)
    real_training(f"{options} -e 1e-7")
    assert "optimization finished, #iter = " in run(f"train {options} -e 1e-7 data").out
    # LIBSVM keeps kernel values in float32.
    assert_allclose(real_prediction("data.model")[2], real_prediction("real")[2], atol=2e-4)

    lines = run("predict test real out").out
    predicted, (accuracy, error, correlation), _ = real_prediction("real")
    assert_allclose(np.loadtxt("out"), predicted, atol=1e-9)
    if y is SIGNAL:
        assert lines == (
            f"Mean squared error = {error:g} (regression)\n"
            f"Squared correlation coefficient = {correlation:g} (regression)\n"
        )
    else:
        assert lines == f"Accuracy = {accuracy:g}% ({accuracy * 0.4:.0f}/40) (classification)\n"


@pytest.mark.parametrize(
    ("svm_type", "y"), [(0, SIGNS), (1, CLASSES), (2, SIGNS)], ids=["2", "4", "1"]
)
def test_probabilities(run, svm_type, y):
    write("data", X, y)
    assert run(f"train -q -b 1 -n 0.3 -s {svm_type} data ours").out == ""
    assert "disabled in prediction" in run("predict test ours out").out
    assert run("predict -q -b 1 test ours out").out == ""
    title = (
        "label normal outlier" if svm_type == 2 else " ".join(["labels", *header("ours", "label")])
    )
    assert Path("out").read_text().splitlines()[0] == title
    predicted, _, probabilities = real_prediction("ours", "-b 1")
    found = np.loadtxt("out", skiprows=1)
    assert_array_equal(found[:, 0], predicted)
    assert_allclose(found[:, 1:], probabilities, atol=5e-3)  # where LIBSVM's coupling stops


@pytest.mark.parametrize(
    ("svm_type", "key", "rtol"),
    [(2, "prob_density_marks", 0.1), (3, "probA", 0.2)],  # the boundary rows and the folds differ
)
def test_calibration_is_near_libsvms(run, svm_type, key, rtol):
    write("data", X, SIGNAL)
    real_training(f"-s {svm_type} -b 1")
    run(f"train -s {svm_type} -b 1 data ours")
    ours, real = (np.array(header(model, key), float) for model in ("ours", "real"))
    assert_allclose(ours, real, atol=rtol * np.abs(real).max())


@pytest.mark.parametrize(("options", "y"), [("", CLASSES), ("-s 3", SIGNAL)], ids=["svc", "svr"])
def test_leave_one_out_is_libsvms_and_writes_no_model(run, options, y):
    write("data", X[:30], y[:30])
    expected = svmutil.svm_train(*svmutil.svm_read_problem("data"), f"-q -v 30 -e 1e-7 {options}")
    lines = run(f"train -q -v 99 {options} data").out
    found = re.search(
        r"^Cross Validation (?:Accuracy = (\S+)%|Mean squared error = (\S+))$", lines, re.M
    )
    assert float(found[1] or found[2]) == pytest.approx(expected, rel=1e-3)
    assert not Path("data.model").exists()


def test_a_fold_may_hold_a_whole_class(run):
    Path("data").write_text("1 1:1\n1 1:2\n1 1:3\n2 1:9\n")
    assert run("train -q -v 4 data").out == "Cross Validation Accuracy = 75%\n"


@pytest.mark.parametrize("options", ["", "-t 0", "-b 1"])
def test_a_single_class_gives_libsvms_constant_model(run, options):
    write("data", X, np.full(len(X), 4))
    real_training(options)
    assert "all have the label 4" in run(f"train {options} data ours").err
    assert real_prediction("ours")[0] == [4] * len(QUERIES)
    for model in ("ours", "real"):
        assert "(13/40)" in run(f"predict {options.replace('-t 0', '')} test {model} out").out
    with pytest.raises(ValueError, match="only one class"):
        fastsvm.load_libsvm("real")


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdout")
def test_predictions_can_go_to_redirected_standard_output(run):
    write("data", X, SIGNS)
    run("train data model")
    summary = run("predict test model out").out
    code = "from fastsvm._cli.svm_predict import main; main(['test', 'model', '/dev/stdout'])"
    with open("both", "wb") as file:
        subprocess.run([sys.executable, "-c", code], stdout=file, check=True)
    assert Path("both").read_text() == Path("out").read_text() + summary


def test_precomputed_rows_in_any_order(run):
    order = np.random.default_rng(1).permutation(len(X))[:100]
    for name, rows, y, serials in (
        ("data", X[order], CLASSES[order], order + 1),
        ("test", QUERIES[:, :5], TRUTH, TRUTH),
    ):
        Path(name).write_text(
            "".join(
                f"{label} "
                + " ".join(f"{i}:{value}" for i, value in enumerate([serial, *row]))
                + "\n"
                for label, serial, row in zip(y, serials, rows @ X.T, strict=True)
            )
        )
    write("plain", X[order], CLASSES[order])
    write("queries", QUERIES[:, :5], TRUTH)
    real_training("-t 0 -e 1e-7", "plain")
    run("train -t 4 -e 1e-7 data ours")
    run("predict test ours out")
    assert_array_equal(np.loadtxt("out"), real_prediction("real", data="queries")[0])
    assert "Cross Validation" in run("train -t 4 -v 3 data").out
    assert "0:serial" in run("train -t 4 plain", status=1).err


@pytest.mark.parametrize("kernel", [0, 2])
def test_index_zero_and_huge_indices_are_ordinary_features(run, kernel):
    for name, last in (("data", 2), ("hashed", 2_000_000_000)):
        Path(name).write_text(f"1 0:1\n2.5 0:2 {last}:1\n-1 {last}:3\n")
        run(f"train -s 3 -t {kernel} -g 0.5 -e 1e-7 {name} ours")
        run(f"predict {name} ours {name}.out")
    real_training(f"-s 3 -t {kernel} -g 0.5 -e 1e-7")
    assert_allclose(np.loadtxt("hashed.out"), real_prediction("real", data="data")[0], atol=1e-5)
    assert_allclose(np.loadtxt("hashed.out"), np.loadtxt("data.out"))
    assert " 2000000000:" in Path("ours").read_text()


def test_the_default_model_is_in_the_current_folder(run):
    Path("folder").mkdir()
    write("folder/data.txt", X, SIGNS)
    assert "-w5 names a label" in run("train -w5 2 folder/data.txt").err
    assert header("data.txt.model", "label") == ["1", "-1"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train -z 1 data model", "unknown option -z"),
        ("train -c abc data model", "-c needs a positive number"),
        ("train -v 1 data", "-v needs"),
        ("train -w 2 data model", "-w needs a label"),
        ("train data model -c 1", "expected the options, then"),
        ("train -s 1 -n 1 data model", "nu"),
        ("train data data", "data is an input"),
        ("train values model", "values, line 1: the class label"),
        ("train model out", "model, line 1: 'svm_type' is not a label"),
        ("predict test data out", "data is not a usable LIBSVM model"),
        ("predict test model model", "model is an input"),
        ("predict -b 1 test model out", "no probabilities"),
        ("predict gone model out", "gone: No such file"),
    ],
)
def test_a_mistake_is_one_line_and_harms_nothing(run, line, message):
    for name, y in (("data", CLASSES), ("values", SIGNAL)):
        write(name, X, y)
    run("train data model")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.fullmatch(rf"fastsvm-\w+: error: .*{message}.*\n", run(line, status=1).err)
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_neither_command_imports_scikit_learn(run):
    write("data", X, SIGNS)
    code = (
        "import sys; from fastsvm._cli import svm_predict, svm_train;"
        "print(svm_train.main('-q -b 1 data model'.split()),"
        "svm_predict.main('-q data model out'.split()), 'sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0 0 False\n"
