"""Making a dataset from files."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from . import _abi
from ._columns import as_shape, type_name
from ._dataset import Dataset
from ._errors import InvalidError
from ._hold import Hold
from ._library import extents, lib, text, texts, unsigned
from ._options import CreateArguments, CreateOptions

if TYPE_CHECKING:
    from numpy.typing import DTypeLike
    from typing_extensions import Unpack

    Path = Union[str, os.PathLike[str]]


@dataclass(frozen=True)
class File:
    """A column's file for `load`, where a path alone does not say enough.

    `member` picks one array of an npz. A `dtype`, with its byte order, makes it a raw file of
    rows of this `shape`, after `offset` bytes. `mask` is the file of the column's mask.
    """

    path: Path
    member: str | None = None
    dtype: DTypeLike | None = None
    shape: int | tuple[int, ...] = ()
    offset: int = 0
    mask: Path | File | None = None


def load(
    name: str | None,
    sources: Path | Sequence[Path] | Mapping[str, Path | File],
    **options: Unpack[CreateOptions],
) -> Dataset:
    """Loads npy, npz and IDX files. Of many callers one reads them; the rest wait and attach.

    `sources` is one source or a list of them, each `FILE`, `COLUMN=FILE` or
    `COLUMN=FILE.npz:MEMBER`; or a mapping from columns to files. If the name holds other sources,
    or the files have changed, it raises ConflictError. `CreateOptions` has the keywords.
    """
    function = lib.load
    array: ctypes.Array[Any]
    if isinstance(sources, Mapping):
        structs = [each for column, file in sources.items() for each in _structs(column, file)]
        function, array = lib.load_sources, (_abi.Source * len(structs))(*structs)
    else:
        paths = [sources] if isinstance(sources, (str, bytes, os.PathLike, File)) else list(sources)
        if any(isinstance(path, File) for path in paths):
            raise InvalidError('a File needs the name of its column; give {"X": File(...)}')
        array = texts(paths)
    hold = Hold()
    with CreateArguments(name, **options) as arguments:
        function(arguments.name, array, len(array), arguments.pointer, hold.out)
    return Dataset(hold.opened())


def _as_file(given: Path | File) -> File:
    if isinstance(given, File):
        return given
    if not isinstance(given, (str, bytes, os.PathLike)):
        raise InvalidError(f"load takes files, not a {type(given).__name__}; use create for data")
    path, colon, member = os.fsdecode(given).rpartition(":")
    return File(path, member) if colon and not os.path.exists(given) else File(given)


def _structs(column: str, given: Path | File, is_mask: bool = False) -> list[Any]:
    file = _as_file(given)
    shape = extents(as_shape(file.shape))
    struct = _abi.Source(
        path=text(file.path),
        column=text(column),
        member=text(file.member),
        is_mask=is_mask,
        ndim=len(shape),
        shape=ctypes.addressof(shape) if shape else None,
        offset=unsigned(file.offset, "offset"),
    )
    struct.keep_alive = shape
    if file.dtype is not None:
        struct.dtype = text(type_name(file.dtype))
        struct.big_endian = struct.dtype != b"bfloat16" and np.dtype(file.dtype).str[0] == ">"
    return [struct] if file.mask is None else [struct, *_structs(column, file.mask, True)]
