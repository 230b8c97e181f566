"""Runs each test's code in a Python of its own, since a fault that goes wrong hangs or kills it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "cluster"))


@pytest.fixture
def inspector(build_dir):
    return build_dir / "tools/shmds-inspect"


@pytest.fixture(autouse=True)
def allowed(build_dir, segment_dir, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(build_dir / "pythonpath"))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    if subprocess.run([build_dir / "tests/flat/probe"]).returncode != 0:
        pytest.skip("the kernel or the container does not allow userfaultfd")
    yield
    assert os.listdir(segment_dir) == []
