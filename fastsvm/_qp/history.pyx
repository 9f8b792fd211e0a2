"""The course of each problem, as evenly spaced rounds that are thinned whenever there are too many."""

cimport cython
from libc.string cimport memcpy

import numpy as np

from .._native.memory cimport address

cdef Index MOST_MOMENTS = 512  # enough to plot


@cython.final
cdef class History:
    cdef int begin(self, Moment moment) except -1 nogil:
        self.first, self.spacing = self.moments.size(), 1
        self.moments.push_back(moment)
        return 0

    cdef int add_round(self, Index number, Moment moment) except -1 nogil:
        cdef Index k
        if number % self.spacing == 0:
            self.moments.push_back(moment)
        if <Index>self.moments.size() - self.first == MOST_MOMENTS:
            for k in range(MOST_MOMENTS // 2):
                self.moments[self.first + k] = self.moments[self.first + 2 * k]
            self.moments.resize(self.first + MOST_MOMENTS // 2)
            self.spacing *= 2
        return 0

    cdef Index end(self, Moment moment) except -1 nogil:
        """Returns the problem's number of moments."""
        self.moments.push_back(moment)
        return self.moments.size() - self.first

    cdef take(self):
        """All the moments as an array, after which there are none."""
        moments = np.empty((self.moments.size(), 4))
        if self.moments.size():
            memcpy(address(moments), self.moments.data(), moments.nbytes)
        self.moments.clear()
        return moments
