"""Making a dataset from data that Python has."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native, _storing
from ._dataset import Dataset
from ._draft import Fill
from ._errors import InvalidError, warn
from ._hold import Hold
from ._inputs import Table, describe_table, is_iterator
from ._library import RELEASE, lib, text
from ._options import CreateArguments, CreateOptions
from ._parts import describe_part, fail_together
from ._progress import size_text
from ._source import LateMaskError, Source, row_slices
from ._views import View

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Strings of fixed width get a warning if they take this much room, and this many times too much.
WIDE_BYTES, WIDE_FACTOR = 16 << 20, 4


def create(
    name: str | None, columns: Any, *, compact: bool = False, **options: Unpack[CreateOptions]
) -> Dataset:
    """Copies columns into a new dataset. A `name` of None gives a fresh one.

    `columns` is a mapping, a pandas frame, an xarray Dataset, a structured array, anything with
    `__arrow_c_stream__`, or an iterator of these. A column is an array, a masked array, something
    to read by slices such as an h5py or zarr array, a `concat`, a series, a frame for a matrix, or
    a list. What cannot be stored exactly raises InvalidError. With `compact`, strings are stored
    end to end and categories as codes. In a group each rank passes its part, or None, and the
    parts join in rank order. `CreateOptions` has the other keywords.
    """
    with CreateArguments(name, **options) as arguments:
        arguments.options.from_parts = arguments.group is not None
        contents = _Contents(columns, compact, arguments)
        try:
            hold = _begin_and_seal(contents, arguments)
        except LateMaskError:
            if not contents.can_retry:
                raise
            hold = _begin_and_seal(contents, arguments)
    return contents.dataset(hold)


def _begin_and_seal(contents: _Contents, arguments: CreateArguments) -> Hold:
    draft, hold = _native.Handle(RELEASE["draft_release"]), Hold()
    lib.draft_begin(arguments.name, arguments.pointer, draft.out)
    try:
        if contents.define(draft):
            with fail_together(arguments.group):
                contents.fill(draft)
        lib.draft_seal(draft, hold.out)
    finally:
        lib.draft_discard(draft)  # a traceback may keep the draft, but must not keep its name
    return hold


def open_or_create(
    name: str,
    make: Callable[[], Any],
    key: str | None = None,
    *,
    compact: bool = False,
    **options: Unpack[CreateOptions],
) -> Dataset:
    """Opens a dataset, or makes it from what `make()` returns, which is as for `create`.

    It may instead return a `Fill`, to write the rows in place.

    Of many callers one runs `make` and the rest wait; if it fails, the next takes over. A dataset
    that was made under another `key` raises ConflictError. In a group, either no rank runs
    `make` or each does, for its own part.
    """
    arguments, hold = CreateArguments(name, **options), Hold()
    arguments.options.from_parts = arguments.group is not None
    contents: _Contents | None = None

    def define_and_fill(address: int) -> None:
        nonlocal contents
        # A traceback may keep arrays over the draft's buffers, which must then stay mapped.
        draft = _native.Handle(RELEASE["draft_release"])
        ctypes.c_void_p.from_address(draft.out).value = lib.draft_retain(address)
        if contents is None:
            with fail_together(arguments.group):
                data = make()
            if isinstance(data, Fill):
                _run_fill(data, draft, arguments)
                return
            contents = _Contents(data, compact, arguments)
        if contents.define(draft):
            contents.fill(draft)

    def call() -> None:
        maker = _native.MAKE, id(define_and_fill)
        lib.open_or_create(arguments.name, text(key), *maker, arguments.pointer, hold.out)

    with arguments:
        try:
            call()
        except LateMaskError:
            if contents is None or not contents.can_retry:
                raise
            call()
    return Dataset(hold.opened()) if contents is None else contents.dataset(hold)


def _run_fill(fill: Fill, draft: _native.Handle, arguments: CreateArguments) -> None:
    """Other ranks may have data, so this takes part in their exchanges."""
    if arguments.group is not None:
        if describe_part(arguments.group, None, False)[1]:
            raise InvalidError(
                "a Fill cannot join another rank's Arrow data or iterator; return the same kind "
                "on every rank"
            )
        with fail_together(arguments.group):
            pass
    fill._run(arguments, draft)


class _Contents:
    """What is to be stored. In a group, making one is collective."""

    def __init__(self, data: Any, compact: bool, arguments: CreateArguments) -> None:
        self._iterator = data if is_iterator(data) else None
        self._compact, self._arguments = compact, arguments
        if arguments.group is not None:
            self._table, self._appends = describe_part(arguments.group, data, compact)
        elif self._iterator is not None:
            self._table, self._appends = Table({}), True
        else:
            self._table = describe_table(data, compact)
            self._appends = self._table.has_arrow and _storing.can_append(self._table)
        self.can_retry = arguments.group is None and not self._appends
        # The library itself warns of the strings that come from Arrow.
        inputs = self._table.inputs.items()
        self._strings = [n for n, it in inputs if isinstance(it, Source) and it.dtype.kind in "SU"]

    def define(self, draft: _native.Handle) -> bool:
        """Appends the rows, or else reserves their room and says that `fill` must follow."""
        table, arguments = self._table, self._arguments
        _storing.set_attrs(draft, {**table.zone_attrs, **table.attrs}, arguments)
        if self._iterator is not None:
            _storing.append_each(draft, self._iterator, self._compact, arguments)
        elif self._appends:
            _storing.append(draft, table, arguments)
        else:
            with fail_together(arguments.group):
                specs = _storing.column_specs(table, arguments.group is not None)
            lib.draft_define(draft, table.rows, specs, len(specs))
        return not self._appends

    def fill(self, draft: _native.Handle) -> None:
        _storing.fill(draft, self._table, self._arguments)

    def dataset(self, hold: Hold) -> Dataset:
        """The dataset that has been made, after a look at how much room its strings take."""
        names = hold.opened().names
        for name in names if self._iterator is not None else self._strings:
            column = hold.column(name)
            if column.dtype.kind in "SU" and not (column.shape or column.ragged):
                _warn_if_wide(name, View(hold, name, lib.view_local).parts()[0])
        return Dataset(hold)


def _warn_if_wide(name: str, strings: Any) -> None:
    if strings.nbytes <= WIDE_BYTES:
        return
    needed = 8 * len(strings)  # an offset for each row, and about a byte for each that is not 0
    for part in row_slices(len(strings), strings.itemsize):
        if WIDE_FACTOR * needed > strings.nbytes:
            return
        needed += int(np.count_nonzero(strings[part].view(np.uint8)))
    if WIDE_FACTOR * needed <= strings.nbytes:
        warn(
            f"column {name!r} takes {size_text(strings.nbytes)}, since each string is as wide as "
            f"the longest; with compact=True it would take about {size_text(needed)}"
        )
