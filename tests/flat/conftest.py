"""Runs each test's code in a Python of its own, since a fault that goes wrong hangs or kills it."""

import json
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
def allowed(inspector, build_dir, segment_dir, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(build_dir / "pythonpath"))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    checks = json.loads(subprocess.check_output([inspector, "--doctor", "--json"]))["checks"]
    (check,) = (each for each in checks if each["name"] == "flat views")
    if check["status"] != "ok":
        pytest.skip(check["finding"])
    yield
    assert os.listdir(segment_dir) == []
