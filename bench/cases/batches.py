"""An epoch of shuffled batches of 256 Fashion-MNIST images and labels, as float32 from 0 to 1.

shmds keeps uint8 and converts as it copies, on one thread. The peers keep float32, four times the
memory, and so convert nothing: torch's DataLoader on a TensorDataset with the best of 0, 1, 2,
4 and so on persistent workers, up to one for each CPU, and `tensor[rows]` on one thread. Each epoch
includes making its shuffle. The DataLoader's figure is the best of 10 epochs, and the others' of
100, taken in turns; either takes some seconds, to outlast a busy spell.
"""

from __future__ import annotations

import gzip
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import Result, best_of, seconds
from torch.utils.data import DataLoader, TensorDataset

from cases._reads import Array, in_c, shared

FOLDER = Path("/usr/share/datasets/fashion-mnist")
BATCH = 256
SCALE = 1 / 255

Epoch = Callable[[int], tuple[float, Array, Array, Array]]
"""Runs that epoch. Returns the seconds, and the last batch's row numbers, labels and values."""
Contender = Callable[[Array, Array], AbstractContextManager[Epoch]]
"""Takes the uint8 images and the int64 labels."""


@contextmanager
def c_contender(images: Array, labels: Array) -> Iterator[Epoch]:
    last = len(images) % BATCH
    with shared(images.nbytes + labels.nbytes) as data:
        data[:] = np.concatenate([images.ravel(), labels.view(np.uint8)])
        with in_c("batches", data, images.shape, 1, last * (16 + 4 * images[0].size)) as one_round:

            def epoch(number: int) -> tuple[float, Array, Array, Array]:
                elapsed, result = one_round(number)
                rows, classes = result[: 16 * last].view(np.int64).reshape(2, last)
                return elapsed, rows, classes, result[16 * last :]

            yield epoch


def read_idx(name: str, header: int) -> Array:
    return np.frombuffer(gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header)


def drain(batches: Iterable[object]) -> float:
    return seconds(lambda: deque(batches, maxlen=0))


def indexed(values: Array, labels: Array) -> Iterator[object]:
    for rows in torch.randperm(len(values)).split(BATCH):
        yield values[rows], labels[rows]


def loader_seconds(tensors: list[Array], workers: int) -> float:
    loader = DataLoader(
        TensorDataset(*tensors), BATCH, True, num_workers=workers, persistent_workers=workers > 0
    )
    return best_of(10, partial(drain, loader))[0]


def compare(contender: Contender, suffix: str = "") -> Iterator[Result]:
    torch.set_num_threads(1)
    images = read_idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    labels = read_idx("train-labels-idx1-ubyte.gz", 8).astype(np.int64)
    values = images * np.float32(SCALE)
    tensors = [torch.from_numpy(values), torch.from_numpy(labels)]
    numbers = itertools.count()

    with contender(images, labels) as epoch:

        def checked_epoch() -> float:
            elapsed, rows, classes, result = epoch(next(numbers))
            assert len(rows) == len(images) % BATCH and np.array_equal(classes, labels[rows])
            assert result.tobytes() == values[rows].tobytes()
            return elapsed

        ours, indexing = best_of(100, checked_epoch, lambda: drain(indexed(*tensors)))
    cpus = len(os.sched_getaffinity(0))
    counts = {0, cpus, *(1 << power for power in range(cpus.bit_length()))}
    loading, workers = min((loader_seconds(tensors, count), count) for count in counts)

    work = f"An epoch of shuffled Fashion-MNIST batches{suffix}"
    for peer, theirs, targets in (
        (f"torch's DataLoader with {workers} workers", loading, (10, 50)),
        ("`tensor[rows]` on float32", indexing, (3, None)),
    ):
        figures = f"{ours * 1e3:.1f} against {theirs * 1e3:.1f} ms"
        yield Result(work, peer, theirs / ours, figures, *targets)


def run() -> Iterator[Result]:
    return compare(c_contender)
