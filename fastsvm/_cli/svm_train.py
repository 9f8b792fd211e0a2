"""The arguments of `fastsvm-train`, which are those of LIBSVM's `svm-train`."""

import math
import os
from collections.abc import Sequence

from .libsvm_flags import (
    NOT_NEGATIVE,
    POSITIVE,
    SWITCH,
    Flag,
    quick_imports,
    read_flags,
    run_like_libsvm,
)

USAGE = """\
Usage: fastsvm-train [options] data [model]

Trains on a LIBSVM data file and writes a LIBSVM model, by default <data's name>.model.

  -s type     0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
  -t kernel   0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid, 4 precomputed
  -d degree   of the polynomial kernel (3)
  -g gamma    of the polynomial, RBF and sigmoid kernels (1 / the largest index)
  -r coef0    of the polynomial and sigmoid kernels (0)
  -c C        the penalty of C-SVC and regression (1)
  -n nu       of nu-SVC, one-class and nu-SVR (0.5)
  -p epsilon  the tube's half-width in epsilon-SVR (0.1)
  -m size     megabytes of kernel cache (sized from free memory)
  -e tol      the largest KKT violation that counts as converged (0.001)
  -h 0|1      shrinking (1)
  -b 0|1      calibrate probabilities (0)
  -wLABEL x   in C-SVC, multiply this class's C by x; repeatable
  -v n        cross-validate on n folds, and write no model
  -q          quiet
"""

_CHOICE = (lambda v: v in (0, 1, 2, 3, 4), "0, 1, 2, 3 or 4")
_FLAGS: dict[str, Flag] = {
    "-s": ("svm_type", 0, *_CHOICE),
    "-t": ("kernel", 2, *_CHOICE),
    "-d": ("degree", 3, lambda v: v.is_integer() and 0 <= v < 2**31, "a whole number from 0"),
    "-g": ("gamma", 0, *NOT_NEGATIVE),
    "-r": ("coef0", 0, math.isfinite, "a number"),
    "-c": ("C", 1, *POSITIVE),
    "-n": ("nu", 0.5, lambda v: 0 < v <= 1, "a number above 0 and up to 1"),
    "-p": ("epsilon", 0.1, *NOT_NEGATIVE),
    "-m": ("cache_size", None, *POSITIVE),
    "-e": ("tol", 1e-3, *POSITIVE),
    "-h": ("shrinking", 1, *SWITCH),
    "-b": ("probability", 0, *SWITCH),
    "-v": ("n_folds", None, lambda v: v.is_integer() and v >= 2, "a whole number from 2"),
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_like_libsvm("fastsvm-train", USAGE, argv, _train)


def _train(arguments: list[str]) -> None:
    options, files = read_flags(arguments, _FLAGS, weighs=True)
    if len(files) not in (1, 2):
        raise ValueError("expected the options, then a data file and perhaps a model file.")
    options.data, options.model = [*files, f"{os.path.basename(files[0])}.model"][:2]
    with quick_imports():
        from .libsvm_training import train

    train(options)
