"""Many small problems, which are built, solved and reported in batches."""

import math
import pickle
import sys
import threading
import time
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kernel_matrix, kkt_violation
from processes import run_python
from sklearn.exceptions import ConvergenceWarning
from synthetic import many_classes, sparse_classes, zero_optimum

import fastsvm
from fastsvm import SVC, LinearSVC, NuSVC
from fastsvm._training.backend import Backend
from fastsvm._training.local import LocalBackend

X, y = many_classes(240, 30, 40)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(y))
MODELS = [
    SVC(),
    SVC(C=math.inf),
    SVC(kernel="linear"),
    SVC(kernel="poly", coef0=1, class_weight="balanced"),
    SVC(kernel="laplacian", probability=True),
    SVC(kernel="sigmoid", gamma=0.01, max_time=1e5, max_iter=10**6, callback=lambda report: None),
    SVC(kernel=lambda A, B: (1 + np.inner(A, B) / 30) ** 2),
    NuSVC(nu=0.3),
    NuSVC(nu=0.3, kernel="linear", probability=True),
]
models = pytest.mark.parametrize("model", MODELS)


def fitted(model, *data, **parameters):
    return type(model)(**model.get_params() | parameters).fit(*data)


@models
def test_every_pair_keeps_the_promise_in_a_few_calls(model, monkeypatch):
    solve, calls = Backend.solve, []
    monkeypatch.setattr(Backend, "solve", lambda *given: calls.append(1) or solve(*given))
    model = fitted(model, X, y, WEIGHTS)
    assert kkt_violation(model, X, y, WEIGHTS) <= model.tol
    assert len(model.report_.parts) == 780
    assert len(calls) <= (24 if model.probability else 4)


@models
def test_a_pair_is_the_model_of_its_two_classes(model):
    options = {"tol": 1e-9, "decision_function_shape": "ovo", "class_weight": None}
    options["gamma"] = 0.01
    whole = fitted(model, X, y, WEIGHTS, **options)
    scores, pairs = whole.decision_function(X), list(combinations(range(40), 2))
    for number in (0, 38, 39, 400, 779):
        rows = np.isin(y, pairs[number])
        pair = fitted(model, X[rows], y[rows], WEIGHTS[rows], **options)
        assert_allclose(scores[:, number], -pair.decision_function(X), atol=1e-6)
        assert whole.report_.parts[number].dual == pytest.approx(pair.report_.dual)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_neither_threads_nor_the_shared_matrix_change_a_bit(kernel, is_sparse):
    rows = sparse_classes(240, 3000, 0.01)[0] if is_sparse else X
    shared = SVC(kernel=kernel, n_jobs=3).fit(rows, y)
    alone = SVC(kernel=kernel, n_jobs=1, cache_size=0.01).fit(rows, y)
    assert shared.report_.cached_values > 0 == alone.report_.cached_values
    assert shared.report_.kernel_values < alone.report_.kernel_values
    assert (shared.dual_coef_ != alone.dual_coef_).sum() == 0
    assert_array_equal(shared.intercept_, alone.intercept_)


@zero_optimum
@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), NuSVC(nu=0.01, probability=True)])
def test_small_and_large_pairs_in_one_model(model):
    rows, labels = many_classes(1400, 8, 28)
    labels[labels >= 12] = 5
    model = fitted(model, rows, labels)
    assert kkt_violation(model, rows, labels) <= model.tol


def test_a_callable_kernel_is_called_on_one_thread():
    threads = set()

    def kernel(A, B):
        threads.add(threading.get_ident())
        time.sleep(1e-3)  # so that any other thread would get a turn
        return kernel_matrix(A, B)

    labels = np.repeat([0, 1, 2, 3], [150, 150, 150, 30])
    SVC(kernel=kernel, probability=True, n_jobs=2).fit(many_classes(480)[0], labels)
    assert len(threads) == 1


def test_a_warm_start_resumes_every_pair():
    for model in (SVC(warm_start=True, tol=1e-6), NuSVC(warm_start=True, tol=1e-6)):
        cold = model.fit(X, y).n_iter_
        assert (model.set_params(tol=1e-3).fit(X, y).n_iter_ < cold / 3).all()


def test_a_precomputed_matrix_is_read_by_its_columns():
    K = kernel_matrix(X, X, gamma=0.001) + 5e-6 * np.triu(np.ones((240, 240)), 1)
    model = SVC(kernel="precomputed", C=1e4, tol=1e-6).fit(K, y)
    assert kkt_violation(model, K, y) <= 1e-6


def test_pairs_that_time_ran_out_on_get_a_sample():
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = NuSVC(max_time=1e-9).fit(X, y)
    assert model.score(X, y) > 0.95


def test_thousands_of_pairs_have_no_histories_and_fewer_calls_back():
    seen = []
    report = SVC(callback=seen.append).fit(*many_classes(200, 4, 50)).report_
    assert {part.history for part in report.parts} == {None}
    assert 0 < sum(each.converged for each in seen) < 100
    assert report.iterations == sum(part.iterations for part in report.parts)
    assert report.violation == max(part.violation for part in report.parts)


@pytest.mark.parametrize("offset", [0, 3, 1e7])
@pytest.mark.parametrize("n_classes", [2, 40])
def test_the_weight_vectors_are_made_when_asked_for(offset, n_classes, tmp_path):
    rows, labels = X + offset, y % n_classes
    model = SVC(kernel="linear", C=0.01, decision_function_shape="ovo").fit(rows, labels)
    # Far from the origin, only a w that the solver made from centred rows is accurate.
    assert (model._coef is None) == (offset < 10)
    fastsvm.save(model, tmp_path / "model.fsvm")
    centred = fitted(model, rows - offset, labels)
    for each in (model, pickle.loads(pickle.dumps(model)), fastsvm.load(tmp_path / "model.fsvm")):
        scores = each.decision_function(rows).reshape(len(rows), -1)
        assert_allclose(scores, rows @ each.coef_.T + each.intercept_, atol=1e-6)
        assert_allclose(each.coef_, centred.coef_, atol=1e-3)
        assert kkt_violation(each, rows, labels) <= 1e-3


def test_a_linear_model_of_many_classes_is_pickled_without_its_weight_vectors():
    model = SVC(kernel="linear").fit(*many_classes(120, 2000, 40))
    assert len(pickle.dumps(model)) < model.coef_.nbytes / 4


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_batch_of_classes_against_the_rest_is_each_class_alone(loss):
    model = LinearSVC(loss=loss, intercept_scaling=2).fit(X, y, WEIGHTS)
    for label in model.classes_[[0, -1]]:
        alone = LinearSVC(loss=loss, intercept_scaling=2).fit(X, y == label, WEIGHTS)
        np.testing.assert_allclose(model.coef_[model.classes_ == label], alone.coef_, atol=1e-3)
    assert kkt_violation(model, X, y, WEIGHTS) <= model.tol


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
class TestMemory:
    MEASURE = """
        from synthetic import *
        def megabytes(field):
            lines = open("/proc/self/status").read().splitlines()
            return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024
    """

    def test_hundreds_of_classes_take_a_few_times_the_model(self):
        peak, own = run_python(self.MEASURE, """
            SVC().fit(*many_classes())
            X, y = many_classes(1200, 10, 400)
            before = megabytes("VmRSS")
            model = SVC(cache_size=1, n_jobs=2).fit(X, y)
            own = model.dual_coef_.nbytes + model.report_.parts.rows.nbytes
            print(megabytes("VmHWM") - before, own / 2**20)
        """)  # fmt: skip
        assert float(peak) < 10 + 3 * float(own)

    def test_repeated_fits_keep_nothing(self):
        (growth,) = run_python(self.MEASURE, """
            X, y = two_classes(400)
            for count in 200, 1000:
                before = megabytes("VmRSS")
                for _ in range(count):
                    SVC().fit(X, y).predict(X[:5])
            print(megabytes("VmRSS") - before)
        """)  # fmt: skip
        assert float(growth) < 1  # one vector of the problem for each fit would be 3 MB


def test_few_jobs_share_out_many_threads(monkeypatch):
    seen, usual = [], LocalBackend.for_thread

    def recorded(backend, pool, *others):
        seen.append(pool.n_threads)
        return usual(backend, pool, *others)

    monkeypatch.setattr(LocalBackend, "for_thread", recorded)
    rows, labels = many_classes(6000, 5, 4)
    shared = SVC(n_jobs=13).fit(rows, labels)
    assert len(seen) > 1 and min(seen) >= 3
    np.testing.assert_array_equal(shared.dual_coef_, SVC(n_jobs=1).fit(rows, labels).dual_coef_)


def test_the_cache_does_not_choose_a_linear_pairs_solver():
    rows, labels = np.random.default_rng(0).normal(size=(720, 60)), np.arange(720) % 4
    roomy, tight = (SVC(kernel="linear", cache_size=size).fit(rows, labels) for size in (100, 1))
    np.testing.assert_array_equal(tight.dual_coef_, roomy.dual_coef_)
