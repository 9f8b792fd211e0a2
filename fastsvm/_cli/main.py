"""The arguments of the `fastsvm` command. Each subcommand is the module of its name."""

import importlib
from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from .._kernel.kernel import BUILT_IN_KERNELS
from . import console

TYPES = {
    "svc": "SVC",
    "nu-svc": "NuSVC",
    "linear-svc": "LinearSVC",
    "svr": "SVR",
    "nu-svr": "NuSVR",
    "linear-svr": "LinearSVR",
    "one-class": "OneClassSVM",
}


class _StoreOnce(Action):
    """argparse would keep the last of an option's values, and drop the others without a word."""

    def __call__(
        self, parser: ArgumentParser, options: Namespace, value: Any, flag: str | None = None
    ) -> None:
        first = vars(options).setdefault("given", {}).setdefault(self.dest, value)
        if first is not value and first != value:
            raise ArgumentError(self, f"takes one value, but was given {first!r} and {value!r}")
        setattr(options, self.dest, value)


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="fastsvm", description="Fast support vector machines.")
    parser.add_argument("--version", action="version", version=f"fastsvm {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, add_arguments, summary in (
        ("demo", None, "fit real data, and print the solution and its certificate"),
        ("train", _add_train, "fit a model to a table or a LIBSVM data file"),
        ("predict", _add_predict, "write a model's predictions as CSV"),
        ("show", _add_model, "describe a model"),
    ):
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if add_arguments:
            add_arguments(command)
    options = parser.parse_args(argv)
    return console.run(
        "fastsvm", lambda: importlib.import_module(f".{options.command}", __package__).run(options)
    )


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .fsvm file")


def _add_data(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a CSV, TSV, Parquet or LIBSVM data file")
    add(
        "--decimal",
        choices=("point", "comma"),
        help="the decimal mark; allows thousands separators",
    )
    add("--encoding", type=_encoding, default="utf-8", help="of text, and of binary labels (UTF-8)")
    add("--jobs", dest="n_jobs", type=int, metavar="N", help="threads (all usable cores)")
    add("--quiet", "-q", action="store_true", help="no progress or scores")


def _add_train(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="OUT.fsvm", help="where to save the model")
    add("--target", metavar="COLUMN", help="the column to predict, for tables")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="leave out; repeatable")
    add("--type", choices=TYPES, help="the model (svc for labels, svr for measurements)")
    add("--tune", action="store_true", help="choose C, gamma and epsilon by cross-validation")
    add("--folds", dest="cv", type=int, metavar="N", help="for --tune (5)")
    add("--no-standardise", "--no-standardize", action="store_true", help="keep a table's units")
    add("--exact-labels", action="store_true", help="take labels such as a, A and NA as written")
    _add_data(parser)
    add = parser.add_argument_group("parameters of the model").add_argument
    add("--kernel", choices=BUILT_IN_KERNELS, help="(rbf)")
    add("-C", type=float, help="the penalty on errors (1; in regression, the target's deviation)")
    add("--gamma", type=_gamma, help="a number, scale or auto (scale)")
    add("--degree", type=int, help="(3)")
    add("--coef0", type=float, help="(0)")
    add("--nu", type=float, help="(0.5)")
    add("--epsilon", type=float, help="(a tenth of the target's deviation)")
    add("--tol", type=float, help="the largest KKT violation that counts as converged")
    add("--class-weight", choices=("balanced",), help="weigh classes against their frequency")
    add("--probability", action="store_true", default=None, help="calibrate probabilities")
    add("--max-time", type=float, metavar="SECONDS", help="stop with the model so far")


def _add_predict(parser: ArgumentParser) -> None:
    _add_model(parser)
    _add_data(parser)
    add = parser.add_argument
    add("--probability", action="store_true", help="add each class's probability")
    add("--verbatim", action="store_true", help="do not shield labels like =1+1 from spreadsheets")


def _gamma(text: str) -> str | float:
    try:
        return text if text in ("scale", "auto") else float(text)
    except ValueError:
        raise ArgumentTypeError(f"expected a number, scale or auto, not {text!r}") from None


def _encoding(name: str) -> str:
    try:
        "text".encode(name)
    except LookupError:
        raise ArgumentTypeError(f"unknown encoding {name!r}") from None
    return name
