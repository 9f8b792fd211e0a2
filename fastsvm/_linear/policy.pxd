# The tuned constants of the linear solver's choice of method, and of its proximal steps.

cdef extern from *:
    # --- The Hessian is factored if it is no larger than the data or than 8 MB, up to 72 MB.
    const double MOST_FACTORED "3000.0", SMALL_SQUARE "1e6"
    # The linear estimators go on to the rounding floor with up to this many features, which takes a millisecond.
    const double MOST_POLISHED "100.0"

    # --- Costs, in nominal nanoseconds: a step of coordinate descent beside its row's product, a Newton step's
    # passes in those of coordinate descent, and a factorisation for each cubed feature.
    const double COORDINATE_COST "15.0", NEWTON_PASSES "0.5", FACTORING_COST "0.012"
    # A typical fit's Newton steps, and how often it adds or removes a support vector's square. The first of
    # each is for the squared losses.
    const double SOFT_STEPS "8.0", HINGE_STEPS "40.0", SOFT_UPDATES "1.5", HINGE_UPDATES "2.5"
    # Coordinate descent is not begun if Newton's method takes fewer passes than it could.
    const double LEAST_PASSES "25.0"
    # SMO's passes for each support vector, whose column the tiles compute some sixteen times as fast, twice. It
    # is a rival up to so many support vectors for each feature.
    const double SMO_PASSES "0.12", SMO_SUPPORT_PER_FEATURE "2.0"

    # --- Proximal steps. A row may matter within this many times the root mean square of the scores' last moves.
    const double REACH "3.0"
    # One step can reach the goal from within this factor, or under so large a penalty.
    const double NEAR_GOAL "6.0", LARGE_PENALTY "1e4"
    # The first penalty under a hinge, over a typical squared norm. That step is nearly a least-squares fit.
    const double FIRST_PENALTY "100.0"
    # A Newton step resolves C‖x‖² up to the first. Past the second, the proximal term is rounding.
    const double MILD_PRODUCT "1e7", LARGEST_PENALTY "1e15"
    # Shares of the tolerance, so that one verification usually suffices: for Newton's method, for coordinate
    # descent, and for the scores' error from w ≠ Σβx.
    const double AIM "0.9", DESCENT_AIM "0.7", CARRIED_AIM "0.01"
    # Progress is a violation below this share of the least so far, or a gain of this share of the objective.
    const double PROGRESS "0.7", LEAST_GAIN "1e-9"
    # Steps without it, after which the penalty stops growing, and after which rounding is the cause: for a
    # solution that is only being polished, and for any other.
    const int FEW_IDLE "2", IDLE_IN_POLISHING "3", MOST_IDLE "12"
    # Σα‖x‖² in units of the margin. Past it, the margin is under 1e-10 of the data's radius.
    const double RESOLVABLE "1e20"

    # --- The subsample start, in shares of the targets' scale: its goal, and the reach and the inverse of the
    # penalty with which the whole problem goes on.
    const double SUBSAMPLE_GOAL "0.1", GUESSED_REACH "0.4", GUESSED_PENALTY "6.0"
    # Σ|β| should be about the same for the sample and for all the rows, whose w fits a little worse.
    const double MOST_GUESS_GROWTH "8.0"


cdef inline double penalty_growth(Py_ssize_t n_steps) noexcept nogil:
    """The next proximal penalty over this one. A larger one needs fewer steps, but harder ones."""
    return 10 if n_steps <= 3 else 4 if n_steps <= 8 else 2
