"""Pictures of fitted models, in the manner of scikit-learn's displays. Needs the extra `plot`.

`from_estimator` computes and draws. It returns a display that keeps the numbers and the artists,
and whose `plot` draws them again on any axes.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from ._arrays import Array, Matrix, dense
from ._checks import as_features
from ._files.estimators import winner
from ._qp.report import Report

try:
    import matplotlib.pyplot as plt
    from matplotlib.lines import Line2D
except ImportError as error:
    raise ImportError("fastsvm.plot needs Matplotlib: pip install 'fastsvm[plot]'") from error

__all__ = ["BoundaryDisplay", "ConvergenceDisplay", "SearchDisplay"]

_PADDING = 0.08  # around the rows, as a share of their range
_TINT = 0.16  # how strongly a region shows its class's colour
_MAX_LEGEND_CLASSES = 10
_MAX_TICKS = 10


class _Display:
    def _use(self, ax: Any) -> Any:
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        return self.ax_


def _last_step(estimator: Any) -> Any:
    check_is_fitted(last := estimator[-1] if hasattr(estimator, "steps") else estimator)
    return last


class BoundaryDisplay(_Display):
    """The regions, boundary, margins and support vectors of a model of two features.

    Attributes
    ----------
    xx0, xx1, response : ndarray
        The grid, and on it the score or, with more than two classes, the class number.
    surface_, boundary_, margins_, scatter_, support_vectors_
        The artists. `margins_` is None unless there are two classes.
    ax_, figure_
    """

    def __init__(
        self,
        *,
        xx0: Array,
        xx1: Array,
        response: Array,
        points: Array,
        groups: Array,
        support: Array,
        classes: Array | None,
        names: tuple[str, str] = ("x0", "x1"),
    ) -> None:
        self.xx0, self.xx1, self.response, self.names = xx0, xx1, response, names
        self.points, self.groups, self.support, self.classes = points, groups, support, classes

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Matrix,
        y: ArrayLike | None = None,
        *,
        grid_resolution: int = 300,
        ax: Any = None,
        **scatter_options: Any,
    ) -> Self:
        """Draw a classifier or one-class model, or a pipeline that ends in one, over the rows X.

        The rows are coloured by y or, without it, by their predictions. Under a pipeline, or for
        `LinearSVC`, support vectors are known only by number, so X must be the training rows.
        """
        svm = winner(_last_step(estimator))
        points = dense(as_features(X))
        if is_regressor(svm) or points.shape[1] != 2:
            raise ValueError("A boundary needs a classifier or a one-class model of two features.")
        if grid_resolution < 2:
            raise ValueError(f"grid_resolution must be at least 2, not {grid_resolution}.")
        low, high = points.min(axis=0), points.max(axis=0)
        padding = np.where(high > low, _PADDING * (high - low), 1.0)
        xx0, xx1 = np.meshgrid(*np.linspace(low - padding, high + padding, grid_resolution).T)
        grid: Any = np.column_stack((xx0.ravel(), xx1.ravel()))
        names = list(getattr(X, "columns", ("x0", "x1")))
        if hasattr(X, "columns"):
            grid = type(X)(dict(zip(names, grid.T, strict=True)))

        classes = svm.classes_ if is_classifier(svm) else None
        if classes is None:
            groups = (estimator.predict(X) > 0).astype(np.intp)
        else:
            labels = estimator.predict(X) if y is None else np.ravel(y)
            if len(labels) != len(points) or not np.isin(labels, classes).all():
                raise ValueError("y must have one of the model's classes for each row of X.")
            groups = classes.searchsorted(labels)
        if classes is not None and len(classes) > 2:
            response = classes.searchsorted(estimator.predict(grid))
        else:
            response = estimator.decision_function(grid)
        return cls(
            xx0=xx0, xx1=xx1, response=response.reshape(xx0.shape), points=points, groups=groups,
            support=_support_points(svm, points, hasattr(estimator, "steps")), classes=classes,
            names=(str(names[0]), str(names[1])),
        ).plot(ax, **scatter_options)  # fmt: skip

    def plot(self, ax: Any = None, **scatter_options: Any) -> Self:
        """Draw on `ax`, or on a new figure. The options go to the rows' `scatter`."""
        ax, grid = self._use(ax), (self.xx0, self.xx1)
        titles = ["outlier", "inlier"] if self.classes is None else list(map(str, self.classes))
        k = len(titles)
        colours = plt.get_cmap("tab10")(range(k)) if k <= 10 else plt.get_cmap("turbo", k)(range(k))
        line: dict[str, Any] = {"colors": "0.15", "linewidths": 1.3}
        keys = [Line2D([], [], color=colour, marker="o", ls="", ms=5) for colour in colours]
        if k > _MAX_LEGEND_CLASSES:
            keys, titles = [], []
        self.margins_ = None
        if k > 2:
            # Contours of class numbers would draw the classes in between along each border.
            tints = 1 - _TINT * (1 - colours)
            self.surface_ = ax.pcolormesh(*grid, tints[self.response], rasterized=True)
            self.boundary_ = [
                ax.contour(*grid, self.response == each, [0.5], **line)
                for each in np.unique(self.response)
            ]
        else:
            reach = np.abs(self.response).max() + 1
            self.surface_ = ax.contourf(
                *grid, self.response, [-reach, 0, reach], colors=colours, alpha=_TINT
            )
            self.boundary_ = ax.contour(*grid, self.response, [0], **line)
            if self.classes is not None:
                line |= {"linewidths": 0.8, "linestyles": "dashed"}
                self.margins_ = ax.contour(*grid, self.response, [-1, 1], **line)
                keys.append(Line2D([], [], color="0.15", ls="--", lw=0.8))
                titles.append("margin")
        style = {"s": 14, "linewidths": 0} | scatter_options
        if not {"c", "color"} & style.keys():
            style["c"] = colours[self.groups]
        self.scatter_ = ax.scatter(*self.points.T, **style)
        self.support_vectors_ = ax.scatter(
            *self.support.T, s=60, facecolors="none", edgecolors="0.15", linewidths=0.7
        )
        # Matplotlib would take a title that starts with "_" as a request to hide its entry.
        legend = ax.legend(
            [*keys, self.support_vectors_], ["-"] * (len(keys) + 1), fontsize="small"
        )
        for text, title in zip(legend.get_texts(), [*titles, "support vector"], strict=True):
            text.set_text(title)
        ax.set(xlabel=self.names[0], ylabel=self.names[1])
        ax.set(xlim=self.xx0[0, [0, -1]], ylim=self.xx1[[0, -1], 0])
        for text in (*legend.get_texts(), ax.xaxis.label, ax.yaxis.label):
            text.set_parse_math(False)  # a label such as "$5 to $10" is not a formula
        return self


def _support_points(svm: Any, points: Array, transformed: bool) -> Array:
    if not transformed and np.shape(getattr(svm, "support_vectors_", ()))[1:] == (2,):
        return dense(svm.support_vectors_)
    support = getattr(svm, "support_", np.empty(0, np.intp))
    n_rows = getattr(svm, "shape_fit_", points.shape)[0]
    if n_rows != len(points) or support.max(initial=0) >= len(points):
        raise ValueError("To show this model's support vectors, X must be its training rows.")
    return points[support]


class ConvergenceDisplay(_Display):
    """The KKT violation in the course of a fit, with a line for each of its problems.

    Attributes
    ----------
    histories : list of ndarray
        Each problem's `Report.history`.
    lines_, tol_line_, ax_, figure_
    """

    def __init__(self, *, histories: list[Array], tol: float | None = None) -> None:
        self.histories, self.tol = histories, tol

    @classmethod
    def from_estimator(cls, estimator: Any, **options: Any) -> Self:
        """Draw an estimator's fit, or a search's final one. The options are those of `plot`."""
        svm = winner(_last_step(estimator))
        return cls.from_report(getattr(svm, "report_", None), tol=svm.tol, **options)

    @classmethod
    def from_report(
        cls, report: Report | None, *, tol: float | None = None, **options: Any
    ) -> Self:
        """Draw a report, such as that of `fastsvm.solve`."""
        parts = [] if report is None else report.parts or [report]
        histories = [part.history for part in parts if part.history is not None]
        if not histories:
            raise ValueError("There is no history to draw: fastsvm did not fit this model.")
        return cls(histories=histories, tol=tol).plot(**options)

    def plot(self, ax: Any = None, *, x: str = "iterations", **line_options: Any) -> Self:
        """Draw against "iterations" or "seconds". The options go to the lines' `plot`."""
        if x not in (columns := ("seconds", "iterations")):
            raise ValueError(f"x must be 'iterations' or 'seconds', not {x!r}.")
        ax = self._use(ax)
        style = {"marker": "."} | line_options
        # An exact solution's violation of zero has no place on a logarithmic axis.
        floor = np.finfo(np.float64).eps
        self.lines_ = [
            ax.plot(each[:, columns.index(x)], np.maximum(each[:, 2], floor), **style)[0]
            for each in self.histories
        ]
        self.tol_line_ = None
        if self.tol is not None:
            self.tol_line_ = ax.axhline(self.tol, color="0.4", ls="--", label=f"tol = {self.tol:g}")
            ax.legend()
        ax.set(xlabel=x, ylabel="KKT violation", yscale="log")
        return self


class SearchDisplay(_Display):
    """The cross-validated score of each C and γ, at the best value of any other parameter.

    Attributes
    ----------
    Cs, gammas, scores
        `scores` has a row for each C and a column for each γ, and NaN where none was tried.
        `gammas` is [None] if the kernel has none.
    best : tuple of int
        The row and the column that the search chose.
    im_, best_marker_, colorbar_, ax_, figure_
    """

    def __init__(
        self, *, Cs: list[Any], gammas: list[Any], scores: Array, best: tuple[int, int]
    ) -> None:
        self.Cs, self.gammas, self.scores, self.best = Cs, gammas, scores, best

    @classmethod
    def from_estimator(cls, search: Any, **options: Any) -> Self:
        """Draw an `SVCCV`, `SVRCV` or `GridSearchCV`. The options are those of `plot`."""
        results = getattr(search := _last_step(search), "cv_results_", {})
        cells = [(_named(each, "C"), _named(each, "gamma")) for each in results.get("params", ())]
        if "mean_test_score" not in results or any(C is None for C, _ in cells):
            raise ValueError("Expected a fitted search over C with one score, such as SVCCV.")
        Cs, gammas = (
            sorted(set(values), key=lambda v: (v is None, isinstance(v, str), v or 0))
            for values in zip(*cells, strict=True)
        )
        places = [(Cs.index(C), gammas.index(gamma)) for C, gamma in cells]
        scores = np.full((len(Cs), len(gammas)), np.nan)
        np.fmax.at(scores, tuple(np.transpose(places)), results["mean_test_score"])
        return cls(Cs=Cs, gammas=gammas, scores=scores, best=places[search.best_index_]).plot(
            **options
        )

    def plot(self, ax: Any = None, *, colorbar: bool = True, **image_options: Any) -> Self:
        """Draw on `ax`, or on a new figure. The options go to `imshow`."""
        ax = self._use(ax)
        style: dict[str, Any] = {"origin": "lower", "aspect": "auto"} | image_options
        extend = "neither"
        if not {"vmin", "norm"} & style.keys():
            # The hopeless corners of a grid would otherwise use up all the colours.
            style["vmin"] = np.nanpercentile(self.scores, 25)
            extend = "min"
        self.im_ = ax.imshow(self.scores, **style)
        (self.best_marker_,) = ax.plot(
            *self.best[::-1], marker="*", ms=14, mfc="white", mec="black"
        )
        for axis, values in ((ax.xaxis, self.gammas), (ax.yaxis, self.Cs)):
            shown = range(0, len(values), 1 + (len(values) - 1) // _MAX_TICKS)
            axis.set_ticks(shown, [_tick(values[each]) for each in shown])
        plt.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
        ax.set(xlabel="" if self.gammas == [None] else "gamma", ylabel="C")
        self.colorbar_ = None
        if colorbar:
            self.colorbar_ = self.figure_.colorbar(
                self.im_, ax=ax, extend=extend, label="mean validation score"
            )
        return self


def _named(parameters: Mapping[str, Any], name: str) -> Any:
    """A parameter's value, also under a pipeline's prefix."""
    return next((v for key, v in parameters.items() if key.rpartition("__")[2] == name), None)


def _tick(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{float(f'{value:.3g}'):g}"  # three digits, yet 1000 rather than 1e+03
