"""The arguments of `fastsvm-predict`, which are those of LIBSVM's `svm-predict`."""

from collections.abc import Sequence

from .libsvm_flags import SWITCH, quick_imports, read_flags, run_like_libsvm

USAGE = """\
Usage: fastsvm-predict [options] data model output

Writes a LIBSVM model's prediction for each row of a LIBSVM data file.

  -b 0|1  also write probabilities (0)
  -q      quiet
"""


def main(argv: Sequence[str] | None = None) -> int:
    return run_like_libsvm("fastsvm-predict", USAGE, argv, _predict)


def _predict(arguments: list[str]) -> None:
    options, files = read_flags(arguments, {"-b": ("probability", 0, *SWITCH)})
    if len(files) != 3:
        raise ValueError("expected the options, then a data file, a model file and an output file.")
    options.data, options.model, options.output = files
    with quick_imports():
        from .libsvm_prediction import predict

    predict(options)
