"""Takes X, y and the weights from one evaluation, and refuses rows that may not correspond.

Rows are paired by position, which is sound in three cases:

- The inputs are computed together from common tasks, with every shuffle among those.
- Each input has the same order in every evaluation.
- The inputs are partitioned by their index, and the indexes are equal and unique.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from distributed import get_client

from .._arrays import Array
from .blocks import Summary, checksum, hashed_index, is_frame, joined, row_blocks, summarise
from .lineage import Lineage

Blocks = dict[str, list[Delayed]]  # of each lazy input, by the argument's name
Predict = Callable[[Delayed], Delayed]  # makes a new task for a block's predictions

_ATTEMPTS = 3  # at an evaluation during which no worker leaves
# A function that orders rows at random does so in every block, so a few blocks reveal it.
_REPEATED_BLOCKS = 3
_ADVICE = (
    "Put X, y and any weights in one Dask frame or array, call persist() on that whole, and select "
    "them all from the result."
)


@dataclass
class Evaluation:
    """y and the weights in the client's memory, and X's blocks if X is lazy."""

    y: Any
    sample_weight: Any
    tasks: list[Delayed]  # which compute the blocks again
    summaries: list[Summary]
    held: list[Delayed]  # the blocks themselves, persisted, unless they were only predicted
    predictions: list[Array]


def evaluate(
    X: Any, y: Any = None, sample_weight: Any = None, predict: Predict | None = None
) -> Evaluation:
    """Persist or predict X's blocks, and gather y and the weights in the order of those rows."""
    given = {"X": X, "y": y, "sample_weight": sample_weight}
    if _is_scalar(sample_weight):
        given["sample_weight"] = dask.compute(sample_weight)[0]
    inputs = {name: each for name, each in given.items() if not _is_scalar(each)}
    blocks, lineages, shuffled = _plan(inputs)
    if shuffled and not all(map(_is_partitioned_by_index, inputs.values())):
        raise _shuffled_apart(shuffled)
    needs_repeat = len(inputs) > 1 and not shuffled and not _share_source(inputs, lineages)
    earlier = _sample_checksums(blocks) if needs_repeat else {}

    held, summaries, gathered = _compute(blocks, predict)

    for (name, number), value in earlier.items():
        if summaries[name][number].checksum != value:
            raise ValueError(
                f"{name} gives other rows each time it is computed, so they cannot be paired with "
                f"the other inputs' rows. {_ADVICE}"
            )
    indexes = {name: hashed_index(each) for name, each in inputs.items()}
    for name, found in summaries.items():
        if all(each.index is not None for each in found):
            indexes[name] = np.concatenate([np.asarray(each.index) for each in found])
    _check_indexes({name: each for name, each in indexes.items() if each is not None}, shuffled)
    predictions = gathered.pop("X", [])
    given |= {name: joined(pieces) for name, pieces in gathered.items()}
    tasks, of_X = blocks.get("X", []), summaries.get("X", [])
    return Evaluation(given["y"], given["sample_weight"], tasks, of_X, held, predictions)


def blocks_in_fixed_order(X: Any) -> list[Delayed]:
    """X's blocks, for a lazy answer that the caller will match with X's rows by position."""
    blocks = row_blocks({"X": X})["X"]
    if Lineage.of(blocks).shuffles():
        raise ValueError(
            "X comes from a shuffle, sort or merge, whose order of rows is not fixed, so the "
            "answers could not be matched with its rows. Call persist() on the whole frame and "
            "select X from the result, or predict within the frame's map_partitions."
        )
    return blocks


def _is_scalar(value: Any) -> bool:
    """Whether this has no rows to pair. Of what a Delayed holds, nothing is known."""
    if isinstance(value, Delayed):
        return False
    return value is None or np.isscalar(value) or getattr(value, "ndim", None) == 0


def _plan(inputs: Mapping[str, Any]) -> tuple[Blocks, dict[str, Lineage], list[str]]:
    """The lazy inputs' blocks and lineages, and the inputs with a shuffle that another lacks."""
    lazy = {name: each for name, each in inputs.items() if dask.is_dask_collection(each)}
    # Even within one expression, Dask's optimiser may give two selections a shuffle each.
    for optimise in (True, False):
        blocks = row_blocks(lazy, optimise)
        lineages = {name: Lineage.of(each) for name, each in blocks.items()}
        shuffles = {name: each.shuffles() for name, each in lineages.items()}
        if len({shuffles.get(name, frozenset()) for name in inputs}) == 1:
            break
    else:
        return blocks, lineages, [name for name, found in shuffles.items() if found]
    # Persisted rows keep their order, so an input without a shuffle may have been taken from them.
    # Two that were persisted from different shuffles have an order each.
    persisted = {
        name: found
        for name, each in lineages.items()
        if len(lazy) > 1 and (found := each.persisted_shuffles())
    }
    return blocks, lineages, list(persisted) if len(set(persisted.values())) > 1 else []


def _shuffled_apart(names: list[str]) -> ValueError:
    return ValueError(
        f"The rows of {' and '.join(names)} may be in another order than the other inputs' rows: "
        f"they come from a shuffle, sort or merge that not all the inputs share. {_ADVICE}"
    )


def _is_partitioned_by_index(value: Any) -> bool:
    """Unknown divisions may mean that a merge has numbered the rows anew, in whatever order."""
    return value.known_divisions if is_frame(value) else isinstance(value, pd.DataFrame | pd.Series)


def _share_source(inputs: Mapping[str, Any], lineages: Mapping[str, Lineage]) -> bool:
    """Whether X has tasks in common with each other input, and no step is run once for each."""
    if len(lineages) < len(inputs):
        return False
    X = lineages["X"]
    for other in (each for name, each in lineages.items() if name != "X"):
        common = X.tasks.keys() & other.tasks.keys()
        if not common or X.steps(without=common) & other.steps(without=common):
            return False
    return True


def _sample_checksums(blocks: Blocks) -> dict[tuple[str, int], int]:
    """The checksums of a few blocks of each input, from an evaluation of their own."""
    tasks = {
        (name, number): dask.delayed(checksum)(each[number])
        for name, each in blocks.items()
        for number in {k * len(each) // _REPEATED_BLOCKS for k in range(_REPEATED_BLOCKS)}
    }
    return dict(zip(tasks, dask.compute(*tasks.values()), strict=True))


def _compute(
    blocks: Blocks, predict: Predict | None
) -> tuple[list[Delayed], dict[str, list[Summary]], dict[str, list[Any]]]:
    """X's persisted blocks, all summaries, and the other inputs' blocks and X's predictions."""
    previous = None
    for _ in range(_ATTEMPTS):
        workers = _workers()
        # Every task is new, so that none is answered from an earlier attempt.
        copy, describe = dask.delayed(_unchanged, pure=False), dask.delayed(summarise, pure=False)
        described = {name: list(map(describe, each)) for name, each in blocks.items()}
        outputs = {
            name: list(map(predict if predict and name == "X" else copy, each))
            for name, each in blocks.items()
        }
        described, outputs = dask.persist(described, outputs)
        held = [] if predict else outputs.pop("X", [])
        summaries, gathered = dask.compute(described, outputs)
        # Dask repeats a lost worker's tasks, so X's block may be from one run and y's from another.
        # That does no harm if two evaluations agree.
        checksums = [summary.checksum for each in summaries.values() for summary in each]
        if len(blocks) < 2 or workers <= _workers() or checksums == previous:
            return held, summaries, gathered
        previous = checksums
    raise RuntimeError(
        f"A worker left during each of {_ATTEMPTS} evaluations of X and y, whose order of rows is "
        "not fixed. The workers may be running out of memory: use smaller blocks, or add workers."
    )


def _unchanged(block: Any) -> Any:
    return block


def _workers() -> set[str]:
    """Their addresses. Scoring needs no cluster, and then there are none."""
    try:
        return set(get_client().nthreads())
    except ValueError:
        return set()


def _check_indexes(indexes: Mapping[str, Array], shuffled: list[str]) -> None:
    """Unrelated indexes are ignored, as in scikit-learn, unless they are the only evidence."""
    for (name, index), (other_name, other) in combinations(indexes.items(), 2):
        equal = np.array_equal(index, other)
        if shuffled and not (equal and len(np.unique(index)) == len(index)):
            raise _shuffled_apart(shuffled)
        if not equal and np.array_equal(np.sort(index), np.sort(other)):
            raise ValueError(
                f"{name} and {other_name} have the same index in different orders, as when "
                f"from_pandas has sorted one of them. {_ADVICE} To pair them by position all the "
                f"same, pass {other_name} as an array."
            )
