"""Runs code in a new interpreter, where a hang or an abort fails one test and no more."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def run_python(*blocks, **variables):
    """The words that the blocks of code print, with these variables added to the environment."""
    prelude = f"import sys; sys.path.append({str(Path(__file__).parent)!r})"
    command = [sys.executable, "-c", "\n".join(map(textwrap.dedent, (prelude, *blocks)))]
    finished = subprocess.run(
        command,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.split()
