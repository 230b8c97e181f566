"""Memory figures that count shared data once."""

from __future__ import annotations

import ctypes
from typing import Literal

from . import _abi
from ._group import Group
from ._library import INTERRUPTIBLE, choice, fields, lib


def memory_report(scope: Literal["process", "host"] | Group = "host") -> dict[str, int]:
    """The fields of `shmds_memory_report_t`, such as `total_bytes` and `shared_bytes`.

    "host" covers your datasets on this host, their holders and this process. A group covers its
    ranks and their datasets, and makes the call collective.
    """
    group = scope._hold() if isinstance(scope, Group) else None
    which = (
        _abi.SCOPE_GROUP
        if isinstance(scope, Group)
        else choice(scope, _abi.SCOPE_NAMES[: _abi.SCOPE_GROUP], "scope")
    )
    options, report = _abi.MemoryOptions(progress=INTERRUPTIBLE), _abi.MemoryReport()
    lib.memory_report(which, group, ctypes.byref(options), ctypes.byref(report))
    return fields(report)
