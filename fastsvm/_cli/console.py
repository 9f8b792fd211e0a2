"""How every command talks to its user: results on standard output, the rest on standard error."""

import io
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def tell(message: str) -> None:
    """Progress, scores and warnings."""
    print(message, file=sys.stderr, flush=True)


def print_facts(facts: Iterable[tuple[str, Any]]) -> None:
    """Names and values in two columns."""
    for name, value in facts:
        print(f"{name:<20}{value}")


def run(program: str, command: Callable[[], None]) -> int:
    """Run a command and give its exit status. A user's mistake becomes one line."""

    def one_line(kind: str, message: object) -> None:
        tell(f"{program}: {kind}: {' '.join(str(message).splitlines())}")

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: one_line("warning", message)
            command()
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would otherwise complain when it flushes the stream again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        one_line("error", "interrupted")
        return _INTERRUPTED
    except OSError as error:
        one_line("error", f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError as error:
        one_line("error", f"out of memory. {error}")
    except (ValueError, ImportError) as error:
        one_line("error", error)
    else:
        return 0
    return 1
