"""The record of a fit on a cluster."""

from dataclasses import dataclass


@dataclass
class Traffic:
    """What a fit asked of the cluster.

    Attributes
    ----------
    rounds : int
        Working sets solved.
    bytes_sent, bytes_received : int
        Of arrays, summed over the workers.
    worker_seconds : float
        The sum, over all calls, of the slowest shard's time. The rest of a fit's time is serial.
    workers_lost : int
    shard_rows : tuple of int
    """

    rounds: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    worker_seconds: float = 0.0
    workers_lost: int = 0
    shard_rows: tuple[int, ...] = ()
