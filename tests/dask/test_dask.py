"""Fits on a cluster of two worker processes on loopback."""

import os
import pickle
import signal
import subprocess
import sys
import time

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skops.io
from distributed import Client, LocalCluster
from oracles import kkt_violation
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from synthetic import curve, many_classes, scores, separable, sparse_classes, two_classes

import fastsvm
from fastsvm.dask import SVC, SVR

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def lazy(X, rows=700):
    return da.from_array(X, chunks=(rows, -1), asarray=False)


def assert_like_local(model, X, y, weights=None):
    """Both are within `tol` of the optimum, which leaves scores a few times that apart."""
    assert model.report_.converged
    assert kkt_violation(model, X, y, weights) <= model.tol
    local = clone(model.to_local()).set_params(callback=None).fit(X, y, weights)
    assert model.gamma_ == pytest.approx(local.gamma_, rel=1e-12)
    assert model.report_.dual == pytest.approx(local.report_.dual, rel=1e-5)
    if len(model.intercept_) == 1:
        np.testing.assert_allclose(scores(model, X), scores(local, X), rtol=0.01, atol=0.01)


@pytest.mark.parametrize(
    ("d", "params"),
    [
        (4, {}),
        (80, {"C": 5}),
        (4, {"C": 1e4, "tol": 1e-7}),
        (4, {"kernel": "linear"}),
        (4, {"kernel": "poly"}),
    ],
)
def test_two_classes(client, d, params):
    X, y = two_classes(2000, d)
    model = SVC(**params).fit(lazy(X), da.from_array(y, 300))
    assert_like_local(model, X, y)
    assert model.traffic_.shard_rows == (1000, 1000)
    assert (model.report_.cached_values > 0) == (d == 80)


def test_regression_with_weights_far_from_the_origin(client):
    X, y = curve(1500, 3)
    X, weights = (X + 1e3).astype(np.float32), np.arange(1500) % 3
    assert_like_local(SVR(C=3).fit(lazy(X), y, da.from_array(weights, 400)), X, y, weights)


def test_sorted_classes_in_empty_and_uneven_blocks(client):
    X, y = many_classes(1200, 4, 4)
    X, y = X[y.argsort()], np.array(list("abcd"))[np.sort(y)]
    blocks = da.from_array(X, chunks=((0, 7, 900, 0, 293), (3, 1)))
    assert_like_local(SVC(class_weight={"a": 2}).fit(blocks, y), X, y)


@pytest.mark.parametrize(("d", "density"), [(40, 0.2), (6000, 0.002)])
def test_csr_blocks(client, d, density):
    X, y = sparse_classes(1500, d, density)
    model = SVC().fit(lazy(sp.csr_matrix(X)), y)
    assert sp.issparse(model.support_vectors_)
    assert_like_local(model, X, y)
    np.testing.assert_array_equal(model.predict(lazy(sp.csr_matrix(X))).compute(), model.predict(X))


def test_data_frames_and_lazy_answers(client):
    X, y = many_classes(600, 3, 3)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("uvw")).assign(label=y), npartitions=3)
    frame = frame[frame.u > -1.5]
    model = SVC(probability=True).fit(frame[list("uvw")], frame.label)
    gathered = frame.compute()
    assert list(model.feature_names_in_) == list("uvw")
    for method in ("predict", "decision_function", "predict_proba"):
        answer = getattr(model, method)(frame[list("uvw")])
        assert isinstance(answer, da.Array)
        np.testing.assert_array_equal(
            answer.compute(), getattr(model, method)(gathered[list("uvw")])
        )
    assert model.score(frame[list("uvw")], frame.label) == model.to_local().score(
        gathered[list("uvw")], gathered.label
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("vuw")])


def test_the_client_gets_only_part_of_x(client):
    X, y = separable(20_000, 60, gap=3)
    assert SVC().fit(lazy(X, 5000), y).traffic_.bytes_received < 0.5 * X.nbytes


def test_the_model_needs_no_dask(client, tmp_path):
    X, y = two_classes(300, 3)
    model = SVC().fit(lazy(X), y)
    fastsvm.save(model, tmp_path / "model.fsvm")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(model))
    code = (
        "import sys, pickle; sys.modules['dask'] = sys.modules['distributed'] = None\n"
        "import fastsvm\n"
        "for model in fastsvm.load('model.fsvm'), pickle.load(open('model.pickle', 'rb')):\n"
        "    print(repr(float(model.decision_function([[1, 2, 3]])[0])))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert [float(line) for line in printed.split()] == [
        model.decision_function([[1, 2, 3]])[0]
    ] * 2


@pytest.mark.parametrize("estimator", [SVC, SVR])
def test_skops_saves_the_model(client, estimator):
    X, y = many_classes()
    model = estimator().fit(lazy(X), y)
    saved = skops.io.dumps(model)
    trusted = [f"fastsvm.dask.estimators.{estimator.__name__}", "fastsvm.dask.traffic.Traffic"]
    loaded = skops.io.loads(saved, trusted)
    np.testing.assert_array_equal(scores(loaded, lazy(X)).compute(), scores(model, X))
    assert (loaded.report_, loaded.traffic_) == (model.report_, model.traffic_)


def test_limits_and_errors(client):
    X, y = two_classes(1500, 3)
    with pytest.warns(ConvergenceWarning, match="max_iter.*duality gap"):
        SVC(max_iter=50).fit(lazy(X), y)
    with pytest.warns(ConvergenceWarning, match="callback"):
        SVC(callback=lambda report: True).fit(lazy(X), y)
    with pytest.raises(fastsvm.NotSeparableError):
        SVC(C=np.inf, kernel="linear").fit(lazy(X), y)
    with pytest.raises(ValueError, match="'kernel' parameter"):
        SVC(kernel="precomputed").fit(lazy(X), y)
    X[1400, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN \(row 1400, column 2\)"):
        SVC().fit(lazy(X), y)


@pytest.mark.parametrize(
    "search", [fastsvm.SVCCV([1, 10], [0.1, 1]), fastsvm.SVRCV([1], [0.1, 1], [0.1])]
)
def test_a_search_spreads_over_the_cluster(client, search):
    def where(estimator, X, y):
        return os.getpid()

    X, y = many_classes(400, 3, 3)
    with joblib.parallel_config(backend="dask"):
        spread = clone(search).fit(X, y).cv_results_
        places = clone(search).set_params(scoring=where).fit(X, y).cv_results_
    np.testing.assert_allclose(
        spread["mean_test_score"], clone(search).fit(X, y).cv_results_["mean_test_score"]
    )
    assert {places[f"split{k}_test_score"][0] for k in range(5)} <= set(
        client.run(os.getpid).values()
    )


RESUMED = """
import os, sys, time, numpy as np, dask.array as da, distributed
from fastsvm.dask import SVC
def die_late(report):
    time.sleep(0.6 * (report.violation < 0.5))  # long enough for a checkpoint to fall due
    if report.violation < 0.05:
        os.kill(os.getpid(), 9)
data = np.load("data.npz")
with distributed.Client(sys.argv[1]):
    model = SVC(C=10, checkpoint="state", callback=die_late)
    model.fit(da.from_array(data["X"], (700, -1)), data["y"])
"""


def test_a_fit_resumes_after_its_client_is_killed(client, tmp_path):
    X, y = two_classes(3000, 4)
    np.savez(tmp_path / "data.npz", X=X, y=y)
    command = [sys.executable, "-c", RESUMED, client.scheduler.address]
    assert subprocess.run(command, cwd=tmp_path, timeout=120, check=False).returncode != 0
    model = SVC(C=10, checkpoint=tmp_path / "state").fit(lazy(X), y)
    assert model.report_.history[0, 2] < 0.5
    assert_like_local(model, X, y)
    for _ in range(100):  # the scheduler frees the dead client's shards
        if not any(client.run(lambda: len(sys.modules["fastsvm.dask.host"].HOSTS)).values()):
            break
        time.sleep(0.1)
    else:
        pytest.fail("the workers still hold shards")


def test_a_checkpoint_from_other_rows_cannot_spoil_a_hard_margin(client, tmp_path):
    """The name of a β does not depend on X, and β grows with the inverse square of X's scale."""
    X, y = separable(600, 3, gap=1)
    model = SVC(C=np.inf, kernel="linear", gamma=1, checkpoint=tmp_path / "state")
    expected = clone(model).fit(lazy(X * 1e-8), y).coef_ * 1e-8
    assert model.fit(lazy(X), y).report_.converged
    np.testing.assert_allclose(model.coef_, expected, atol=1e-2 * np.abs(expected).max())


def test_another_file_is_not_overwritten_by_a_checkpoint(client, tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not a fastsvm checkpoint"):
        SVC(checkpoint=path).fit(*two_classes())
    assert path.read_text() == "mine"


@pytest.mark.parametrize("restarts", [True, False])
def test_a_killed_worker_costs_time_only(client, restarts):
    X, y = two_classes(3000, 4)
    client.wait_for_workers(2)
    address, victim = next(iter(client.run(os.getpid).items()))
    reports = []

    def kill_at_the_fifth_round(report):
        reports.append(report)
        if len(reports) == 5:
            if restarts:
                os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
            else:
                client.retire_workers([address], close_workers=True)

    model = SVC(C=10, callback=kill_at_the_fifth_round).fit(lazy(X), y)
    assert model.traffic_.workers_lost == 1
    assert reports[5].dual > reports[4].dual  # it went on from where it was
    assert_like_local(model, X, y)
