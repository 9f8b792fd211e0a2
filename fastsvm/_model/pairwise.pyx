"""From the scores of pairs of classes to votes and probabilities.

Pairs are in the order (0, 1), (0, 2), …, (1, 2), …, and a positive score favours the first class.
"""

from libc.math cimport INFINITY, exp, fabs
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
    wins.resize(n_classes)
    losses.resize(n_classes)
    with nogil:
        for row in range(n):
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
            is_sure, n_won = True, wins[best]
            for first in range(n_classes):
                is_sure &= (first == best) | (n_classes - 1 - losses[first] + (first < best) <= n_won)
                wins[first] = losses[first] = 0
            winner[row] = best if is_sure else -1
            score += n_pairs
    return winners


cdef inline double _sigmoid(double exponent) noexcept nogil:
    return 1 / (1 + exp(exponent))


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
