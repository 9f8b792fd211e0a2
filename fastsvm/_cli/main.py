"""The arguments of the `fastsvm` command. Each subcommand is the module of its name."""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Sequence

from .. import __version__
from . import console


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="fastsvm", description="Fast support vector machines.")
    parser.add_argument("--version", action="version", version=f"fastsvm {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="fit real data, and print the solution and its certificate")
    options = parser.parse_args(argv)
    return console.run(
        "fastsvm", lambda: importlib.import_module(f".{options.command}", __package__).run(options)
    )
