"""Filling a dataset in place."""

from __future__ import annotations

import ctypes
import dataclasses
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _abi, _native
from ._columns import BOOL, INDEX, Ragged, as_shape, name_list, numpy_type, type_name, with_mask
from ._dataset import Dataset
from ._errors import ClosedError, ColumnError, InvalidError
from ._hold import Hold
from ._library import RELEASE, as_range, lib, text, unsigned
from ._options import CreateArguments, CreateOptions
from ._source import Spec

if TYPE_CHECKING:
    from numpy.typing import DTypeLike
    from typing_extensions import Unpack

    from ._columns import Array


def spec_array(structs: list[Any]) -> Any:
    """A C array of the structs. It keeps alive the memory that they point to."""
    array: Any = (_abi.ColumnSpec * len(structs))(*structs)
    array.keep_alive = structs
    return array


def buffers(
    draft: _native.Handle, name: str, spec: Spec
) -> tuple[Array, Array | None, Array | None]:
    """A column's values, mask and offsets for writing."""
    found = _abi.Buffers()
    lib.draft_buffers(draft, text(name), ctypes.byref(found))
    rows = lib.draft_range(draft).count
    shape = (rows if spec.entries is None else spec.entries, *spec.shape)
    values = _native.wrap(draft, found.data, shape, numpy_type(type_name(spec.dtype)), True)
    mask = _native.wrap(draft, found.mask, shape, BOOL, True) if spec.masked else None
    if spec.entries is None:
        return values, mask, None
    return values, mask, _native.wrap(draft, found.offsets, (rows + 1,), INDEX, True)


class Draft:
    """What `build` gives: a dataset that begins as zeros, and is being filled.

    Leaving its `with` block seals it, or discards it after an exception. `range` is the rows that
    this rank fills; without a group, all of them.
    """

    def __init__(self, arguments: CreateArguments, rows: int, specs: dict[str, Spec]) -> None:
        handle = _native.Handle(RELEASE["draft_release"])
        columns = spec_array([spec._struct(name) for name, spec in specs.items()])
        with arguments:
            lib.build(arguments.name, rows, columns, len(columns), arguments.pointer, handle.out)
        self._arguments, self._specs = arguments, specs
        self._handle: _native.Handle | None = handle
        self._dataset: Dataset | None = None
        self._lock = threading.Lock()
        self.range = as_range(lib.draft_range(handle))

    def _open_handle(self) -> _native.Handle:
        if self._handle is None:
            raise ClosedError("the draft has been sealed or discarded; fill it before that")
        return self._handle

    def __getitem__(self, column: str) -> Any:
        """A writable ndarray, MaskedArray or Ragged, whose row 0 is the first of `range`.

        Once the draft is sealed, a write to it no longer reaches the dataset.
        """
        if column not in self._specs:
            raise ColumnError(
                f"the draft has no column {column!r}; it has {name_list(self._specs)}"
            )
        with self._lock:
            values, mask, offsets = buffers(self._open_handle(), column, self._specs[column])
        array = with_mask(values, mask)
        return array if offsets is None else Ragged(array, offsets)

    def __setitem__(self, column: str, values: Any) -> None:
        self[column][...] = values

    @property
    def dataset(self) -> Dataset:
        """The dataset, once the draft has been sealed."""
        if self._dataset is None:
            raise InvalidError("the draft has not been sealed; use .dataset after its with block")
        return self._dataset

    def seal(self) -> Dataset:
        """Publishes the dataset. With a group it is collective."""
        hold = Hold()
        with self._lock, self._arguments:
            handle, self._handle = self._open_handle(), None
            lib.draft_seal(handle, hold.out)
        self._dataset = Dataset(hold.opened())
        return self._dataset

    def discard(self) -> None:
        """Gives up the name and the memory, unless the draft has been sealed."""
        with self._lock:
            handle, self._handle = self._handle, None
            lib.draft_discard(handle)

    def __enter__(self) -> Draft:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None and self._handle is not None:
            self.seal()
        else:
            self.discard()


def _as_spec(given: Any) -> Spec:
    spec: Spec = given
    if not isinstance(given, Spec):
        spec = Spec(*given) if isinstance(given, tuple) else Spec(given)
    return dataclasses.replace(spec, shape=as_shape(spec.shape))


def build(
    name: str | None,
    rows: int,
    columns: Mapping[str, Spec | tuple[DTypeLike, tuple[int, ...]] | DTypeLike],
    **options: Unpack[CreateOptions],
) -> Draft:
    """Starts a dataset to be filled in place, which takes no second copy of the data.

    A column is a dtype, a pair of dtype and row shape, or a `Spec`. In a group `rows` is the
    total. `CreateOptions` has the keywords.
    """
    specs = {column: _as_spec(given) for column, given in columns.items()}
    return Draft(CreateArguments(name, **options), unsigned(rows, "rows"), specs)
