"""A new process attaches to 2 GiB by name and reads one byte of every 4 KiB page.

That is the cost of attaching, page faults included, without the memory bandwidth that both sides
would pay alike. Starting the process and importing are not timed. Best of 15. `shmds_prefault`
uses up to four threads; all else has one.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from multiprocessing.shared_memory import SharedMemory

import numpy as np
from harness import BUILD_DIR, GIB, Result, best_of, tool

SIZE = 2 * GIB

PEER = """
import sys, time
import numpy as np
from multiprocessing import resource_tracker, shared_memory
resource_tracker.register = lambda *_: None  # or it starts a process, and unlinks at exit
start = time.perf_counter()
memory = shared_memory.SharedMemory(sys.argv[1])
total = np.frombuffer(memory.buf, np.uint8)[::4096].sum()
print(time.perf_counter() - start, total)
"""


def checked_seconds(output: str) -> float:
    seconds, total = output.split()
    if int(total) != SIZE // 4096:
        raise RuntimeError(f"the pass summed to {total}")
    return float(seconds)


def run() -> Iterator[Result]:
    hold = [str(BUILD_DIR / "bench/first-pass"), "hold", "pages", str(SIZE)]
    memory = SharedMemory(create=True, size=SIZE)
    try:
        np.ndarray(SIZE, np.uint8, memory.buf).fill(1)
        peer = [sys.executable, "-c", PEER, memory.name]
        with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout is not None
            holder.stdout.readline()
            plain, prefaulted, theirs = best_of(
                15,
                lambda: checked_seconds(tool("bench/first-pass", "read", "pages")),
                lambda: checked_seconds(tool("bench/first-pass", "prefault", "pages")),
                lambda: checked_seconds(subprocess.check_output(peer, text=True)),
            )
    finally:
        memory.close()
        memory.unlink()
    for how, ours in ("", plain), (", with `shmds_prefault`", prefaulted):
        figures = f"{ours * 1e3:.1f} against {theirs * 1e3:.0f} ms"
        work = f"Open and first pass over 2 GiB{how}"
        yield Result(work, "`SharedMemory`", theirs / ours, figures, floor=5)
