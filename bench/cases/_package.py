"""The build tree's `shmds` package, which child processes then find too."""

import os
import sys

from harness import BUILD_DIR

os.environ["PYTHONPATH"] = str(BUILD_DIR / "pythonpath")
sys.path.insert(0, os.environ["PYTHONPATH"])

import shmds

__all__ = ["shmds"]
