"""The displays: what they draw is what the model says."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm
from fastsvm.plot import BoundaryDisplay, ConvergenceDisplay, SearchDisplay

matplotlib.use("Agg")
rng = np.random.default_rng(0)
X = rng.normal(size=(90, 2))
y = np.where(X[:, 0] + X[:, 1] + 0.4 * rng.normal(size=90) > 0, "$5 to $\\x", "_low")
THREE = np.digitize(X[:, 0], [-0.5, 0.5])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "estimator",
    [
        fastsvm.SVC(),
        fastsvm.LinearSVC(),
        make_pipeline(StandardScaler(), fastsvm.SVC(kernel="linear")),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_lines_are_where_the_score_is_0_and_1(estimator):
    frame = pd.DataFrame(X * [1, 3], columns=["length", "width"])
    display = BoundaryDisplay.from_estimator(estimator.fit(frame, y), frame, y, grid_resolution=100)
    paths = [*display.boundary_.get_paths(), *display.margins_.get_paths()]
    for path, level in zip(paths, (0, -1, 1), strict=True):
        scores = estimator.decision_function(pd.DataFrame(path.vertices, columns=frame.columns))
        assert_allclose(scores, level, atol=0.01)  # contours interpolate the grid
    support = (estimator[-1] if hasattr(estimator, "steps") else estimator).support_
    assert_array_equal(display.support_vectors_.get_offsets(), frame.iloc[support])
    assert display.ax_.get_ylabel() == "width"
    assert [text.get_text() for text in display.ax_.get_legend().texts[:2]] == sorted(set(y))
    display.figure_.canvas.draw()


def test_several_classes_and_one_class_on_given_axes():
    _, (left, right) = plt.subplots(1, 2)
    model = fastsvm.SVC().fit(X, THREE)
    display = BoundaryDisplay.from_estimator(model, X[:9], grid_resolution=20, ax=left, s=3)
    grid = np.c_[display.xx0.ravel(), display.xx1.ravel()]
    assert_array_equal(display.response.ravel(), model.predict(grid))
    assert (display.ax_, display.margins_, display.scatter_.get_sizes()) == (left, None, [3])
    model = fastsvm.OneClassSVM(nu=0.2).fit(X)
    display = BoundaryDisplay.from_estimator(model, X, grid_resolution=20, ax=right)
    assert_array_equal(display.groups, model.predict(X) == 1)


def test_boundary_refusals():
    with pytest.raises(NotFittedError):
        BoundaryDisplay.from_estimator(fastsvm.SVC(), X)
    with pytest.raises(ValueError, match="two features"):
        BoundaryDisplay.from_estimator(fastsvm.SVC().fit(X[:, :1], y), X[:, :1])
    with pytest.raises(ValueError, match="one of the model's classes"):
        BoundaryDisplay.from_estimator(fastsvm.SVC().fit(X, y), X, THREE)
    with pytest.raises(ValueError, match="training rows"):
        BoundaryDisplay.from_estimator(
            make_pipeline(StandardScaler(), fastsvm.SVC()).fit(X, y), X[:9]
        )


def test_convergence_has_a_line_for_each_pair():
    model = fastsvm.SVC().fit(X, THREE)
    display = ConvergenceDisplay.from_estimator(model)
    for line, part in zip(display.lines_, model.report_.parts, strict=True):
        assert line.get_xdata()[-1] == part.iterations
        assert 0 < line.get_ydata()[-1] <= model.tol == display.tol_line_.get_ydata()[0]
    report = fastsvm.solve(X, np.sign(X[:, 0])).report
    (line,) = ConvergenceDisplay.from_report(report, x="seconds").lines_
    assert_array_equal(line.get_xdata(), report.history[:, 0])
    with pytest.raises(ValueError, match="no history"):
        ConvergenceDisplay.from_estimator(fastsvm.from_sklearn(fastsvm.to_sklearn(model)))


def test_the_heat_map_holds_the_best_score_of_each_cell():
    search = fastsvm.SVRCV(Cs=[10, 0.1, 1], gammas=[1, 0.1], epsilons=[0.1, 1], cv=2).fit(
        X, X[:, 0]
    )
    display = SearchDisplay.from_estimator(search)
    results = pd.DataFrame(search.cv_results_["params"]).assign(
        score=search.cv_results_["mean_test_score"]
    )
    assert_array_equal(display.im_.get_array(), results.pivot_table("score", "C", "gamma", "max"))
    ((column, row),) = display.best_marker_.get_xydata().astype(int)
    assert (display.Cs[row], display.gammas[column]) == (search.C_, search.gamma_)


def test_searches_without_gamma_and_of_pipelines():
    linear = fastsvm.SVCCV(Cs=[1, 2, 3], kernel="linear", cv=2).fit(X, y)
    assert SearchDisplay.from_estimator(linear).scores.shape == (3, 1)
    grid = {"svc__C": [1, 2], "svc__gamma": ["scale", 0.1]}
    search = GridSearchCV(make_pipeline(StandardScaler(), fastsvm.SVC()), grid, cv=2).fit(X, y)
    labels = SearchDisplay.from_estimator(search).ax_.get_xticklabels()
    assert [label.get_text() for label in labels] == ["0.1", "scale"]
    with pytest.raises(ValueError, match="fitted search"):
        SearchDisplay.from_estimator(search.best_estimator_)
