"""Fixtures for the tests that drive built programs."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ.get("SHMDS_BUILD_DIR", ROOT / "_build"))


@pytest.fixture
def segment_dir(monkeypatch):
    """An empty SHMDS_DIR, outside any scheduler's job."""
    folder = tempfile.mkdtemp(prefix="shmds-test-", dir="/dev/shm")
    monkeypatch.setenv("SHMDS_DIR", folder)
    for name in ("SHMDS_NAMESPACE", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"):
        monkeypatch.delenv(name, raising=False)
    yield Path(folder)
    shutil.rmtree(folder)
