"""What the solver asks of a problem's variables, which are in this process or spread over a cluster."""

cdef class Variables:
    cdef int bind(self, problem) except -1:
        """Take a `Problem`, whose vectors hold one problem or several in a row."""

    cdef double load(self, Index number) except -1 nogil:
        """Move to the start of one of the problems, which come in their order. Returns its targets' range."""

    cdef int store(self, double* beta, double* residual) except -1 nogil:
        """Write out the solution, in the problem's order."""

    cdef int usage(self, Usage* out) except -1 nogil:
        """Count the kernel values so far."""

    cdef int scan(self, Index n_buckets, Scan* out) except -1 nogil:
        """Measure the active variables, and find up to n_buckets violators on each side."""

    cdef int select(self, WorkingSet working_set, Index n_kept, Index n_new, double threshold) except -1 nogil:
        """Choose up to n_kept free variables and n_new violators, or all the active ones if they fit."""

    cdef int select_near(self, WorkingSet working_set, Index count) except -1 nogil:
        """Choose the worst violator and the nearest variables that could move, up to `count` in all."""

    cdef int compute_block(self, WorkingSet working_set, bint is_float64) except -1 nogil:
        """Give the working set its block of the kernel matrix."""

    cdef int move(self, WorkingSet working_set, bint is_float64) except -1 nogil:
        """Adopt the working set's β, and update the active rows' gradient."""

    cdef int shrink(self, const double* below, const double* above) except -1 nogil:
        """Set aside the variables whose rise is below and fall above these. Returns whether that is done."""

    cdef int keep_subsample(self) except -1 nogil:
        """Set aside all but the subsample, where that is possible. Returns whether it was."""

    cdef int unshrink(self, double allowance) except -1 nogil:
        """Make every variable active, adding an error of at most `allowance` to its residual."""

    cdef int verify(self, const double* bottom, const double* top, Scope scope, Verification* out) except -1 nogil:
        """Recompute some active residuals in float64, given the present extremes."""

    cdef int total(self, const double* biases, Totals* out) except -1 nogil:
        """Sum the terms of the objectives."""

    cdef int spread(self, double centre, Spread* out) except -1 nogil:
        """Sum the scores, and their deviations from `centre`. Every variable must be active."""
