"""Runs this folder's tests again with the newest scikit-learn, and with LightGBM and XGBoost."""

import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve()


def test_the_learners_pass_with_the_newest_releases():
    python = os.environ.get("SHMDS_TEST_PYTHON2")
    if not python:
        pytest.skip("set SHMDS_TEST_PYTHON2 to a Python with sklearn, lightgbm and xgboost")
    subprocess.run([python, "-c", "import lightgbm, pandas, sklearn, xgboost"], check=True)
    files = sorted(set(HERE.parent.glob("test_*.py")) - {HERE})
    subprocess.run([python, "-Bm", "pytest", "-q", "-p", "no:cacheprovider", *files], check=True)
