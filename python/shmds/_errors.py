"""Exceptions and warnings. Each exception is also the built-in one that callers would catch."""

from __future__ import annotations

import builtins
import errno
import inspect
import warnings


class Error(Exception):
    """The base of everything that shmds raises."""


class InvalidError(Error, ValueError):
    """An argument is wrong."""


class ClosedError(InvalidError):
    """The dataset, draft or group has been closed."""


class NotFoundError(Error, FileNotFoundError):
    """There is no such dataset or file."""

    errno = errno.ENOENT


class ColumnError(NotFoundError, KeyError):
    """There is no such column."""


class ExistsError(Error, FileExistsError):
    """The name is taken."""

    errno = errno.EEXIST


class ConflictError(ExistsError):
    """The name holds other data than was asked for."""


class NoSpaceError(Error, OSError):
    """The segment folder is too small."""

    errno = errno.ENOSPC


class NoMemoryError(Error, MemoryError):
    """The host, the cgroup or the process has too little memory."""


class FormatError(Error, ValueError):
    """A file, segment or recipe is damaged, or of an unknown kind."""


class RangeError(Error, IndexError):
    """A row number, position or window is out of range."""


class RemoteError(Error, RuntimeError):
    """The rows are on another host, so they cannot be viewed."""


class PeerError(Error, ConnectionError):
    """Another host or rank has died or is silent."""


class TimeoutError(Error, builtins.TimeoutError):
    """The time to wait has run out."""

    errno = errno.ETIMEDOUT


class CancelledError(Error, InterruptedError):
    """Another rank cancelled a collective call, or discarded its draft."""


class UnsupportedError(Error, NotImplementedError):
    """The request is valid, but beyond this build or this machine."""


class SystemCallError(Error, OSError):
    """A system call failed."""


class GrowthError(Error, RuntimeError):
    """Private memory grew past a watch's limit."""


class CopyError(GrowthError):
    """Private memory grew past a watch's limit, and held the dataset's rows."""


class Warning(UserWarning):
    """The category of shmds's warnings."""


BY_STATUS: dict[str, type[Error]] = {
    "INVALID": InvalidError,
    "NOT_FOUND": NotFoundError,
    "EXISTS": ExistsError,
    "CONFLICT": ConflictError,
    "NO_SPACE": NoSpaceError,
    "NO_MEMORY": NoMemoryError,
    "FORMAT": FormatError,
    "RANGE": RangeError,
    "REMOTE": RemoteError,
    "PEER": PeerError,
    "TIMEOUT": TimeoutError,
    "CANCELLED": CancelledError,
    "UNSUPPORTED": UnsupportedError,
    "SYSTEM": SystemCallError,
    "GROWTH": GrowthError,
    "COPY": CopyError,
}


def warn(message: str) -> None:
    """Issues a warning that points to the line that called into shmds."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("shmds."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Warning, stacklevel=level)
