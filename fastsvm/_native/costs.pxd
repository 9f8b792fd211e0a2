# What the machine's basic operations cost. Work is counted in nominal nanoseconds on one core, estimated
# from sizes and never read from a clock, so that the choices that rest on it are the same in every run.

cdef extern from *:
    # A kernel value in float64, over one in float32: half the lanes, and a longer polynomial.
    const double FLOAT64_COST "2.3"
    # Kernel values this costly are worth caching: one takes about 0.8 ns to store and 0.2 ns to read.
    const double CACHING_COST "1.5"
    # Below this cost, computing a kernel value again is as cheap as copying its mirror image.
    const double MIRRORING_COST "0.7"
    # A cached kernel value, with its share of those that had to be computed.
    const double CACHED_VALUE_COST "0.6"
    # A value of a small problem's matrix, which is in the processor's cache.
    const double SMALL_VALUE_COST "0.2"
    # One pair step, and its share for each variable of the working set.
    const double STEP_COST "60.0", STEP_VARIABLE_COST "0.3"
    # For each variable: the scan for violators, joining a working set, and a pass of shrinking.
    const double SCAN_COST "0.7", SELECTION_COST "40.0", SHRINKING_COST "8.0"
    # Handing a job to running threads takes a few microseconds, and starting a thread about a hundred.
    # So a job is shared from the first of these, and a thread is started for each of the second.
    const double SHARED_JOB "15e3", WORK_PER_THREAD "300e3"
    # The work for each thread between two looks at the clock, which Ctrl-C has to wait for.
    const double UNINTERRUPTED_WORK "15e6"
