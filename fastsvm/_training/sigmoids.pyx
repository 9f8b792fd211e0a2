"""Platt's sigmoid for each pair of classes: P(sign > 0) = 1 / (1 + exp(A · score + B))."""

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, exp, fabs, log, log1p

import numpy as np

from .._native.loops cimport Index
from .._native.memory cimport address, doubles, elements, indices
from .._qp.runs cimport run_start

# A sigmoid of this slope gives 98% on the margin. A steeper one magnifies scores that the SVM itself calls
# uncertain, so it shrinks as in James and Stein's estimator: by this much of the evidence for it.
cdef double PLAIN_SLOPE = 4, CHANCE_EVIDENCE = 5


cdef struct Sample:
    const double* score
    const double* sign
    const double* weight
    Index n


cdef struct Sigmoid:
    double slope, offset


def fit_sigmoids(scores, signs, weights, ends, is_held_out):
    """A row of A and B for each run. Each must have both signs, among rows of positive weight.

    Scores that are all zero give a slope of zero. A sigmoid that is fitted to held-out scores is never
    reversed, and is steep only if chance would not explain that.
    """
    cdef Index n = len(scores), count = len(ends), k, first
    cdef Sample every = Sample(doubles(scores, n), doubles(signs, n), doubles(weights, n), n), rows
    cdef const Index* end = indices(ends, count)
    cdef const char* is_cautious = elements(is_held_out, count, "?", 1)
    sigmoids = np.empty((count, 2))
    cdef Sigmoid* out = <Sigmoid*>address(sigmoids)
    with nogil:
        for k in range(count):
            first = run_start(end, k)
            rows = Sample(every.score + first, every.sign + first, every.weight + first, end[k] - first)
            out[k] = _fit(rows, NAN)
            if is_cautious[k] and out[k].slope > 0:
                out[k] = _fit(rows, 0)
            elif is_cautious[k] and out[k].slope < -PLAIN_SLOPE:
                out[k] = _fit(rows, min(_trust(rows, out[k]) * out[k].slope, -PLAIN_SLOPE))
    return sigmoids


cdef double _trust(Sample rows, Sigmoid sigmoid) noexcept nogil:
    """From the likelihood-ratio statistic against the classes' shares, which is about 1 for noise."""
    cdef double positive = 0, total = 0, squares = 0, gain = 0, exponent
    cdef Index k
    for k in range(rows.n):
        exponent = rows.sign[k] * (sigmoid.slope * rows.score[k] + sigmoid.offset)
        gain -= rows.weight[k] * (max(exponent, 0) + log1p(exp(-fabs(exponent))))
        positive += rows.weight[k] * (rows.sign[k] > 0)
        total, squares = total + rows.weight[k], squares + rows.weight[k] ** 2
    gain -= positive * log(positive / total) + (total - positive) * log(max(1 - positive / total, DBL_EPSILON))
    return 1 - CHANCE_EVIDENCE / max(2 * gain * total / squares, CHANCE_EVIDENCE)


cdef Sigmoid _fit(Sample rows, double given) noexcept nogil:
    """By damped Newton steps. A is `given`, unless that is NaN.

    The targets are pulled in from 0 and 1 by one imagined row of each sign, so A stays finite. A class
    counts as (Σ weight)² / Σ weight² rows, which does not depend on the weights' unit.
    """
    cdef double positive = 0, negative = 0, mean = 0, spread = 0, a, b, step_a = 0, step_b = 0, best = 1e300
    cdef double positive_squares = 0, negative_squares = 0, high_target, low_target
    cdef double loss, slope_a, slope_b, aa, ab, bb, x, exponent, small, p, target, determinant
    cdef bint is_given = given == given
    cdef Index k, _
    for k in range(rows.n):
        positive += rows.weight[k] * (rows.sign[k] > 0)
        negative += rows.weight[k] * (rows.sign[k] < 0)
        positive_squares += rows.weight[k] ** 2 * (rows.sign[k] > 0)
        negative_squares += rows.weight[k] ** 2 * (rows.sign[k] < 0)
        mean += rows.weight[k] * rows.score[k]
    mean /= positive + negative
    for k in range(rows.n):
        spread += rows.weight[k] * fabs(rows.score[k] - mean) / (positive + negative)
    high_target = 1 - 1 / (positive ** 2 / positive_squares + 2)
    low_target = 1 / (negative ** 2 / negative_squares + 2)
    p = (positive * high_target + negative * low_target) / (positive + negative)
    a, b = -2 * min(spread, 1), log((1 - p) / p)  # about the slope that a margin of 1 usually gets
    spread = spread or 1
    a = given * spread if is_given else a
    for _ in range(100):
        loss, slope_a, slope_b, ab = 0, 0, 0, 0
        aa = bb = 1e-12 * (positive + negative)
        for k in range(rows.n):
            x = (rows.score[k] - mean) / spread
            target = high_target if rows.sign[k] > 0 else low_target
            exponent = (a + step_a) * x + b + step_b
            small = exp(-fabs(exponent))
            p = (small if exponent > 0 else 1) / (1 + small)
            loss += rows.weight[k] * ((target - (exponent < 0)) * exponent + log1p(small))
            slope_a += rows.weight[k] * (target - p) * x
            slope_b += rows.weight[k] * (target - p)
            p *= rows.weight[k] * (1 - p)
            aa, ab, bb = aa + p * x * x, ab + p * x, bb + p
        if loss > best:
            step_a, step_b = 0.5 * step_a, 0.5 * step_b
            continue
        a, b, best, determinant = a + step_a, b + step_b, loss, aa * bb - ab * ab
        step_a, step_b = (ab * slope_b - bb * slope_a) / determinant, (ab * slope_a - aa * slope_b) / determinant
        if is_given:
            step_a, step_b = 0, -slope_b / bb
        if fabs(step_a) + fabs(step_b) < 1e-4:
            a, b = a + step_a, b + step_b
            break
    return Sigmoid(given if is_given else a / spread, b - a * mean / spread)
