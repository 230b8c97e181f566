"""Random rows from a column of 2 GiB, 4,096 to a batch, into a reused buffer, on one thread.

Every round draws new rows, so none is in a cache. The peers have all their pages mapped before the
clock starts, and `np.take` runs with `mode="clip"`, which spares it a second copy and the check of
the row numbers that shmds makes. numpy gives its private copy huge pages where the kernel allows.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
import torch
from harness import GIB, Result, best_of

from cases._reads import Array, Round, in_c, noise

BATCH = 4096
ROUNDS = 15
# By row size: the batches in a round, the floor and goal on shared memory, the goal on a copy.
SIZES = {32: (32, 1.5, 3.0, 2.0), 256: (16, 1.7, 4.0, 2.5), 4096: (2, 1.0, 1.4, 1.3)}

Contender = Callable[[Array, int, int], AbstractContextManager[Round]]
"""Takes the bytes, the row size and the batches in a round. A round takes (batches, BATCH) rows."""


def c_contender(data: Array, size: int, batches: int) -> AbstractContextManager[Round]:
    return in_c("gather", data, (len(data) // size, size), batches * BATCH, BATCH * size)


def buffer_for(table: Array) -> Array:
    """A batch that starts as far into a page as the table does. Some CPUs' memcpy is several times
    slower to an address just past its source's in the page, which would flatter shmds."""
    size = BATCH * table[0].nbytes
    room = np.ones(size + 4096, np.uint8)
    skip = (table.ctypes.data - room.ctypes.data) % 4096
    return room[skip : skip + size].view(table.dtype).reshape(BATCH, -1)


def time_all(ours: Round, table: Array, copy: Array, batches: int) -> list[float]:
    """Nanoseconds a row: ours, np.take, torch.index_select, and np.take on the copy."""
    rng = np.random.default_rng(1)
    out, copy_out = buffer_for(table), buffer_for(copy)
    tensor, tensor_out = torch.from_numpy(table), torch.from_numpy(out)

    def peer(take: Callable[[Array], object], rows: Array) -> tuple[float, Array]:
        start = time.perf_counter()
        results = [take(batch) for batch in rows]
        return time.perf_counter() - start, np.asarray(results[-1])

    def figure(one_round: Round) -> float:
        rows = rng.integers(len(table), size=(batches, BATCH))
        elapsed, result = one_round(rows)
        assert result.tobytes() == table[rows[-1]].tobytes()
        return elapsed / (batches * BATCH) * 1e9

    takes: tuple[Callable[[Array], object], ...] = (
        lambda rows: np.take(table, rows, axis=0, out=out, mode="clip"),
        lambda rows: torch.index_select(tensor, 0, torch.from_numpy(rows), out=tensor_out),
        lambda rows: np.take(copy, rows, axis=0, out=copy_out, mode="clip"),
    )
    rounds: list[Round] = [ours, *(partial(peer, take) for take in takes)]
    return best_of(ROUNDS, *(partial(figure, one_round) for one_round in rounds))


def compare(contender: Contender, suffix: str = "") -> Iterator[Result]:
    torch.set_num_threads(1)
    with noise(2 * GIB) as data:
        copy = np.array(data)
        for size, (batches, floor, goal, copy_goal) in SIZES.items():
            tables = [np.asarray(a).view(np.float32).reshape(-1, size // 4) for a in (data, copy)]
            with contender(data, size, batches) as one_round:
                ours, take, select, private = time_all(one_round, tables[0], tables[1], batches)
            work = f"Gather random rows of {size} B from 2 GiB{suffix}"
            best = "`np.take`" if take <= select else "`torch.index_select`"
            for peer, theirs, targets in (
                (f"{best} on shared memory", min(take, select), (floor, goal)),
                ("`np.take` on a private copy", private, (1.0, copy_goal)),
            ):
                figures = f"{ours:.1f} against {theirs:.1f} ns a row"
                yield Result(work, peer, theirs / ours, figures, *targets)


def run() -> Iterator[Result]:
    return compare(c_contender)
