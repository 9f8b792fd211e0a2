from .._native.loops cimport Index
from .._native.pool cimport ThreadPool


cdef struct Point:  # one problem with one group, and a β with its residuals
    Index n
    const double* target
    const double* low
    const double* high
    const double* diagonal  # may be null
    double epsilon
    double* beta
    double* residual


cdef struct Measures:
    double violation, bias
    double linear, quadratic  # tᵀβ − ε‖β‖₁ and βᵀ(K + D)β
    double soft  # βᵀDβ
    double gap


# A bias that is given counts in the violation. For NaN, the best one is found. `pool` may be None.
cdef int measure_point(const Point* point, double bias, ThreadPool pool, Measures* out) except -1 nogil
# The β that maximises slope · β − ε|β| − ½ curvature · β² within its bounds. The curvature may be zero.
cdef double best_beta(double slope, double low, double high, double epsilon, double curvature) noexcept nogil
