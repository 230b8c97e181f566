"""The fixtures of tests/python: the build tree's package, a segment folder and a cluster."""

import os
import runpy
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent

# On data this small, threads only wait for each other.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
_fixtures = runpy.run_path(str(HERE.parent / "python/conftest.py"))
segments = _fixtures["segments"]
os.environ["PYTHONPATH"] += os.pathsep + str(HERE)  # for the estimators that go to workers
sys.path.append(str(HERE.parent / "cluster"))
make_cluster = runpy.run_path(str(HERE.parent / "cluster/conftest.py"))["make_cluster"]


@pytest.fixture
def workers():
    """Ends joblib's workers afterwards, since they keep this test's SHMDS_DIR."""
    yield
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor().shutdown(wait=True)
