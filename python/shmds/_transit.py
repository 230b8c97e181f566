"""Keeps a dataset alive while a message that refers to it is on its way to another process.

The sender keeps a hold under a number. The receiver opens the dataset, then writes that number
into a pipe of the sender's, which it reaches through /proc. Nothing listens on a socket, and no
file is left behind.
"""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import select
import struct
import threading
from typing import NamedTuple

from ._errors import Error
from ._hold import Hold, Identity

_NUMBER = struct.Struct("Q")
_PICKLING_MODULES = ("shmds.", "pickle.", "cloudpickle.", "joblib.externals.cloudpickle.", "dill.")
_SENDING_MODULES = (
    "multiprocessing.reduction",
    "loky.backend.reduction",
    "joblib.externals.loky.backend.reduction",
    "joblib.pool",
)


def is_sending() -> bool:
    """Whether the pickling under way is for a worker on this host, rather than for a file.

    It looks at the call stack, because joblib ignores reducers registered with multiprocessing.
    """
    frame = inspect.currentframe()
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if not f"{module}.".startswith(_PICKLING_MODULES):
            return module in _SENDING_MODULES
        frame = frame.f_back
    return False


class _Receipt(NamedTuple):
    path: str
    inode: int
    number: int

    def send(self) -> None:
        # If the sender has exited, its holds are gone, and another process may have its pid.
        with contextlib.suppress(OSError):
            if os.stat(self.path).st_ino == self.inode and os.readlink(self.path)[:5] == "pipe:":
                pipe = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)
                try:
                    os.write(pipe, _NUMBER.pack(self.number))
                finally:
                    os.close(pipe)


class _Outbox:
    """The holds of messages under way. A thread collects receipts for as long as there are any."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.holds: dict[int, Hold] = {}
        self.numbers = itertools.count()
        self.pipe: tuple[int, ...] = ()
        self.collecting = False

    def keep(self, hold: Hold) -> _Receipt:
        with self.lock:
            self.pipe = self.pipe or os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            if not self.collecting:
                with contextlib.suppress(RuntimeError):  # at exit, which drops the holds anyway
                    threading.Thread(target=self._wait, name="shmds receipts", daemon=True).start()
                    self.collecting = True
            number = next(self.numbers)
            self.holds[number] = hold
        path = f"/proc/{os.getpid()}/fd/{self.pipe[1]}"
        return _Receipt(path, os.fstat(self.pipe[1]).st_ino, number)

    def collect(self) -> None:
        with self.lock, contextlib.suppress(BlockingIOError):
            while self.pipe:
                for (number,) in _NUMBER.iter_unpack(os.read(self.pipe[0], 4096)):
                    self.holds.pop(number, None)

    def _wait(self) -> None:
        poll = select.poll()
        poll.register(self.pipe[0], select.POLLIN)
        while True:
            poll.poll(1000)  # another thread may have collected the last receipt
            with self.lock:
                self.collect()
                if not self.holds:
                    self.collecting = False
                    return


_outbox = _Outbox()


def _reset_outbox_in_child() -> None:
    global _outbox
    inherited, _outbox = _outbox, _Outbox()
    inherited.holds.clear()
    for end in inherited.pipe:
        os.close(end)


os.register_at_fork(after_in_child=_reset_outbox_in_child)


def release_delivered() -> None:
    """Drops the holds of messages that have arrived, without waiting for the thread to do so."""
    if _outbox.holds:
        _outbox.collect()


class Reference(NamedTuple):
    """What stands for a dataset in a message."""

    identity: Identity
    receipt: _Receipt | None

    @classmethod
    def to(cls, hold: Hold) -> Reference:
        return cls(hold.identity, _outbox.keep(hold))

    def resolve(self) -> Hold | Error:
        """Returns an error instead of raising it: an exception in unpickling hangs a Pool."""
        try:
            return self.identity.hold()
        except Error as error:
            return error.with_traceback(None)
        finally:
            if self.receipt is not None:
                self.receipt.send()
