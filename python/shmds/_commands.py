"""Starts the commands that pip installs, which lie beside the library and the server."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn


def _become(command: str) -> NoReturn:
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "_lib", command), [command, *sys.argv[1:]])


def load() -> NoReturn:
    _become("shmds-load")


def inspect() -> NoReturn:
    _become("shmds-inspect")
