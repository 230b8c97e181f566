"""Runs bench/selections as real processes, and measures their memory from outside."""

from __future__ import annotations

import select
import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness import BUILD_DIR, GIB, Result

DATASET_BYTES = 2 * GIB


class Process:
    """Lives until `stack` closes its input."""

    def __init__(self, stack: ExitStack, *arguments: object) -> None:
        command = [str(BUILD_DIR / "bench/selections"), *map(str, arguments)]
        pipe = subprocess.PIPE
        process = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe))
        assert process.stdin is not None and process.stdout is not None
        self.input, self.output = process.stdin, process.stdout
        self.folder = Path(f"/proc/{process.pid}")
        self.peak_private = 0

    def field(self, file: str, name: str) -> int:
        lines = (self.folder / file).read_text().splitlines()
        return sum(int(line.split()[1]) << 10 for line in lines if line.startswith(f"{name}:"))

    def sample_private(self) -> int:
        private = self.field("status", "RssAnon")
        self.peak_private = max(self.peak_private, private)
        return private

    def memory(self) -> int:
        """PSS and page tables, and whatever more private memory was seen earlier."""
        private = self.sample_private()
        now = self.field("smaps_rollup", "Pss") + self.field("status", "VmPTE")
        return now + self.peak_private - private

    def result(self) -> int:
        line = self.output.readline()
        if not line:
            raise RuntimeError("bench/selections failed")
        return int(line)

    def resume(self) -> None:
        self.input.write(b"\n")
        self.input.flush()


def watch(workers: list[Process]) -> None:
    while workers:
        for worker in workers:
            worker.sample_private()
        done, _, _ = select.select([worker.output for worker in workers], [], [], 0.02)
        workers = [worker for worker in workers if worker.output not in done]


def measure(
    work: str,
    count: int,
    row_size: int,
    folds: bool,
    floor: float | None = None,
    goal: float | None = None,
) -> Result:
    """The memory of a dataset's maker and `count` workers, once all have read their rows."""
    rows = DATASET_BYTES // row_size
    expected = rows - len(range(0, rows, 10)) if folds else rows
    with ExitStack() as stack:
        maker = Process(stack, "hold", rows, row_size)
        size = maker.result()
        workers = [Process(stack, "work", member, int(folds)) for member in range(count)]
        watch(workers)
        if any(worker.result() != expected for worker in workers):
            raise RuntimeError("a worker did not read its whole bag")
        total = sum(process.memory() for process in [maker, *workers])
    if total < size:
        raise RuntimeError("the processes do not account for the whole dataset")
    figures = f"{total >> 20} against {size >> 20} MiB"
    return Result(work, "the dataset's size", total / size, figures, floor, goal, True)
