# The tuned constants of SMO. They affect the time that a fit takes, and never its promise.

cimport cython

from .._kernel.matrix cimport Traits
from .._native.loops cimport Index
from .variables cimport Scan
from .working_set cimport WorkingSet


cdef extern from *:
    # --- The working set's size. Its block costs its size squared, and the rest of a round grows with the
    # number of rows n, so the two balance at a size of some factor times √n.
    const double USUAL_SIZE_FACTOR "2.0", LARGEST_SIZE_FACTOR "8.0", SIZE_GROWTH "1.5"
    # While the same free variables move in every round, fewer and larger rounds do less work.
    const double UNSETTLED_SIZE_FACTOR "3.5"
    # Where kernel values are costly, so are chosen variables that do not move.
    const double LEAST_SIZE_FACTOR "0.7"
    # With every column in memory, a larger block saves no computing and costs more to gather.
    const double STORED_SIZE_FACTOR "1.2"
    # The fewest new violators, under pair steps and the active-set method. Fewer would not repay a round.
    const Index LEAST_NEW "32", LEAST_NEW_ACTIVE_SET "128"
    # The most free variables that are kept merely because they moved, since few of those move again.
    const Index MOST_KEPT "1024", KEPT_ONE_IN "4"
    const Index NEW_ONE_IN "3"  # at most, in the largest working set, which leaves room for the free ones
    # The most variables under pair steps, whose block is then 23 MB, and that the vector loops can number.
    const Index MAX_PAIR_SET "2400", MAX_WORKING_SET "4096"
    # If the active variables are at most this many times the free ones, all go into the working set.
    const double NEARLY_ALL_FREE "1.25"

    # --- Shares of the chosen variables that began at a bound and then moved.
    # Above the first, nearly every violator stays a support vector, so more at once is no waste. Above the
    # second, the worst violators are good choices. Below the others, most were near-copies of each other.
    const double NEARLY_ALL_RELEASED "0.85", MANY_RELEASED "0.5", SOME_RELEASED "0.35", FEW_RELEASED "0.3"
    # The share of the whole working set above which its free variables count as unsettled.
    const double MANY_MOVED "0.3"
    # A violator is eligible from a threshold of the worst violation. Cheap kernels start low, which gives
    # fewer near-copies. A costly column is worth computing only for a likely support vector.
    const double FIRST_CHEAP_THRESHOLD "0.125", LEAST_THRESHOLD "0.03"
    # If violators above the threshold fill this share of the buckets, an even spread of them is taken, and
    # only one in so many comes from the worst.
    const double PLENTIFUL_SHARE "0.8"
    const Index WORST_ONE_IN "16"

    # --- Pair steps. A working set's violation falls to these shares: more is wasted, since the variables
    # outside will move its optimum, unless there are none, and only float32 sets a limit. Cached
    # columns make another round dearer.
    const double REDUCTION "0.25", CACHED_REDUCTION "0.15", WHOLE_REDUCTION "0.02"
    const Index STEPS_PER_VARIABLE "4"  # after which a new working set gains more than further steps
    # Steps for each variable that moved. Above these, the free variables are coupled, and then strongly.
    const double COUPLED "1.2", STRONGLY_COUPLED "2.0"
    # Coupled variables are soon pushed further the same way, so it pays to overshoot.
    const double RELAXATION "1.3"
    # A row on demand costs two or three times its share of the block, so below this share of moving
    # variables the rows wait until a step needs them.
    const double ON_DEMAND_SHARE "0.4"

    # --- Neighbourhoods, for strongly coupled variables. Their size is this factor times the root of the active
    # variables, and at least the second. They pay once the free variables are so many times that.
    const double NEAR_SIZE_FACTOR "8.0", LEAST_NEAR "128.0", FREE_PER_NEAR "1.3"
    # A variable at a bound joins from this share of the violation short of moving. One in so many members is a
    # violator from anywhere, since a neighbourhood alone could not change its sum.
    const double NEAR_MARGIN "0.1"
    const Index FAR_ONE_IN "24"
    # Steps are cheap there beside the update that follows them, so they go further.
    const double NEAR_REDUCTION "0.1"
    const Index NEAR_STEPS_PER_VARIABLE "8"
    # Few of a neighbourhood's steps change a bound even while the rounds gain well, so they count as this much
    # less slow.
    const double NEAR_PATIENCE "3.0"

    # --- The active-set method. Pair steps are slow from this many for each variable that left or reached a
    # bound, and their time for one halving of the violation is projected over at most this many more.
    const double SLOW_STEPS "32.0", MOST_HALVINGS "20.0"
    # Its nominal nanoseconds: for each entry of the factor, for each entry and variable, and at the least.
    const double ENTRY_COST "10.0", FACTORING_COST "0.01", LEAST_ACTIVE_SET_COST "20e3"
    # And for each entry when one variable joins or leaves, and for its kernel values over their float32 cost.
    const double UPDATE_COST "0.2", ACTIVE_SET_VALUE_COST "1.2"
    # Its budget is all the work so far, so that a fruitless attempt at most doubles the total, or this many
    # factorisations.
    const double LEAST_FACTORISATIONS "8.0"
    const Index IDLE_ROUNDS_PER_ATTEMPT "8"  # it is the only remedy for rounds that gain nothing
    # Variables join in batches of this many, plus one for so many that are free. That spreads the cost of
    # updating the gradient, and more at once would only leave again.
    const Index LEAST_JOINING "4", FREE_PER_JOINING "32"
    const Index MAX_POLISHING_ROUNDS "6"  # a small problem that is not exact by then is at its floor

    # --- Shrinking. Variables nearer the bias than this share of the violation would often be needed again.
    const double IDLE_MARGIN "0.6"
    # The subsample start, in shares of the targets' scale: its own goal, the distance from its boundary at
    # which rows are shrunk, and the violation at which they return, since they may yet upset the solution.
    const double SUBSAMPLE_GOAL "0.5", SUBSAMPLE_MARGIN "0.15", SUBSAMPLE_END "0.3"
    const Index SUBSAMPLE_ROUNDS "12"  # a subsample that needs more is too hard to be a guide

    # --- Precision. The error, over the targets' scale, that one large update in float32 may add. Chasing
    # one unshrinking's errors can cause the next's, so each gets this share of the last's allowance.
    const double FLOAT32_ALLOWANCE "0.02", ALLOWANCE_DECAY "0.03"
    # Likewise over ‖β‖, for the first gradient of a problem without targets.
    const double UNSCALED_ALLOWANCE "1e-4"
    # An error below this share of the violation, or of the goal, does no harm.
    const double HARMLESS_ERROR "0.1"
    # Shares of the tolerance, so that one verification usually suffices: for the fit, then over that for
    # pair steps, and for the active-set method and its updates.
    const double AIM "0.9", PAIR_AIM "0.8", ACTIVE_SET_AIM "0.5"
    # The support vectors are verified too, for the objectives' sake, if that adds this share of the work.
    const double OBJECTIVE_WORK_SHARE "0.05"
    # Once the tolerance is below this share of `tol`, float32's errors in any row could distort its scale.
    const double DISTORTED_SHARE "0.01"
    # An error that is larger than estimated widens the estimate to this many times itself.
    const double WIDENING "4.0"

    # --- Stalls. Progress is a violation below these shares of the least so far, after a round and after a
    # verification, or a gain above this share of the objective, which is some dozens of roundings.
    const double ROUND_PROGRESS "0.9", VERIFIED_PROGRESS "0.7", LEAST_GAIN "1e-14"
    # In a row without progress: rounds, verifications near the floor, and verifications in float32.
    const Index MAX_IDLE_ROUNDS "30", MAX_IDLE_VERIFICATIONS "6", MAX_IDLE_IN_FLOAT32 "3"
    # From this many rounds, which few fits reach, this share of the steps' gains must show in the objective.
    const Index FIRST_GAIN_CHECK "256"
    const double REAL_GAIN_SHARE "0.1"
    # And from this many, a level violation may be due to float32. Before, variables are still on their way.
    const Index FIRST_NOISE_CHECK "64"
    # A fit that has come as far as those errors falls well below this share when its rounds double.
    const double NOISY_PROGRESS "0.2"
    # Within these multiples of float64's floor, a solution counts as exact, and a stall as due to rounding.
    const double EXACT_FLOORS "16.0", NEAR_FLOORS "100.0"

    # --- Watching. Nominal nanoseconds between two calls of the observer, and for each variable between two
    # updates of the primal objective. Both are some twenty times the cost.
    const double WORK_PER_CALL "40e3", WORK_PER_PRIMAL "300.0"


cdef inline double active_set_work(double n_free) noexcept nogil:
    """Nominal nanoseconds to factor the free variables' block and take some dozens of steps."""
    return n_free * n_free * (FACTORING_COST * n_free + ENTRY_COST) + LEAST_ACTIVE_SET_COST


@cython.final
cdef class Policy:
    cdef Traits matrix
    cdef Index max_active_set
    cdef bint uses_active_set  # for the next working set
    cdef bint is_near  # whether the present one is a neighbourhood
    cdef double work  # nominal nanoseconds of the rounds so far
    cdef double threshold, size_factor
    # Of the last round:
    cdef double moved_share, steps_per_moved, pair_rate
    cdef Index n_moved_free
    # The work and the changes of bounds in slow rounds, and the violation from which they count.
    cdef double slow_work, slow_changes, slow_from
    cdef double patience  # doubles each time that the active-set method fails to pay

    cdef void reset(self, Traits matrix) noexcept nogil
    cdef Index n_new(self, const Scan* scan) noexcept nogil
    cdef Index n_buckets(self, const Scan* scan) noexcept nogil
    cdef Index n_kept(self, const Scan* scan) noexcept nogil
    cdef Index n_near(self, const Scan* scan) noexcept nogil
    cdef Index max_steps(self, Index size) noexcept nogil
    cdef double reduction(self, bint has_all_variables) noexcept nogil
    cdef double relaxation(self) noexcept nogil
    cdef Index _limit(self) noexcept nogil
    cdef void after_active_set(self, WorkingSet working_set, double work) noexcept nogil
    cdef void after_pair_steps(
        self, WorkingSet working_set, const Scan* scan, double violation, double goal
    ) noexcept nogil
