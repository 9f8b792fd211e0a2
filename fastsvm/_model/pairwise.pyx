"""From the scores of pairs of classes to votes and probabilities.

Pairs are in the order (0, 1), (0, 2), …, (1, 2), …, and a positive score favours the first class.
"""

from libc.math cimport INFINITY, exp, fabs, log, log1p
from libcpp.vector cimport vector

import numpy as np

from .._native.loops cimport Index
from .._native.memory cimport doubles, indices

# Keeps the coupling's system regular and every logarithm finite.
cdef double LEAST_PROBABILITY = 1e-7


def tally(scores, Index n_classes, bint with_confidence):
    """Each class's votes. Its summed scores, squeezed into (−⅓, ⅓), may be added to break ties."""
    cdef Index n = len(scores), _, first, second, pair
    votes = np.zeros((n, n_classes))
    cdef const double* score = doubles(scores, n * (n_classes * (n_classes - 1) // 2))
    cdef double* vote = doubles(votes, n * n_classes)
    cdef vector[double] sums
    cdef Index wins
    with nogil:
        for _ in range(n):
            sums.clear()
            sums.resize(n_classes, 0)
            pair = 0
            for first in range(n_classes):
                wins = 0
                for second in range(first + 1, n_classes):
                    wins += score[pair + second - first - 1] > 0
                    vote[second] += score[pair + second - first - 1] <= 0
                for second in range(first + 1, n_classes if with_confidence else 0):
                    sums[first] += score[pair + second - first - 1]
                    sums[second] -= score[pair + second - first - 1]
                vote[first] += wins + sums[first] / (3 * (fabs(sums[first]) + 1))
                pair += n_classes - first - 1
            score += pair
            vote += n_classes
    return votes


def sure_winners(scores, Index n_classes, factors, sizes):
    """Each row's class by votes, or −1 if errors of its factor times each pair's size could change that."""
    cdef Index n = len(scores), n_pairs = n_classes * (n_classes - 1) // 2, row, first, second, pair, best
    winners = np.empty(n, np.intp)
    cdef const double* score = doubles(scores, n * n_pairs)
    cdef const double* factor = doubles(factors, n)
    cdef const double* size = doubles(sizes, n_pairs)
    cdef Index* winner = indices(winners, n)
    cdef vector[int] wins, losses
    cdef bint is_positive, is_negative, is_sure
    cdef int n_won, n_lost
    with nogil:
        for row in range(n):
            wins.clear()
            wins.resize(n_classes, 0)
            losses.clear()
            losses.resize(n_classes, 0)
            pair = best = 0
            for first in range(n_classes):
                n_won = n_lost = 0
                for second in range(first + 1, n_classes):
                    is_positive = (score[pair] > factor[row] * size[pair]) & (score[pair] < INFINITY)
                    is_negative = (score[pair] < -factor[row] * size[pair]) & (score[pair] > -INFINITY)
                    n_won, n_lost, pair = n_won + is_positive, n_lost + is_negative, pair + 1
                    wins[second] += is_negative
                    losses[second] += is_positive
                wins[first] += n_won
                losses[first] += n_lost
                best = first if wins[first] > wins[best] else best
            # A tie goes to the earlier class.
            is_sure = True
            for first in range(n_classes):
                is_sure &= (first == best) | (n_classes - 1 - losses[first] + (first < best) <= wins[best])
            winner[row] = best if is_sure else -1
            score += n_pairs
    return winners


cdef inline double _sigmoid(double exponent) noexcept nogil:
    return 1 / (1 + exp(exponent))


def fit_sigmoid(scores, signs, weights, slope=None):
    """Platt's A and B, for P(sign > 0) = 1 / (1 + exp(A · score + B)), by damped Newton steps.

    If `slope` is given, it is A.

    The targets are pulled in from 0 and 1 by one imagined row of each sign, so A stays finite. A class
    counts as (Σ weight)² / Σ weight² rows, which does not depend on the weights' unit.
    """
    cdef Index n = len(scores), k, _
    cdef const double* score = doubles(scores, n)
    cdef const double* sign = doubles(signs, n)
    cdef const double* weight = doubles(weights, n)
    cdef double positive = 0, negative = 0, mean = 0, spread = 0, a, b, step_a = 0, step_b = 0, best = 1e300
    cdef double positive_squares = 0, negative_squares = 0, high_target, low_target
    cdef bint is_given = slope is not None
    cdef double given = slope if is_given else 0
    cdef double loss, slope_a, slope_b, aa, ab, bb, x, exponent, small, p, target, determinant
    with nogil:
        for k in range(n):
            positive += weight[k] * (sign[k] > 0)
            negative += weight[k] * (sign[k] < 0)
            positive_squares += weight[k] ** 2 * (sign[k] > 0)
            negative_squares += weight[k] ** 2 * (sign[k] < 0)
            mean += weight[k] * score[k]
        mean /= positive + negative
        for k in range(n):
            spread += weight[k] * fabs(score[k] - mean) / (positive + negative)
        high_target = 1 - 1 / (positive ** 2 / positive_squares + 2)
        low_target = 1 / (negative ** 2 / negative_squares + 2)
        p = (positive * high_target + negative * low_target) / (positive + negative)
        a, b = -2 * min(spread, 1), log((1 - p) / p)  # about the slope that a margin of 1 usually gets
        spread = spread or 1
        a = given * spread if is_given else a
        for _ in range(100):
            loss, slope_a, slope_b, ab = 0, 0, 0, 0
            aa = bb = 1e-12 * (positive + negative)
            for k in range(n):
                x = (score[k] - mean) / spread
                target = high_target if sign[k] > 0 else low_target
                exponent = (a + step_a) * x + b + step_b
                small = exp(-fabs(exponent))
                p = (small if exponent > 0 else 1) / (1 + small)
                loss += weight[k] * ((target - (exponent < 0)) * exponent + log1p(small))
                slope_a += weight[k] * (target - p) * x
                slope_b += weight[k] * (target - p)
                p *= weight[k] * (1 - p)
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
    return given if is_given else a / spread, b - a * mean / spread


def couple(scores, slopes, offsets, Index n_classes):
    """Class probabilities p that minimise Σ (r_ji p_i − r_ij p_j)², for the pairs' sigmoids r.

    This is the second method of Wu, Lin and Weng (JMLR 5, 2004). Its solution is proportional to
    (Q + 11ᵀ)⁻¹1, which elimination finds exactly.
    """
    cdef Index n = len(scores), k = n_classes, n_pairs = k * (k - 1) // 2, row, i, j, m, pair
    probabilities = np.ones((n, k))
    cdef const double* score = doubles(scores, n * n_pairs)
    cdef const double* slope = doubles(slopes, n_pairs)
    cdef const double* offset = doubles(offsets, n_pairs)
    cdef double* p = doubles(probabilities, n * k)
    cdef vector[double] system
    cdef double* q
    cdef double r, total
    with nogil:
        for row in range(n):
            system.clear()
            system.resize(k * k, 1)
            q, pair, total = system.data(), 0, 0
            for i in range(k):
                for j in range(i + 1, k):
                    r = _sigmoid(slope[pair] * score[row * n_pairs + pair] + offset[pair])
                    r = min(max(r, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
                    q[i * k + i] += (1 - r) * (1 - r)
                    q[j * k + j] += r * r
                    q[i * k + j] -= r * (1 - r)
                    pair += 1
            for i in range(k):
                for j in range(i + 1, k):
                    r = q[i * k + j] / q[i * k + i]
                    p[j] -= r * p[i]
                    for m in range(j, k):
                        q[j * k + m] -= r * q[i * k + m]
            for i in range(k - 1, -1, -1):
                for j in range(i + 1, k):
                    p[i] -= q[i * k + j] * p[j]
                p[i] = max(p[i] / q[i * k + i], 1e-300)
                total += p[i]
            for i in range(k):
                p[i] /= total
            p += k
    return probabilities
