"""A process that loaded another hwloc before it loaded shmds."""

import os
import re
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, sys
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
shmds = ctypes.CDLL(sys.argv[2])
shmds.shmds_last_error.restype = shmds.shmds_status_name.restype = ctypes.c_char_p
status = shmds.shmds_placement(None, None, ctypes.byref(ctypes.c_void_p()))
print(shmds.shmds_status_name(status).decode(), shmds.shmds_last_error().decode())
"""


@pytest.mark.parametrize(("version", "spelled"), [("10b06", "1.11"), ("630000", "99.0")])
def test_another_major_version_is_refused_before_any_other_call(build_dir, version, spelled):
    libraries = ["tests/place/.libs/other_hwloc.so", "lib/.libs/libshmds.so"]
    output = subprocess.check_output(
        [sys.executable, "-c", PROGRAM, *(build_dir / path for path in libraries)],
        env={**os.environ, "OTHER_HWLOC": version},
        text=True,
    )
    assert re.match(rf"UNSUPPORTED .* version {spelled}, but shmds was built for \d+\.\d+;", output)
