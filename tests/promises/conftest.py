"""Makes `import shmds` find the build tree's package, and gives each test empty folders."""

import pytest
from baselines import BUILD, use_package_of

use_package_of(BUILD)


@pytest.fixture(autouse=True)
def folders(segment_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
