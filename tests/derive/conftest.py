"""The fixtures of tests/python: the build tree's package, a segment folder and a cluster."""

import runpy
import sys
from pathlib import Path

PYTHON_TESTS = Path(__file__).resolve().parents[1] / "python"

sys.path.append(str(PYTHON_TESTS))
_fixtures = runpy.run_path(str(PYTHON_TESTS / "conftest.py"))
segments, cluster = _fixtures["segments"], _fixtures["cluster"]
