"""The .fsvm format: exact round trips, and what it refuses to write."""

import math
import os
import pickle
import stat
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.svm
from fitted_models import QUERIES, assert_same_predictions, examples, fit
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import PredefinedSplit, RepeatedStratifiedKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from synthetic import many_classes

import fastsvm
from fastsvm._files.atomic import replacing
from fastsvm._files.values import decode, encode

ESTIMATORS = [
    fastsvm.SVC(probability=True, class_weight={7: 2.0}),
    fastsvm.SVC(kernel="linear", decision_function_shape="ovo"),
    fastsvm.SVC(C=math.inf, gamma=np.float32(2), kernel="laplacian"),
    fastsvm.NuSVC(kernel="poly", degree=2, coef0=1.0),
    fastsvm.SVR(kernel="sigmoid", gamma=0.01),
    fastsvm.SVR(epsilon=100.0),
    fastsvm.NuSVR(kernel="linear"),
    fastsvm.OneClassSVM(nu=0.2),
    fastsvm.LinearSVC(),
    fastsvm.LinearSVR(fit_intercept=False),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fsvm"


def round_trip(estimator, path):
    fastsvm.save(estimator, path)
    return fastsvm.load(path)


def assert_same_attributes(saved, loaded):
    assert type(loaded) is type(saved)
    public = {name for name in vars(saved) if not name.startswith("_")}
    assert public == {name for name in vars(loaded) if not name.startswith("_")}
    for name in public:
        expected, found = getattr(saved, name), getattr(loaded, name)
        if name == "best_estimator_":
            assert_same_attributes(expected, found)
        elif scipy.sparse.issparse(expected):
            assert_array_equal(found.toarray(), expected.toarray(), strict=True)
        elif isinstance(expected, np.ndarray):
            assert_array_equal(found, expected, strict=True)
        elif name == "cv":
            assert repr(found) == repr(expected)
        else:
            assert_equal(found, expected)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.filterwarnings("ignore:The optimum is w = 0")
def test_round_trip_is_exact(estimator, storage, path):
    saved = fit(clone(estimator), storage=storage)
    loaded = round_trip(saved, path)
    assert_same_attributes(saved, loaded)
    assert_same_predictions(saved, loaded)
    first_bytes = path.read_bytes()
    fastsvm.save(loaded, path)
    assert path.read_bytes() == first_bytes


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_round_trip_far_from_the_origin(kernel, path):
    X, y = examples()
    saved = fastsvm.SVC(kernel=kernel, gamma=0.5).fit(X + 1e6, y)
    assert_same_predictions(saved, round_trip(saved, path), QUERIES + 1e6)


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["007", "=1+1 é"]),
        np.array(["a\0", "b"], object),
        np.array([False, True]),
        np.array([-1.0, 3.0], np.float32),
        np.array([2**63, 2**63 + 1], np.uint64),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_keep_their_type(classes, path):
    X, y = examples()
    loaded = round_trip(fastsvm.SVC().fit(X, classes[(y > 0).astype(int)]), path)
    assert_array_equal(loaded.classes_, classes, strict=True)


def test_precomputed_kernel(path):
    X, y = examples(3)
    saved = fastsvm.SVC(kernel="precomputed").fit(X @ X.T, y)
    assert_same_predictions(saved, round_trip(saved, path), QUERIES @ X.T)


def test_sparsified_planes(path):
    saved = fit(fastsvm.LinearSVC()).sparsify()
    assert_same_predictions(saved, round_trip(saved, path))


@pytest.mark.parametrize("output", [None, "pandas"])
def test_pipeline_with_column_names(output, path):
    X, y = examples()
    frame = pd.DataFrame(X, columns=["a", "b", "größe", "d"])
    saved = make_pipeline(StandardScaler(), fastsvm.SVC()).set_output(transform=output)
    loaded = round_trip(saved.fit(frame, y), path)
    assert_same_predictions(saved, loaded, frame)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("SVCCV", {"Cs": np.array([0.5, 2]), "gammas": [0.1, 1], "cv": StratifiedKFold(3)}),
        ("SVCCV", {"Cs": (1, 2), "kernel": "linear", "probability": True, "scoring": "f1_macro"}),
        ("SVRCV", {"Cs": [1, 2], "gammas": [0.1], "epsilons": [0.1, 0.2], "cv": 2}),
    ],
)
def test_searches(name, parameters, path):
    saved = fit(getattr(fastsvm, name)(**parameters))
    loaded = round_trip(saved, path)
    assert_same_attributes(saved, loaded)
    assert_same_predictions(saved, loaded)


def test_random_state_and_history_come_back(path):
    saved = fit(fastsvm.SVC(random_state=np.random.RandomState(3)), n_classes=2)
    loaded = round_trip(saved, path)
    assert loaded.random_state.randint(2**30) == saved.random_state.randint(2**30)
    assert_array_equal(loaded.report_.history, saved.report_.history)


def test_the_fit_is_kept_when_parameters_change_after_it(path):
    saved = fit(fastsvm.SVC(gamma=0.3)).set_params(kernel="linear", gamma=9)
    assert_same_predictions(saved, round_trip(saved, path))


def description_bytes(path):
    with zipfile.ZipFile(path) as archive:
        return archive.getinfo("model.json").file_size


def test_hundreds_of_classes(path):
    X, y = many_classes(3000, 20, 600)
    saved = fastsvm.SVC().fit(X, y)
    loaded = round_trip(saved, path)
    assert_same_predictions(saved, loaded, X[:20])
    assert_array_equal(loaded.report_.parts[-1].history, saved.report_.parts[-1].history)
    assert description_bytes(path) < 10_000
    assert max(path.stat().st_size, len(pickle.dumps(saved))) < 3 * saved.dual_coef_.nbytes


def test_names_labels_and_class_weights_do_not_grow_the_description(path):
    X, y = many_classes(120, 500, 40)
    texts = np.array([f"{k} größe \0\ud800" * (k % 50) for k in range(500)], object)
    frame = pd.DataFrame(
        X, columns=pd.Index([f"{k}{each}" for k, each in enumerate(texts)], object)
    )
    saved = fastsvm.LinearSVC(class_weight={text: 1 + len(text) % 2 / 2 for text in texts[:40]})
    loaded = round_trip(saved.fit(frame, texts[y]), path)
    assert_same_attributes(saved, loaded)
    assert description_bytes(path) < 10_000


def test_candidates_do_not_grow_the_description(path):
    Cs = [*range(1, 60), 0.1, np.float64(1 / 3)]
    saved = fit(fastsvm.SVCCV(Cs, ["scale", 0.1, 1, 2, 3], cv=2), n_classes=2)
    loaded = round_trip(saved, path)
    assert_same_attributes(saved, loaded)
    assert [type(C) for C in loaded.Cs] == [int] * 59 + [float] * 2
    assert description_bytes(path) < 15_000


@pytest.mark.parametrize("kind", [list, tuple, lambda items: np.array(items, object)])
def test_a_long_list_keeps_each_items_type(kind):
    items = [None, True, False, -(10**30), -0.0, 1 / 3, math.nan, -math.inf, "", "1", "None"] * 4
    node = encode(kind(items), "items", arrays := {})
    assert len(arrays) == 3
    assert repr(decode(node, arrays)) == repr(kind(items))


@pytest.mark.parametrize(
    "cv",
    [
        RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        PredefinedSplit(np.arange(90) % 3 - 1),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_splitters_and_a_grid_from_a_table(cv, path):
    saved = fit(fastsvm.SVCCV(pd.Series([0.5, 2]), [0.1], cv=cv))
    again = fit(round_trip(saved, path))
    assert_array_equal(again.cv_results_["mean_test_score"], saved.cv_results_["mean_test_score"])


class Overriding(fastsvm.SVC):
    def predict(self, X):
        return -super().predict(X)


@pytest.mark.parametrize(
    ("estimator", "error", "message"),
    [
        (fastsvm.SVC(kernel=lambda a, b: a @ b.T), ValueError, "function in kernel"),
        (fastsvm.SVC(callback=lambda _: False), ValueError, r"set_params\(callback=None\)"),
        (
            make_pipeline(MinMaxScaler(), fastsvm.SVC()),
            ValueError,
            "only if it is a StandardScaler",
        ),
        (sklearn.svm.SVC(), TypeError, "from_sklearn"),
        (Overriding(), TypeError, "Overriding"),
    ],
)
def test_what_cannot_be_held_is_refused(estimator, error, message, path):
    path.write_bytes(b"earlier")
    with pytest.raises(error, match=message):
        fastsvm.save(fit(estimator), path)
    assert path.read_bytes() == b"earlier"


def test_unfitted_or_altered_estimators_are_refused(path):
    with pytest.raises(NotFittedError):
        fastsvm.save(fastsvm.SVC(), path)
    altered = fit(fastsvm.LinearSVC())
    altered.coef_ = altered.coef_[:, 1:]
    with pytest.raises(ValueError, match="coef_"):
        fastsvm.save(altered, path)
    assert not path.exists()


def test_an_interrupted_write_leaves_the_earlier_file(path):
    path.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"earlier"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_follows_a_link_and_keeps_the_permissions(path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    fastsvm.save(fit(fastsvm.SVR()), link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert isinstance(fastsvm.load(path), fastsvm.SVR)
