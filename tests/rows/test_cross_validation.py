"""What examples/cross-validation.c claims, observed from outside."""

import fcntl
import os
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

ROWS = 100_000
DATA_BYTES = ROWS * (64 * 4 + 1)


@dataclass
class Run:
    peak: int  # one process, so its peak resident size counts the data once
    files: dict  # the size of each segment, by inode
    held: set  # the inodes of the segments that it has mapped or open
    output: str


def sizes(folder):
    found = {}
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            status = path.stat()
            found[status.st_ino] = status.st_size
    return found


def held_inodes(process, folder):
    maps = [line.split() for line in (process / "maps").read_text().splitlines()]
    mapped = {int(fields[4]) for fields in maps if str(folder) in "".join(fields[5:])}
    opened = [fd for fd in (process / "fd").iterdir() if str(folder) in os.readlink(fd)]
    return mapped | {fd.stat().st_ino for fd in opened}


def status_bytes(process, field):
    lines = (process / "status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field))


def wait_until_it_prints(example):
    deadline = time.monotonic() + 300
    while "pipe_write" not in Path(f"/proc/{example.pid}/wchan").read_text():
        assert example.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def run(build_dir, segment_dir):
    """Stops the example between its last fit and the scoring, by giving it a full pipe."""

    def run_example(at_once, folds, settings, rows=ROWS):
        command = [build_dir / "examples/cross-validation", at_once, folds, settings, rows]
        reader, writer = os.pipe()
        os.write(writer, b" " * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1))
        with (
            subprocess.Popen(list(map(str, command)), stdout=writer) as example,
            open(reader) as pipe,
        ):
            os.close(writer)
            wait_until_it_prints(example)
            process = Path(f"/proc/{example.pid}")
            seen = (
                status_bytes(process, "VmHWM"),
                sizes(segment_dir),
                held_inodes(process, segment_dir),
            )
            output = pipe.read()
        assert example.returncode == 0
        assert not list(segment_dir.iterdir())
        return Run(*seen, output)

    return run_example


def test_the_training_data_is_gone_before_the_holdout_is_scored(run):
    result = run(2, 3, 3)
    [(inode, size)] = result.files.items()
    assert size < DATA_BYTES / 4
    assert result.held == {inode}

    *grid, holdout = [line.split() for line in result.output.splitlines()]
    assert len(grid) == 3
    assert holdout[1] == max(grid, key=lambda line: float(line[-1]))[1]
    assert float(holdout[-1]) > 0.85


def test_peak_memory_depends_on_the_fits_at_once_and_not_on_the_grid(run, build_dir):
    if b"san_init" in (build_dir / "examples/cross-validation").read_bytes():
        pytest.skip("a sanitizer's shadow memory and allocator would be measured too")
    program = run(2, 2, 1, rows=100).peak
    small, large, wide = run(2, 2, 1).peak, run(2, 6, 4).peak, run(6, 6, 1).peak
    assert 0.75 < (small - program) / DATA_BYTES < 1.25
    assert large - small < 0.03 * DATA_BYTES
    assert wide - small < 4 * 0.04 * DATA_BYTES


def test_more_folds_than_rows_is_an_error_that_leaves_nothing(build_dir, segment_dir):
    command = [build_dir / "examples/cross-validation", "1", "5", "1", "3"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "5 folds of 3" in result.stderr
    assert not list(segment_dir.iterdir())
