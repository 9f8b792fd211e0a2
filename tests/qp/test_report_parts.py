"""The reports of a fit's problems, which are held as arrays."""

import copy
import math
import pickle
from dataclasses import astuple, replace

import numpy as np
import pytest
from synthetic import many_classes

import fastsvm
from fastsvm import Report
from fastsvm._qp.report import Reports, from_plain, to_plain

HISTORY = np.array([[0, 0, 2, -0.0], [0.25, 300, 1e-4, 1.5]])
USUAL = Report("converged", "smo", 300, 1e-4, 1.75, 1.5, 0.25, 0.25, 7, 8, 9, HISTORY)
ODD = [
    USUAL,
    replace(USUAL, status="stalled", method="newton", primal=None, gap=None, history=None),
    replace(USUAL, primal=math.nan, dual=-math.inf, gap=-0.0, history=np.full((3, 4), math.nan)),
    replace(USUAL, iterations=2**60 + 1, kernel_values=2**32, history=np.empty((0, 4))),
    replace(USUAL, seconds=3.0, history=HISTORY[:1]),
]


def contents(reports):
    """Tells apart all that differs, -0.0 and 0.0 or 1 and 1.0 too."""
    with np.printoptions(floatmode="unique"):
        return [repr(astuple(each)) for each in reports]


def through_a_file(report, path):
    model = fastsvm.LinearSVC().fit(*many_classes())
    model.report_ = report
    fastsvm.save(model, path / "model.fsvm")
    return fastsvm.load(path / "model.fsvm").report_


@pytest.mark.parametrize("reports", [ODD, [USUAL] * 3, [ODD[1]] * 2], ids=["odd", "usual", "bare"])
def test_parts_come_back_exactly(reports, tmp_path):
    whole = Reports.of(reports).total(1.0)
    for other in (
        whole,
        copy.deepcopy(whole),
        pickle.loads(pickle.dumps(whole)),
        through_a_file(whole, tmp_path),
    ):
        assert contents(other.parts) == contents(reports)


def test_parts_are_a_read_only_sequence():
    reports = tuple(replace(USUAL, iterations=k) for k in range(4))
    parts = Reports.of(reports).total(1.0).parts
    assert parts == reports == tuple(parts)
    assert parts == Reports.of(reports).total(2.0).parts != reports[::-1]
    assert parts != reports[:3]
    assert (len(parts), parts[-1], parts[np.int64(1)]) == (4, reports[3], reports[1])
    assert (parts[1:3], parts.index(reports[2])) == (reports[1:3], 2)
    with pytest.raises(IndexError):
        parts[4]
    with pytest.raises(TypeError):
        parts[0] = USUAL
    parts[0].history[:] = 7
    assert (parts[0].history == HISTORY).all()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("status", np.full(5, 99, np.uint8)),
        ("gap", np.zeros(4)),
        ("kernel_values", np.full(5, 0.5)),
        ("n_moments", np.full(5, 2**62)),
        ("later_dual", np.zeros(1)),
    ],
)
def test_columns_that_do_not_fit_are_refused(name, value):
    plain = to_plain(Reports.of(ODD).total(1.0))
    plain["parts"][name] = value
    with pytest.raises(ValueError, match="does not fit"):
        from_plain(plain)
