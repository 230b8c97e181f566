"""A job of ten times the usual size, against ten times the cost of the usual one.

The job loads a file, takes a stratified fold and bag, and reads one epoch of all columns. It grows
in rows (of 64 float32, in an npz), in members of an npz, and in fields of an npy header. Time is
the least CPU time of three runs, and memory the peak of private memory in that run. A ratio of 1
is linear growth. The floor leaves room for caches, which hold only the smaller job.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from harness import Result, tool

FLOOR = 2


def write_rows(path: Path, count: int) -> None:
    with path.open("wb") as file:
        np.savez(file, X=np.ones((count, 64), np.float32), y=np.arange(count) % 10)


def write_members(path: Path, count: int) -> None:
    column = np.arange(1000, dtype=np.int32) % 10
    with path.open("wb") as file:
        np.savez(file, *[column] * count, y=column)


def write_fields(path: Path, count: int) -> None:
    fields = [(f"f{index}", "<i4") for index in range(count)]
    with path.open("wb") as file:
        np.lib.format.write_array(file, np.zeros(1000, [*fields, ("y", "<i4")]), version=(2, 0))


def measure(write: Callable[[Path, int], None], count: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data"
        write(path, count)
        return min([float(word) for word in tool("bench/scaling", path).split()] for _ in range(3))


def run() -> Iterator[Result]:
    for what, write, usual in [
        ("rows", write_rows, 500_000),
        ("members", write_members, 1000),
        ("fields", write_fields, 1000),
    ]:
        small, large = measure(write, usual), measure(write, 10 * usual)
        for index, (cost, unit, scale) in enumerate([("time", "ms", 1e3), ("memory", "MB", 1e-6)]):
            yield Result(
                f"{cost} for {10 * usual:,} {what}",
                f"10 times that for {usual:,}",
                large[index] / (10 * small[index]),
                f"{large[index] * scale:.1f} against {small[index] * scale:.1f} {unit}",
                FLOOR,
                lower_is_better=True,
            )
