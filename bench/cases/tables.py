"""Tables with text, categories and lists, against pyarrow. _tables.py has the method.

It runs in the first Python that has pyarrow and polars: SHMDS_TEST_PYTHON2, the one that ./check
installs, or this one.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Result

BENCH = Path(__file__).resolve().parents[1]


def has_packages(python: str) -> bool:
    command = [python, "-c", "import pyarrow, polars"]
    return os.path.exists(python) and not subprocess.call(command, stderr=subprocess.DEVNULL)


def run() -> Iterator[Result]:
    installed = BENCH.parent / "_tools/numpy2/bin/python"
    pythons = os.environ.get("SHMDS_TEST_PYTHON2", ""), str(installed), sys.executable
    python = next(filter(has_packages, pythons), None)
    if python is None:
        print(
            "tables: not measured, since it needs pyarrow and polars; run ./check to install them, "
            "or set SHMDS_TEST_PYTHON2 to a Python that has them",
            file=sys.stderr,
        )
        return
    command = [python, "-Bm", "cases._tables"]
    for line in subprocess.check_output(command, cwd=BENCH, text=True).splitlines():
        yield Result(**json.loads(line))
