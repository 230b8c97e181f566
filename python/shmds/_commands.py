"""Starts the commands that pip installs. They are in the package's folder `_lib`."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn


def _exec(command: str) -> NoReturn:
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "_lib", command), [command, *sys.argv[1:]])


def load() -> NoReturn:
    _exec("shmds-load")


def inspect() -> NoReturn:
    _exec("shmds-inspect")
