"""Each row keeps its own label and weight, however Dask plans or repeats the work."""

import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import fastsvm
from fastsvm.dask import SVC, SVR, alignment

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
    "ignore:Dask currently has limited support",
    "ignore:X does not have valid feature names",
)
N, FEATURES = 480, list("abc")
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(N, 3)), columns=FEATURES)
TABLE = TABLE.assign(
    label=np.where(TABLE.a + rng.normal(size=N) / 2 > 0, "yes", "no"),
    weight=rng.uniform(0.1, 3, N),
    key=rng.integers(20, size=N),
    serial=rng.permutation(N),
)
SIDE = pd.DataFrame({"key": rng.permutation(20), "other": np.arange(20.0)})
LOCAL = fastsvm.SVC(tol=1e-6).fit(TABLE[FEATURES], TABLE.label, TABLE.weight)
SCORE = LOCAL.score(TABLE[FEATURES], TABLE.label, TABLE.weight)


def start_cluster():
    return LocalCluster(
        n_workers=2, threads_per_worker=2, processes=False, protocol="tcp://",
        host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50,
    )  # fmt: skip


@pytest.fixture(scope="module")
def client():
    with start_cluster() as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("table")
    dd.from_pandas(TABLE, 8).to_parquet(path, compute_kwargs={"scheduler": "sync"})
    return path


@pytest.fixture
def table(client, folder):
    return dd.read_parquet(folder)


@pytest.fixture(scope="module")
def model(client):
    return SVC(tol=1e-6).fit(*columns(TABLE))


def columns(table):
    return table[FEATURES], table.label, table.weight


def at_random(rows):
    return rows.take(np.random.default_rng().permutation(len(rows)), axis=0)


def side(n_partitions):
    return dd.from_pandas(SIDE, n_partitions)


REORDERINGS = {
    "merge": lambda table: table.merge(side(4), on="key", broadcast=False),
    "broadcast merge": lambda table: table.merge(side(2), on="key", broadcast=True),
    "merge with one partition": lambda table: side(1).merge(table, on="key"),
    "shuffle": lambda table: table.shuffle("key"),
    "task shuffle": lambda table: table.shuffle("key", shuffle_method="tasks"),
    "disk shuffle": lambda table: table.shuffle("key", shuffle_method="disk"),
    "index with ties": lambda table: table.set_index("key"),
    "sort": lambda table: table.sort_values("key"),
    "random function": lambda table: table.map_partitions(at_random).reset_index(drop=True),
}
reorderings = pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)


def assert_aligned(X, y, weights):
    """The optimum does not depend on the order of the rows, but one swapped label moves it."""
    model = SVC(tol=1e-6).fit(X, y, weights)
    assert model.report_.dual == pytest.approx(LOCAL.report_.dual, rel=1e-8)
    assert model.score(X, y, weights) == pytest.approx(SCORE)


def assert_refused(model, X, y, weights=None, match="persist"):
    for method in (SVC().fit, model.score):
        with pytest.raises(ValueError, match=match):
            method(X, y, weights)


@reorderings
def test_columns_of_one_frame(table, reorder):
    assert_aligned(*columns(reorder(table)))


def test_columns_that_are_derived_in_different_ways(table):
    merged = REORDERINGS["merge"](table)
    X = merged[[*FEATURES, "other"]].dropna()[FEATURES]
    assert_aligned(X, merged[merged.key >= 0].label.astype("category"), merged.weight * 2 / 2)


def test_one_series_as_both_target_and_weights(table):
    shuffled = table.shuffle("key")
    model = SVR(tol=1e-6).fit(shuffled[FEATURES], shuffled.weight, shuffled.weight)
    local = fastsvm.SVR(tol=1e-6).fit(TABLE[FEATURES], TABLE.weight, TABLE.weight)
    assert model.report_.dual == pytest.approx(local.report_.dual, rel=1e-8)


def test_projected_parquet(table):
    X, y, weights = columns(table)
    assert X.optimize().npartitions != y.optimize().npartitions
    assert_aligned(X, y, weights)
    assert_aligned(X.values, y.values, weights)
    assert_aligned(X, TABLE.label, TABLE.weight.to_numpy())
    narrow, model = table[["a"]] * 2, SVC().fit(table[["a"]], y)
    assert narrow.optimize().npartitions < narrow.npartitions
    np.testing.assert_array_equal(model.predict(narrow).compute(), model.predict(TABLE[["a"]] * 2))


def test_unused_columns_are_not_read(client):
    def read(rows, columns=None):
        assert columns is not None
        assert "key" not in columns
        return TABLE.iloc[rows][columns]

    assert_aligned(*columns(dd.from_map(read, [slice(200), slice(200, N)], meta=TABLE[:0])))


def test_inputs_in_different_blocks(client):
    X, y, weights = columns(TABLE)
    assert_aligned(dd.from_pandas(X, 3), dd.from_pandas(y, 7), da.from_array(weights.values, 100))
    assert_aligned(X, dd.from_pandas(y, 7), dask.delayed(weights))


def test_slices_of_one_array_in_random_order(client):
    values = TABLE.assign(label=TABLE.label == "yes")[[*FEATURES, "label", "weight"]]
    rows = da.from_array(values.to_numpy(float), (100, -1)).map_blocks(at_random, dtype=float)
    assert_aligned(rows[:, :3], rows[:, 3], rows[:, 4].rechunk(70))


def test_a_given_permutation_is_a_fixed_order(client):
    order, (X, y, weights) = TABLE.serial.to_numpy(), columns(TABLE)
    assert_aligned(da.from_array(X.values, (100, 2))[order], y[order], weights[order])


@reorderings
def test_inputs_from_separate_evaluations_are_refused(table, model, reorder):
    X, y, weights = columns(reorder(table))
    assert_refused(model, X.values, y.values)
    assert_refused(model, X, y.compute())
    assert_refused(model, X, y, weights.compute().to_numpy())
    assert_refused(model, X.compute(), y)


@pytest.mark.parametrize("name", ["merge", "shuffle", "random function"])
def test_persisting_the_frame_is_a_remedy(table, model, name):
    X, y, weights = columns(REORDERINGS[name](table).persist())
    assert_aligned(X.values, y.values, weights.compute())
    assert_aligned(X.persist(), y.persist(), weights)
    assert_aligned(X.values.persist(), y.values.persist(), weights)
    assert (model.predict(X).compute() == y.compute()).mean() == LOCAL.score(*columns(TABLE)[:2])


@pytest.mark.parametrize("name", ["merge", "merge with one partition", "disk shuffle"])
def test_columns_that_were_persisted_apart_are_refused(table, model, name):
    X, y, _ = columns(REORDERINGS[name](table))
    assert_refused(model, X.persist(), y.persist())
    assert_refused(model, X.values.persist(), y.values.persist())


def test_a_unique_index_shows_that_separate_sorts_agree(table, model):
    X, y, weights = (table[[*names, "serial"]] for names in (FEATURES, ["label"], ["weight"]))
    weights = weights.compute().set_index("serial").sort_index().weight
    assert_aligned(X.set_index("serial"), y.set_index("serial").label, weights)


def test_labels_that_from_pandas_did_not_sort_are_refused(model):
    X, y, weights = columns(TABLE.set_index("serial"))
    assert_refused(model, dd.from_pandas(X, 3), y, match="same index in different orders")
    assert_aligned(dd.from_pandas(X, 3, sort=False), y, weights)


@pytest.mark.parametrize("method", ["predict", "decision_function"])
def test_lazy_answers_in_no_fixed_order_are_refused(table, model, method):
    with pytest.raises(ValueError, match=r"persist.*map_partitions"):
        getattr(model, method)(table.shuffle("key")[FEATURES])


def test_scoring_needs_no_cluster(model):
    table = dd.from_pandas(TABLE, 4)
    with dask.config.set(scheduler="threads"):
        score = model.score(*columns(table.shuffle("key", shuffle_method="disk")))
    assert score == pytest.approx(SCORE)


def test_mistaken_shapes(table):
    X, y, _ = columns(table)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        SVC().fit(X, y[table.a > 0])
    with pytest.raises(ValueError, match="X is empty"):
        SVC().fit(*columns(table[table.a > 100]))
    with pytest.raises(ValueError, match="2D array"):
        SVC().fit(table.a, y)


def test_an_evaluation_that_loses_workers_must_be_confirmed(table, monkeypatch):
    calls = itertools.count()
    monkeypatch.setattr(alignment, "_workers", lambda: {next(calls)})
    assert_aligned(*columns(table))
    with pytest.raises(RuntimeError, match="A worker left during each"):
        SVC().fit(*columns(table.map_partitions(at_random)))


def test_a_shard_that_comes_back_in_another_order_stops_the_fit():
    with start_cluster() as cluster, Client(cluster) as client:

        def lose_a_worker(report):
            if len(workers := list(client.nthreads())) == 2:
                client.retire_workers(workers[:1], close_workers=True)

        table = REORDERINGS["random function"](dd.from_pandas(TABLE, 4))
        with pytest.raises(RuntimeError, match="no longer match y"):
            SVC(tol=1e-6, callback=lose_a_worker).fit(*columns(table))
