"""Casts that keep every value, or refuse."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import InvalidError

if TYPE_CHECKING:
    from ._columns import Array


def family(dtype: np.dtype[Any]) -> str:
    """Types of different families never join, although numpy would make strings of numbers."""
    return "number" if dtype.kind in "biufc" else dtype.kind


def common_type(dtypes: Collection[np.dtype[Any]]) -> np.dtype[Any]:
    """The type for values of all these. It may still be too narrow for some of the values."""
    if len(set(map(family, dtypes))) > 1:
        names = ", ".join(sorted(map(str, dtypes)))
        raise InvalidError(f"it mixes {names}; convert them to one type")
    return np.result_type(*dtypes)


def always_fits(given: np.dtype[Any], dtype: np.dtype[Any]) -> bool:
    """numpy also calls a cast safe that rounds 64-bit integers, or overflows a finer time unit."""
    if given.kind not in "biufcSU" or family(given) != family(dtype):
        return np.can_cast(given, dtype, "equiv")
    rounds = given.kind in "iu" and given.itemsize == 8 and dtype.kind in "fc"
    return np.can_cast(given, dtype) and not rounds


def changed(values: Array, dtype: np.dtype[Any]) -> Array:
    """Which of the values a cast would change."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # numpy warns of some of the losses that this looks for
        cast = values.astype(dtype)
        differs: Array = (cast.astype(values.dtype) != values) & (
            (values == values) | (cast == cast)
        )
        if values.dtype.kind in "iu" and dtype.kind in "iu":
            differs |= (cast < 0) != (values < 0)
        elif values.dtype.kind in "iu" and dtype.kind in "fc":
            # The largest integers round up past their type, and some CPUs then cast them back.
            differs |= cast.real >= float(np.iinfo(values.dtype).max + 1)
    return differs


def exactly(block: Array, dtype: np.dtype[Any]) -> Array:
    """The block without its mask, after checking that a cast to `dtype` keeps what is present."""
    values = np.asarray(block)
    if values.dtype == dtype:
        return values
    if values.dtype.kind == "V" and values.dtype.name == "bfloat16":  # from ml_dtypes
        return values.view(np.uint16)  # we hold the bit patterns
    if always_fits(values.dtype, dtype) or not values.size:
        return values
    if family(values.dtype) != family(dtype):
        raise InvalidError(f"a block of {values.dtype} cannot join {dtype}; give one type")
    if (lost := changed(values, dtype) & ~np.ma.getmaskarray(block)).any():
        raise InvalidError(
            f"{values[lost][0]} ({values.dtype}) would change as {dtype}; "
            "convert all values to one type yourself"
        )
    return values
