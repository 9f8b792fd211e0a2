"""The lines that `svm-train` prints about each problem that it solves."""

from argparse import Namespace
from collections import Counter
from itertools import combinations

import numpy as np

from .._arrays import Array, Matrix
from .._files.exchange import flipped
from .._files.libsvm_model import LibsvmModel
from .._model.predictor import Predictor
from .._qp.report import Report

_AT_BOUND = 1 - 1e-9  # ν-SVC's bound is known only to within rounding


def print_fit(
    saved: LibsvmModel, report: Report, options: Namespace, X: Matrix, y: Array, used: Array
) -> None:
    """Describe a fit on the rows of the mask `used`."""
    model = flipped(saved.model)
    if saved.labels is None:
        sizes, bound = np.abs(model.dual_coef[0]), options.C
        if saved.svm_type == "one_class":
            bound, remark = 1.0, None
        elif saved.svm_type == "epsilon_svr":
            remark = f"nu = {sizes.sum() / (bound * used.sum()):f}"
        else:
            # Support vectors lie on the tube or outside it.
            rows = model.support[np.argsort(sizes)[:1]]
            errors = Predictor(saved.model).scores(X[rows])[:, 0] - y[rows] if len(rows) else 0.0
            remark = f"epsilon = {np.abs(errors).max():f}"
        _print_problem(report, remark, -model.intercept[0], sizes, bound)
        return

    counts, labels = Counter(y[used].tolist()), saved.labels.tolist()
    by_class = np.split(np.abs(model.dual_coef), np.cumsum(model.n_support)[:-1], axis=1)
    pairs = combinations(range(len(labels)), 2)
    for (i, j), part, bias in zip(pairs, report.parts or [report], model.intercept, strict=True):
        sizes = np.concatenate((by_class[i][j - 1], by_class[j][i]))
        mean = sizes.sum() / (counts[labels[i]] + counts[labels[j]])
        if saved.svm_type == "nu_svc":
            bounds = mean / options.nu
            remark = f"C = {bounds:f}"
        else:
            factors = [options.weights.get(labels[each], 1.0) for each in (i, j)]
            bounds = options.C * np.repeat(factors, model.n_support[[i, j]])
            is_even = factors[0] == factors[1] > 0
            remark = f"nu = {mean / (options.C * factors[0]):f}" if is_even else None
        _print_problem(part, remark, -bias, sizes, bounds)
    print(f"Total nSV = {len(model.support)}")


def _print_problem(
    report: Report, remark: str | None, rho: float, sizes: Array, bounds: Array | float
) -> None:
    print(f"*\noptimization finished, #iter = {report.iterations}")
    if remark:
        print(remark)
    print(f"obj = {-report.dual:f}, rho = {rho:f}")
    print(
        f"nSV = {np.count_nonzero(sizes)}, nBSV = {np.count_nonzero(sizes >= _AT_BOUND * bounds)}"
    )
