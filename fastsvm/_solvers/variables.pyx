"""What the decomposition asks of the variables, whether they are here or spread over machines."""


cdef class Variables:
    cdef int survey(self, Index n_buckets, Survey* out) except -1 nogil:
        """Measure the active variables, and nominate up to n_buckets on each side."""

    cdef int select(self, Block block, Index n_kept, Index n_new, double greed) except -1 nogil:
        """Make a block of up to n_kept free variables and n_new violators, or of all if they fit."""

    cdef int fill(self, Block block, bint precise) except -1 nogil:
        """Compute the block's square of the kernel matrix."""

    cdef int move(self, Block block, bint precise) except -1 nogil:
        """Adopt the block's β, and update the active residuals."""

    cdef int shrink(self, const double* below, const double* above, double share) except -1 nogil:
        """Freeze the variables whose rise is below and fall above these, if they are `share` of all."""

    cdef int sample(self, Index one_in) except -1 nogil:
        """Freeze all but an evenly spread sample, where that is possible. Returns whether it was."""

    cdef int thaw(self, double allowance) except -1 nogil:
        """Make every variable active, adding an error of at most `allowance` to its residual."""

    cdef int audit(self, const double* bottom, const double* top, Scope scope, Audit* out) except -1 nogil:
        """Recompute some active residuals in float64, given the present extremes."""

    cdef int total(self, const double* biases, Totals* out) except -1 nogil:
        """Sum the terms of the objectives."""

    cdef int spread(self, double centre, Spread* out) except -1 nogil:
        """Sum the scores, and their deviations from `centre`. No variable may be frozen."""
