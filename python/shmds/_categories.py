"""The labels of a category column."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from . import _abi, _native
from ._columns import INDEX, STRING_TYPES, Column, numpy_type
from ._hold import Hold
from ._library import decode
from ._strings import Strings

if TYPE_CHECKING:
    from ._columns import Array


def labelled_column(hold: Hold, name: str) -> Column:
    """The labels are copied, once for a hold, so that a description keeps no dataset alive."""
    column = hold.column(name)
    if name not in hold.labelled:
        if address := _abi.Column.from_address(hold.column_address(name)).categories:
            info = _abi.Categories.from_address(address)
            labels = _labels(hold, info)
            column = dataclasses.replace(column, categories=labels, ordered=info.ordered)
        hold.labelled[name] = column
    return hold.labelled[name]


def _labels(hold: Hold, info: _abi.Categories) -> Array | Strings:
    def copy(address: int | None, count: int, kind: str) -> Array:
        array = _native.wrap(hold, address, (count,), numpy_type(kind), False).copy()
        array.flags.writeable = False
        return array

    if (kind := decode(info.dtype)) not in STRING_TYPES:
        return copy(info.data, info.count, kind)
    offsets = copy(info.offsets, info.count + 1, INDEX.name)
    return Strings(copy(info.data, int(offsets[-1]), kind), offsets, None, kind)
