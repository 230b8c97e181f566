"""This process's holds on datasets, and how one is found again by its id."""

from __future__ import annotations

import ctypes
import multiprocessing.util
import reprlib
import sys
import weakref
from collections.abc import Collection
from typing import Any, NamedTuple

from . import _abi, _native, _origins
from ._columns import Column, column_at
from ._errors import ColumnError, NotFoundError
from ._library import INTERRUPTIBLE, RELEASE, decode, lib, text

_open: weakref.WeakValueDictionary[int, Held] = weakref.WeakValueDictionary()


class Identity(NamedTuple):
    """Names one dataset for good, and holds nothing."""

    name: str
    namespace: str
    id: bytes

    def hold(self) -> Held:
        """Prefers a hold that this process has, which works even if the name was removed."""
        for reference in _open.valuerefs():
            if (held := reference()) is not None and held.id == self.id:
                return held
        identifier = ctypes.create_string_buffer(self.id, _abi.ID_SIZE)
        options = _abi.OpenOptions(
            name_space=text(self.namespace), id=ctypes.addressof(identifier), progress=INTERRUPTIBLE
        )
        held = Held()
        lib.open(text(self.name), ctypes.byref(options), held.out)
        return held.opened()


class Held(_native.Handle):
    """A shmds_dataset_t. A call that has one in a variable is safe from any thread's close()."""

    def __init__(self) -> None:
        super().__init__(RELEASE["release"])
        self._identity: Identity | None = None
        self._names: dict[str, None] = {}
        self._columns: dict[str, Column] = {}
        self.plans: dict[object, Any] = {}  # for _reading
        self.pickles: dict[str, _origins.Stack] = {}  # where each column was last taken by value

    def opened(self) -> Held:
        """To be called once the library has written the handle."""
        self.id = ctypes.string_at(lib.id(self), _abi.ID_SIZE)
        _open[id(self)] = self
        _origins.trace()
        return self

    # Not cached_property, whose lock a fork could catch in another thread's hands.
    @property
    def identity(self) -> Identity:
        if self._identity is None:
            self._identity = Identity(decode(lib.name(self)), decode(lib.namespace(self)), self.id)
        return self._identity

    @property
    def names(self) -> Collection[str]:
        """The columns' names, in order. `in` takes constant time."""
        if not self._names:
            found = (lib.column_at(self, index) for index in range(lib.column_count(self)))
            self._names = {decode(_abi.Column.from_address(each).name): None for each in found}
        return self._names

    def column(self, name: str) -> Column:
        if not isinstance(name, str):
            raise ColumnError(
                f"expected one column's name, not {reprlib.repr(name)}; name columns one at a "
                "time, and for rows use gather() or select()"
            )
        if name not in self._columns:
            address = ctypes.c_void_p()
            try:
                lib.column(self, text(name), ctypes.byref(address))
            except NotFoundError as error:
                raise ColumnError(*error.args) from None
            self._columns[name] = column_at(address.value or 0)
        return self._columns[name]


def _let_go() -> None:
    if multiprocessing.get_start_method(allow_none=True) == "spawn":
        return  # it ends with exit(), which knows the status
    error = sys.exc_info()[1]
    lib.at_exit(int(bool(error.code if isinstance(error, SystemExit) else error)))


def _let_go_at_exit(_: object = None) -> None:
    """A child of multiprocessing ends with _exit(), after its finalizers but without atexit."""
    multiprocessing.util.Finalize(None, _let_go, exitpriority=-1000)


multiprocessing.util.register_after_fork(Held, _let_go_at_exit)
if multiprocessing.parent_process() is not None:
    _let_go_at_exit()
