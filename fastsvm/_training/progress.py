"""The progress bar."""

from __future__ import annotations

from tqdm.auto import tqdm

from .._forks import delaying_forks


class Bar(tqdm):
    """Goes from 0 to 1. Drawing takes the locks of tqdm and of the stream, so forks wait for it."""

    monitor_interval = 0  # tqdm's own thread would take those locks too, and outlive the fit

    def __new__(cls) -> Bar:
        with delaying_forks:
            return super().__new__(cls)

    def __init__(self) -> None:
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        with delaying_forks:
            super().__init__(total=1.0, desc="fastsvm", bar_format=layout, miniters=0)

    @classmethod
    def get_lock(cls) -> object:
        """The lock of the user's own bars, with which this one shares the screen."""
        cls._lock = tqdm.get_lock()
        return cls._lock

    def update(self, n: float = 1) -> None:
        with delaying_forks:
            super().update(n)

    def close(self) -> None:
        with delaying_forks:
            super().close()
