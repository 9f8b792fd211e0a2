"""Command lines in LIBSVM's style."""

import gc
import math
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from . import console

# Each flag's name, default, test and the test in words.
Flag = tuple[str, float | None, Callable[[float], bool], str]
SWITCH = (lambda v: v in (0, 1), "0 or 1")
POSITIVE = (lambda v: 0 < v < math.inf, "a positive number")
NOT_NEGATIVE = (lambda v: 0 <= v < math.inf, "a number that is not negative")


def run_like_libsvm(
    program: str, usage: str, argv: Sequence[str] | None, command: Callable[[list[str]], None]
) -> int:
    """Without arguments, LIBSVM's commands print their usage and fail."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if arguments in ([], ["-h"]) or "--help" in arguments:
        print(usage, end="")
        return 0 if arguments else 1
    return console.run(program, lambda: command(arguments))


@contextmanager
def quick_imports() -> Iterator[None]:
    """Trims the loading of NumPy and SciPy, which takes longer than most predictions."""
    if "numpy" in sys.modules:  # the process belongs to someone else
        yield
        return
    # Fits keep BLAS on one thread anyway, and its idle threads spin when they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def read_flags(
    arguments: list[str], flags: dict[str, Flag], weighs: bool = False
) -> tuple[Namespace, list[str]]:
    """The options, and the file names after them. argparse cannot read `-w-1 5`."""
    options = Namespace(quiet=False, weights={}, **{each[0]: each[1] for each in flags.values()})
    rest = list(arguments)
    while rest and rest[0].startswith("-"):
        flag = rest.pop(0)
        if flag == "-q":
            options.quiet = True
            continue
        is_weight = weighs and flag.startswith("-w")
        if not (is_weight or flag in flags):
            raise ValueError(f"unknown option {flag}. See --help.")
        text = rest.pop(0) if rest else ""
        if is_weight:
            label = int(
                _number("-w", flag[2:], float.is_integer, "a label joined to it, as in -w1")
            )
            weight = _number(flag, text, *NOT_NEGATIVE)
            options.weights[label] = options.weights.get(label, 1.0) * weight
        else:
            setattr(options, flags[flag][0], _number(flag, text, *flags[flag][2:]))
    return options, rest


def _number(flag: str, text: str, test: Callable[[float], bool], expected: str) -> float:
    try:
        if test(value := float(text)):
            return value
    except ValueError:
        pass
    raise ValueError(f"{flag} needs {expected}, not {text!r}.")
