"""The ranks of a job."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _abi, _native
from ._errors import ClosedError, InvalidError
from ._library import INTERRUPTIBLE, RELEASE, lib, text, unsigned

_BYTE = np.dtype(np.uint8)


class _GroupHandle(_native.Handle):
    """A shmds_group_t, and the allgather callback, which must live as long."""

    allgather: Callable[[int, int, int], None]


class Group:
    """The ranks of a job. Joining, and every call that takes a group, is collective.

    `Group(comm)` joins through an mpi4py communicator. `Group()` takes the rank and size from the
    launcher or from SHMDS_RANK and SHMDS_SIZE, and joins through the folder SHMDS_RENDEZVOUS;
    the keywords override those. `tag` tells apart groups that join at once in one folder.
    """

    def __init__(
        self,
        comm: Any = None,
        *,
        rank: int | None = None,
        size: int | None = None,
        rendezvous: str | os.PathLike[str] | None = None,
        tag: str | None = None,
    ) -> None:
        if (rank is None) != (size is None) or (comm is not None and size is not None):
            raise InvalidError("give a communicator, or both rank and size, or none of them")
        handle = _GroupHandle(RELEASE["group_release"])
        options = _abi.GroupOptions(
            rendezvous=text(rendezvous), tag=text(tag), progress=INTERRUPTIBLE
        )
        if comm is not None:
            rank, size = comm.Get_rank(), comm.Get_size()
            handle.allgather = _allgather_over(comm, size)
            options.allgather, options.context = _native.ALLGATHER, id(handle.allgather)
        options.rank, options.size = (
            unsigned(rank or 0, "rank", 32),
            unsigned(size or 0, "size", 32),
        )
        lib.group_join(ctypes.byref(options), handle.out)

        self._group_handle: _GroupHandle | None = handle
        self.rank: int = lib.group_rank(handle)
        self.size: int = lib.group_size(handle)
        self.local_rank: int = lib.group_local_rank(handle)
        self.local_size: int = lib.group_local_size(handle)
        self.host: int = lib.group_host(handle)
        self.host_count: int = lib.group_host_count(handle)

    def _hold(self) -> _GroupHandle:
        handle = self._group_handle
        if handle is None:
            raise ClosedError("the group has been closed; join another")
        return handle

    def _exchange(self, mine: bytes) -> bytes:
        everyone = ctypes.create_string_buffer(len(mine) * self.size)
        progress = ctypes.byref(INTERRUPTIBLE)
        lib.group_allgather(self._hold(), mine, len(mine), everyone, len(everyone), progress)
        return everyone.raw

    def barrier(self) -> None:
        """Waits for all ranks."""
        self._exchange(b"")

    def allgather(self, message: bytes) -> list[bytes]:
        """Every rank's message, in rank order. It is meant for small results."""
        message = bytes(memoryview(message))  # a bytearray could change between the exchanges
        sizes = np.frombuffer(self._exchange(np.uint64(len(message)).tobytes()), np.uint64).tolist()
        width = max(sizes)
        padded = self._exchange(message.ljust(width, b"\0"))
        return [padded[rank * width :][:size] for rank, size in enumerate(sizes)]

    def close(self) -> None:
        """Leaves the group without waiting. Datasets do not need the group that made them."""
        self._group_handle = None

    def __enter__(self) -> Group:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Group:
        """The group itself, so that the clones of an estimator share it."""
        return self

    def __reduce__(self) -> Any:
        raise InvalidError("a group belongs to the process that joined; send its rank and size")

    def __repr__(self) -> str:
        return (
            f"<shmds.Group: rank {self.rank} of {self.size}, host {self.host} of {self.host_count}>"
        )


def _allgather_over(comm: Any, ranks: int) -> Callable[[int, int, int], None]:
    def allgather(mine: int, everyone: int, size: int) -> None:
        comm.Allgather(
            _native.wrap(None, mine or None, (size,), _BYTE, False),
            _native.wrap(None, everyone or None, (size * ranks,), _BYTE, True),
        )

    return allgather
