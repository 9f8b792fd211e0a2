"""β on disk, for a fit to resume from after its client has died."""

import hashlib
import os
import time
import zipfile

import numpy as np

from .._arrays import Array
from .._files.atomic import replacing
from .._kernel.kernel import Kernel
from .._qp.problem import Problem

_MARK = "fastsvm_checkpoint"
# Writing takes at most this share of the fit's time, and happens at most this often.
_TIME_SHARE, _LEAST_SECONDS = 0.02, 0.5


class Checkpoint:
    """The latest β of each problem of a fit.

    A β is only ever a start, so one from other rows can cost time but not change the answer.
    """

    def __init__(self, path: str | os.PathLike[str], kernel: Kernel) -> None:
        self._path, self._kernel, self._due = path, kernel, 0.0
        self._saved: dict[str, Array] = {}
        if os.path.exists(path) and os.path.getsize(path):
            try:
                with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
                    self._saved = dict(archive)
                del self._saved[_MARK]
            except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
                raise ValueError(
                    f"{os.fspath(path)} is not a fastsvm checkpoint, so it was left as it is. "
                    "Give another path, or delete the file."
                ) from None
        self.write()  # so that a path that cannot be written fails before any work is done

    def key(self, problem: Problem) -> str:
        """A name that the same problem has in every run."""
        digest = hashlib.sha256(
            repr((self._kernel.name, f"{self._kernel.gamma:.6g}", problem.epsilon)).encode()
        )
        for vector in (problem.ids, problem.target, problem.low, problem.high):
            digest.update(vector.tobytes())
        return digest.hexdigest()[:32]

    def recall(self, key: str, n: int) -> Array | None:
        """The last β saved under this name."""
        if key not in self._saved:
            return None
        beta, (places, values) = np.zeros(n), self._saved[key]
        beta[places.astype(np.intp)] = values
        return beta

    def note(self, key: str, beta: Array, final: bool = False) -> None:
        """Save β if that is due. A final one is kept for the next write in any case."""
        due = time.monotonic() >= self._due
        if due or final:
            places = np.flatnonzero(beta)
            self._saved[key] = np.array([places, beta[places]])
        if due:
            self.write()

    def write(self) -> None:
        """Replace the file whole."""
        started = time.monotonic()
        with replacing(self._path) as file:
            np.savez(file, **self._saved, **{_MARK: np.array(1)})  # type: ignore[arg-type]
        self._due = time.monotonic() + max(
            (time.monotonic() - started) / _TIME_SHARE, _LEAST_SECONDS
        )
