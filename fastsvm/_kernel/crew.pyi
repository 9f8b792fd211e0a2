from collections.abc import Callable

class Crew:
    n_threads: int
    heartbeat: Callable[[], object] | None
    def __init__(
        self, n_threads: int = 1, heartbeat: Callable[[], object] | None = None
    ) -> None: ...
    def __enter__(self) -> Crew: ...
    def __exit__(self, *_: object) -> None: ...
