"""Platt scaling and pairwise coupling."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from synthetic import many_classes, separable, two_classes, zero_optimum

from fastsvm import SVC, NuSVC, from_sklearn, load_libsvm, save_libsvm, to_sklearn


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("estimator", [SVC, NuSVC])
def test_probabilities_change_no_other_output(estimator, kernel, n_classes, storage):
    X, y = many_classes(150, 6, n_classes)
    X, model = storage(X), estimator(kernel=kernel, probability=True)
    probabilities = model.fit(X, y).predict_proba(X)
    assert probabilities.shape == (150, n_classes) and probabilities.min() > 0
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(model.predict_log_proba(X), np.log(probabilities))
    assert np.mean(model.predict(X) == probabilities.argmax(axis=1)) > 0.9
    plain = estimator(kernel=kernel).fit(X, y)
    assert_array_equal(model.decision_function(X), plain.decision_function(X))
    assert_array_equal(model.predict(X), plain.predict(X))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_known_probability_is_recovered(kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    truth = expit(2 * X[:, 0] - 1)
    model = SVC(kernel=kernel, gamma=0.02, probability=True).fit(X, rng.random(3000) < truth)
    # The sampling error of 3000 labels is about 0.01.
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.03


def test_two_classes_follow_the_sigmoid():
    X, y = two_classes()
    model = SVC(probability=True).fit(X, y)
    first = expit(model.probA_ * model.decision_function(X) - model.probB_)
    assert_allclose(model.predict_proba(X)[:, 0], first)


def test_coupling_minimises_the_pairs_disagreement():
    X, y = many_classes(120, n_classes=4)
    model = SVC(probability=True, decision_function_shape="ovo").fit(X, y)
    pairwise = expit(-model.probA_ * model.decision_function(X) - model.probB_)
    first, second = np.eye(4)[np.array(np.triu_indices(4, 1))]
    for wins, found in zip(pairwise[:, :, None], model.predict_proba(X), strict=True):
        disagreement = (1 - wins) * first - wins * second
        best = np.linalg.solve(disagreement.T @ disagreement + 1, np.ones(4))
        assert_allclose(found, best / best.sum(), atol=1e-6)  # pairs are clipped at 1e-7


@pytest.mark.parametrize("seed", range(6))
def test_memorised_noise_gives_no_confidence(seed):
    X, y = two_classes(300, 10, seed, noise=1e6)
    model = SVC(C=100, gamma=0.3, probability=True).fit(X, y)
    fresh = model.predict_proba(two_classes(300, 10, seed + 10)[0])
    # Held-out scores know nothing of these labels, so honest probabilities stay near a half.
    assert np.abs(fresh - 0.5).mean() < 0.1


def test_the_seed_decides_the_folds():
    X, y = two_classes(200)
    first, again, other, default, drawn = (
        SVC(probability=True, random_state=seed).fit(X, y).probA_[0]
        for seed in (0, 0, 1, None, np.random.RandomState(0))
    )
    assert first == again == default != other
    assert drawn == SVC(probability=True, random_state=np.random.RandomState(0)).fit(X, y).probA_


@zero_optimum
def test_weights_move_the_probabilities_as_a_prior():
    X, y = two_classes(600, noise=1e6)
    model = SVC(kernel="linear", probability=True).fit(X, y, np.where(y > 0, 4, 1))
    share = 4 * np.sum(y > 0) / (4 * np.sum(y > 0) + np.sum(y < 0))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("size", [1, 2, 4, 5, 6])
@pytest.mark.parametrize("C", [10, np.inf])
def test_tiny_separate_classes(size, C):
    X = np.repeat(np.eye(3), size, axis=0) + 0.05 * separable(3 * size, 3)[0]
    y = np.repeat(list("abc"), size)
    model = SVC(C=C, probability=True).fit(X, y)
    assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], y)


@pytest.mark.parametrize("off", [False, "deprecated"])
def test_probabilities_must_be_asked_for(off):
    X, y = two_classes()
    model = SVC(probability=off).fit(X, y)
    assert not hasattr(model, "predict_proba") and not hasattr(model, "predict_log_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)


def clouds(n_negative, n_positive, distance, seed=0):
    y = np.repeat([0, 1], [n_negative, n_positive])
    return np.random.default_rng(seed).normal(size=(len(y), 2)) + np.outer(y, [distance, 0]), y


def log_loss(model, X, y):
    return -np.log(model.predict_proba(X)[np.arange(len(y)), y]).mean()


@pytest.mark.filterwarnings("ignore::FutureWarning")  # scikit-learn deprecates `probability`
def test_class_weights_still_decide_the_labels(tmp_path):
    X, y = clouds(380, 20, 1)
    model = SVC(class_weight="balanced", probability=True).fit(X, y)
    labels = model.predict(X)
    assert labels[y == 1].mean() > 0.5 > model.predict_proba(X)[:, 1].max()
    save_libsvm(model, tmp_path / "model")
    for converted in (
        to_sklearn(model),
        from_sklearn(to_sklearn(model)),
        load_libsvm(tmp_path / "model"),
    ):
        assert_array_equal(converted.predict(X), labels)


@pytest.mark.parametrize("unit", [1e-9, 1 / 200, 1e6])
def test_the_unit_of_the_weights_does_not_matter(unit):
    X, y = clouds(100, 100, 4)
    weights = 1 + np.arange(200) % 3
    usual = SVC(probability=True).fit(X, y, weights).predict_proba(X)
    scaled = SVC(C=1 / unit, probability=True).fit(X, y, unit * weights).predict_proba(X)
    assert usual.max() > 0.98
    assert_allclose(scaled, usual, atol=0.01)  # the folds are solved only roughly


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "options", [{}, {"C": 1e-3}, {"C": 300}, {"gamma": 1e-5}, {"gamma": 30}], ids=str
)
@pytest.mark.parametrize(
    ("sizes", "distance"), [((3, 3), 0), ((3, 3), 4), ((19, 19), 0), ((40, 40), 2), ((570, 30), 2)]
)
def test_held_out_log_loss_is_about_scikit_learns_or_better(sizes, distance, options):
    excess, n_seeds = 0.0, 20 if sum(sizes) < 50 else 3
    queries = clouds(*(600 * np.array(sizes) // sum(sizes)), distance, seed=99)
    for seed in range(n_seeds):
        data = clouds(*sizes, distance, seed)
        ours, theirs = (
            kind(probability=True, random_state=seed, **options).fit(*data)
            for kind in (SVC, sklearn.svm.SVC)
        )
        excess += (log_loss(ours, *queries) - log_loss(theirs, *queries)) / n_seeds
    assert excess < 0.03
