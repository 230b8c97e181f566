"""The stored promises, and the build that is held to them."""

import json
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "tests/promises/baseline"
BUILD = Path(os.environ.get("SHMDS_BUILD_DIR", ROOT / "_build/check")).resolve()


def use_package_of(build):
    """Here and in child processes."""
    sys.path.insert(0, str(build / "pythonpath"))
    os.environ["PYTHONPATH"] = str(build / "pythonpath")


def read(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def write(name, promises):
    """One promise on each line, so that a diff shows what was added."""
    lines = [f"{json.dumps(key)}: {json.dumps(promises[key])}" for key in sorted(promises)]
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
