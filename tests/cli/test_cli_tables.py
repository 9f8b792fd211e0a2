"""`fastsvm train`, `predict` and `show`."""

import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm
from fastsvm._cli.main import TYPES, main

# The commands print warnings as lines of their own, which is part of what is tested.
pytestmark = pytest.mark.filterwarnings("always::UserWarning")
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(80, 3)) * [1, 1000, 0.01], columns=["a", "b", "c"]).round(5)
SIGNAL = X.a + X.b / 1000
KINDS = np.where(SIGNAL > 0.5, "007", np.where(SIGNAL > -0.5, "rosé", "red, dry"))
TRAIN = "train data.csv --target kind --model m.fsvm"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X.assign(kind=KINDS).to_csv("data.csv", index=False)

    def run(line, status=0):
        found = main(line.split())
        output = capsys.readouterr()
        assert found == status, output.err
        return output

    return run


def table_of(output, **options):
    return pd.read_csv(io.StringIO(output.out), **options)


def test_train_is_a_standardised_svc_and_predict_matches_columns_by_name(run):
    assert run(TRAIN).out == ""
    expected = make_pipeline(StandardScaler(), fastsvm.SVC()).fit(X, KINDS)
    assert_allclose(
        fastsvm.load("m.fsvm").decision_function(X), expected.decision_function(X), atol=1e-9
    )
    X.assign(note="x", kind=KINDS).iloc[:, ::-1].to_csv("new.csv", index=False)
    output = run("predict m.fsvm new.csv")
    assert_array_equal(table_of(output, dtype=str).kind, expected.predict(X))
    assert '\n"007"\n' in output.out
    assert f"accuracy {expected.score(X, KINDS):.2%}" in output.err


def test_every_form_of_a_table_gives_the_same_model(run):
    run(TRAIN)
    expected, frame = fastsvm.load("m.fsvm").decision_function(X), X.assign(kind=KINDS)
    frame.to_parquet("data.parquet")
    frame.to_csv("data.txt", sep="\t", index=False)
    text = frame.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    Path("sheet.CSV").write_bytes(f"\ufeffSurvey;;;\r\n;;;\r\n{text};;;\r\n".encode())
    for name in ("data.parquet", "data.txt", "sheet.CSV"):
        run(TRAIN.replace("data.csv", name))
        assert_array_equal(fastsvm.load("m.fsvm").decision_function(X), expected)
        assert run(f"predict m.fsvm {name}").out == run("predict m.fsvm data.csv").out


def test_regression_does_not_depend_on_the_targets_units(run):
    found = []
    for unit in (1e-6, 1e6):
        X.assign(kind=unit * SIGNAL + 0.5).to_csv("data.csv", index=False)
        run(TRAIN)
        output = run("predict m.fsvm data.csv")
        assert float(re.search(r"R2 (\S+)", output.err)[1]) > 0.9
        found.append((table_of(output).kind - 0.5) / unit)
    assert_allclose(*found, atol=5e-3)


@pytest.mark.parametrize("kind", TYPES)
def test_every_type(run, kind):
    X.assign(kind=(SIGNAL > 0).astype(int)).to_csv("data.csv", index=False)
    run(f"{TRAIN} --type {kind} --no-standardise --ignore b")
    model = fastsvm.load("m.fsvm")
    assert_allclose(
        table_of(run("predict m.fsvm data.csv")).iloc[:, 0], model.predict(X[["a", "c"]])
    )
    assert re.search(rf"model +{TYPES[kind]}\n.*features +2: a, c\n", run("show m.fsvm").out, re.S)


@pytest.mark.parametrize("target", [KINDS, SIGNAL], ids=["classes", "measurements"])
def test_tune(run, target):
    X.assign(kind=target).to_csv("data.csv", index=False)
    log = run(f"{TRAIN} --tune --folds 3 --gamma 0.1").err
    search = fastsvm.load("m.fsvm")[-1]
    assert (search.gamma_, search.n_splits_) == (0.1, 3)
    assert search.best_score_ == search.cv_results_["mean_test_score"].max() > 0.7
    for text in (log, run("show m.fsvm").out):
        assert f"C={search.C_:.6g}" in text
    assert len(table_of(run("predict m.fsvm data.csv"))) == len(X)


def test_probabilities(run):
    run(f"{TRAIN} --probability")
    table = table_of(run("predict m.fsvm data.csv --probability"))
    assert list(table.columns) == ["kind", "P(007)", "P(red, dry)", "P(rosé)"]
    assert_allclose(table.iloc[:, 1:], fastsvm.load("m.fsvm").predict_proba(X))


def test_labels_cannot_become_formulas(run):
    X.assign(kind=np.where(SIGNAL > 0, "=1+1", "+1")).to_csv("data.csv", index=False)
    run(TRAIN)
    for flag, label in (("", "'=1+1"), ("--verbatim", "=1+1")):
        assert set(run(f"predict m.fsvm data.csv {flag}").out.split()) == {
            '"kind"',
            f'"{label}"',
            '"+1"',
        }


def test_a_lone_label_and_skipped_rows_are_pointed_out(run):
    Path("data.csv").write_text("a,kind\n1,x\n2,x\n\n8,y\n9,y\n20,Total\n")
    assert "line 7, column 'kind': this is the only row of the class 'Total'" in run(TRAIN).err
    output = run("predict m.fsvm data.csv")
    assert len(table_of(output)) == 5
    assert "after line 3, an empty row" in output.err


@pytest.mark.parametrize("empty", ["", ",", '""', " "])
def test_an_empty_first_row_is_pointed_out(run, empty):
    rows = "1,x\n2,x\n8,y\n9,y\n"
    Path("data.csv").write_text(f"a,kind\n{rows}")
    run(TRAIN)
    assert "empty row" not in run("predict m.fsvm data.csv").err
    Path("new.csv").write_text(f"a,kind\n{empty}\n{rows}")
    assert "after line 1, an empty row" in run("predict m.fsvm new.csv").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target a", "--target: takes one value, but was given 'kind' and 'a'"),
        ("--model=other.fsvm", "--model: takes one value"),
        ("-C 1 -C 10", "-C: takes one value"),
        ("--encoding utf-8 --encoding cp1252", "--encoding: takes one value"),
    ],
)
def test_a_second_value_does_not_replace_the_first(run, capsys, options, message):
    with pytest.raises(SystemExit, match="2"):
        run(f"{TRAIN} {options}")
    assert re.fullmatch(f"fastsvm train: error: .*{message}.*\n", capsys.readouterr().err)
    assert not list(Path().glob("*.fsvm"))


def test_options_that_may_be_repeated(run):
    run(f"{TRAIN} --target kind --ignore a --ignore c")
    assert list(fastsvm.load("m.fsvm").feature_names_in_) == ["b"]


def test_parquet_with_an_index_and_binary_labels(run):
    run(TRAIN)
    expected = run("predict m.fsvm data.csv").out
    frame = X.assign(kind=np.char.encode(KINDS, "cp1252").astype(object), id=X.index[::-1])
    frame.set_index("id").to_parquet("data.parquet")
    run(TRAIN.replace("data.csv", "data.parquet --encoding cp1252"))
    assert run("predict m.fsvm data.csv").out == expected


def test_a_partly_filled_target_gives_predictions_without_a_score(run):
    run(TRAIN)
    X.assign(kind=["", *KINDS[1:]]).to_csv("new.csv", index=False)
    output = run("predict m.fsvm new.csv")
    assert len(table_of(output)) == len(X)
    assert "no score" in output.err
    assert "accuracy" not in output.err


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_data_keeps_its_indices(run, zero_based):
    rows, y = np.array(X / X.std()), np.sign(SIGNAL)
    dump_svmlight_file(rows, y, "data", zero_based=zero_based)
    run("train data --model m.fsvm --type svr --gamma 0.5")
    padded = np.c_[rows, np.zeros((len(rows), 2))]
    expected = fastsvm.SVR(**fastsvm.load("m.fsvm").get_params()).fit(padded, y)
    for queries in (padded * [0, 1, 0, 0, 0], padded + np.array([0, 0, 0, 0, 1])):
        dump_svmlight_file(queries, y, "new", zero_based=zero_based)
        assert_allclose(
            table_of(run("predict m.fsvm new")).prediction, expected.predict(queries), atol=1e-6
        )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (TRAIN.replace("kind", "sort"), "data.csv has no column 'sort'"),
        (TRAIN.replace("kind", "a"), "data.csv, line 2, column 'kind'"),
        (TRAIN.replace("--target kind", ""), "--target"),
        (TRAIN.replace("data.csv", "gone.csv"), "gone.csv: No such file"),
        (TRAIN.replace("data.csv", "book.xlsx"), "book.xlsx is a workbook"),
        (TRAIN.replace("m.fsvm", "data.csv"), "data.csv is an input"),
        (TRAIN.replace("m.fsvm", "gone/m.fsvm"), "gone/m.fsvm: No such file"),
        (f"{TRAIN} -C -1", "'C' parameter"),
        (f"{TRAIN} --nu 0.1", "--nu does not apply to --type svc"),
        (f"{TRAIN} --type nu-svc --tune", "--tune works with"),
        (f"{TRAIN} --type svr", "line 2, column 'kind'"),
        ("train hashed --model m.fsvm", "hashed, line 2: index 2000000000 is above"),
        ("predict m.fsvm few.csv", "few.csv has no column 'c'"),
        ("predict m.fsvm data.csv --probability", "no probabilities"),
        ("predict data.csv m.fsvm", "data.csv is not a fastsvm model"),
        ("show .", "directory|denied"),
    ],
)
def test_a_mistake_is_one_line_and_harms_nothing(run, line, message):
    run(TRAIN)
    Path("book.xlsx").touch()
    Path("hashed").write_text("1 1:1\n2 2000000000:1\n")
    X[["a", "b"]].to_csv("few.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    output = run(f"{line} -q" if line.startswith("train") else line, status=1)
    assert re.fullmatch(f"fastsvm: error: .*({message}).*\n", output.err)
    assert output.out == ""
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("module", ["main", "svm_train", "svm_predict"])
def test_help_imports_nothing_heavy(module):
    code = (
        "import atexit, sys; atexit.register(lambda: print('numpy' in sys.modules));"
        f"from fastsvm._cli.{module} import main; sys.exit(main(['--help']))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert re.fullmatch(r"[Uu]sage: fastsvm.*\nFalse\n", done.stdout, re.S)
