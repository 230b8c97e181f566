"""Runs the package's tests again, on the same build, under another Python with numpy 2."""

import os
import subprocess
from pathlib import Path

import pytest

TOPICS = (
    "abi",
    "changing_inputs",
    "chunks",
    "copies",
    "growth",
    "inputs",
    "interrupts",
    "lifetime",
    "making",
    "preparing",
    "reading",
    "round_trip",
    "sending",
    "strings",
)


def test_the_same_build_passes_under_numpy_2():
    python = os.environ.get("SHMDS_TEST_PYTHON2")
    if not python:
        pytest.skip("set SHMDS_TEST_PYTHON2 to a Python with numpy 2, pandas and sklearn")
    needs = "import numpy, pandas, sklearn; assert numpy.__version__.startswith('2.')"
    subprocess.run([python, "-c", needs], check=True)
    files = [Path(__file__).with_name(f"test_python_{topic}.py") for topic in TOPICS]
    subprocess.run([python, "-Bm", "pytest", "-q", "-p", "no:cacheprovider", *files], check=True)
