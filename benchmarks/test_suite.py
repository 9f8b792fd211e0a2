"""The suite's own parts: its readers, its measure of violation, its time limit and its report."""

import numpy as np
import publish
import pytest
import scipy.sparse as sp
import sources
import violation
from cases import Case
from contenders import enter
from isolation import measure
from numpy.testing import assert_array_equal
from workload import prepare


@pytest.mark.parametrize("container", [np.array, sp.csr_matrix])
def test_openml_rows_are_shuffled_with_their_labels(monkeypatch, container):
    def fetch(name, **options):
        assert name == "mnist_784"
        return container(np.arange(50.0)[:, None]), np.arange(50).astype(str).astype(object)

    monkeypatch.setattr(sources.datasets, "fetch_openml", fetch)
    X, y = sources.load("mnist", 20, True, None)
    assert_array_equal(X @ [1], y.astype(float))
    assert len(y) == 20 and y.astype(int).max() >= 20
    assert set(prepare(Case("mock", "mnist", 20), True).y) == {0, 1}


def test_a_folder_holds_dense_or_sparse_sets(tmp_path):
    X, y = sp.csr_matrix(np.eye(5, 7, dtype=np.uint8)), np.arange(5)
    np.savez(tmp_path / "letter", X=X.toarray(), y=y)
    np.savez(tmp_path / "a9a", data=X.data, indices=X.indices, indptr=X.indptr, shape=X.shape, y=y)
    for name in ("letter", "a9a"):
        rows, labels = sources.load(name, 3, True, tmp_path)
        assert_array_equal(sp.csr_matrix(rows).toarray(), np.eye(3, 7))
        assert_array_equal(labels, y[:3])


def solved(estimator, tol):
    work = prepare(Case("check", "satimage", 300, estimator, {"tol": tol}, multiclass=True))
    contender = enter("scikit-learn", work)
    contender.fit()
    return work, contender.answer()


@pytest.mark.parametrize("estimator", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_the_violation_follows_the_tolerance_of_libsvm(estimator):
    assert violation.assess(*solved(estimator, 1e-6))["violation"] < 1e-4
    assert 1e-2 < violation.assess(*solved(estimator, 0.1))["violation"] < 1


def test_infeasible_coefficients_score_infinity():
    work, answer = solved("SVC", 1e-3)
    doubled = answer._replace(dual_coef=2 * answer.dual_coef)
    assert violation.assess(work, doubled)["violation"] == np.inf


def test_a_sample_is_labelled_and_gives_a_lower_bound(monkeypatch):
    work, answer = solved("SVC", 0.1)
    whole = violation.assess(work, answer)
    monkeypatch.setattr(violation, "MAX_KERNEL_VALUES", 2e4)
    sample = violation.assess(work, answer)
    assert sample["sampled"] and not whole["sampled"]
    assert 0 < sample["violation"] <= whole["violation"] + 1e-12


def test_a_slow_contender_is_stopped():
    endless = Case("slow", "noise", 2000, params={"kernel": "linear", "C": 1e9})
    assert measure("scikit-learn", prepare(endless, True), limit=0.05, duration=0) is None


def test_the_page_shows_lost_cases_and_stopped_peers(tmp_path):
    def entry(case, library, seconds, **more):
        fields = {"group": "sizes", "case": case, "data": "rings", "library": library}
        return {"stats": {"median": seconds}, "extra_info": fields | more}

    suite = {"full": True, "cores": 2, "instruction_set": "avx2", "versions": {}}
    run = {
        "machine_info": {
            "suite": suite,
            "cpu": {},
            "machine": "arm",
            "system": "",
            "python_version": "",
        },
        "benchmarks": [
            entry("small", "fastsvm", 2),
            entry("small", "peer", 1),
            entry("large", "fastsvm", 1, violation=1e-4, sampled=True),
            entry("large", "peer", 8, stopped=True),
        ],
    }
    (tmp_path / "images").mkdir()
    page = tmp_path / "benchmarks.md"
    page.write_text(f"above\n{publish.START}\nstale\n{publish.END}\nbelow\n")
    publish.publish(run, tmp_path)
    text = page.read_text(encoding="utf-8")
    assert text.startswith("above\n") and text.endswith("\nbelow\n") and "stale" not in text
    assert "| **0.50×, lost** | 2 s | 1 s |" in text
    assert "| > 8.0× | 1 s, 1.0e-04 (sample) | > 8 s |" in text
    assert (tmp_path / "images" / "benchmarks.png").exists()
