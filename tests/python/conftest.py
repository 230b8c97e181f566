"""Makes `import shmds` find the build tree's package, here and in child processes."""

import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
PACKAGE_PATH = Path(os.environ.get("SHMDS_BUILD_DIR", HERE.parents[1] / "_build")) / "pythonpath"

sys.path.insert(0, str(PACKAGE_PATH))
os.environ["PYTHONPATH"] = os.pathsep.join([str(PACKAGE_PATH), str(HERE)])


@pytest.fixture(autouse=True)
def segments(segment_dir):
    """Every test has an empty SHMDS_DIR of its own."""
    return segment_dir


@pytest.fixture
def has_hdf5(build_dir):
    if not (build_dir / "lib/source/shmds-hdf5.la").exists():
        pytest.skip("built without libhdf5")


@pytest.fixture(scope="session")
def cluster():
    """Two hosts that are namespaces; see tests/cluster/hosts.py."""
    sys.path.append(str(HERE.parent / "cluster"))
    import hosts

    if reason := hosts.unavailable():
        pytest.skip(reason)
    with hosts.Cluster(2) as made:
        yield made
