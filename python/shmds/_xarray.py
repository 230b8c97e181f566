"""xarray's variables, aligned by the names of their axes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._arrays import is_instance
from ._errors import InvalidError


def dims(value: Any) -> tuple[Any, ...] | None:
    return tuple(value.dims) if is_instance(value, "xarray", "DataArray", "Variable") else None


def split(dataset: Any, compact: bool) -> tuple[dict[Any, Any], dict[str, Any]]:
    """The columns and the attrs of an xarray Dataset."""
    columns = {name: each for name, each in dataset.data_vars.items() if each.dims}
    scalars = {name: each for name, each in dataset.data_vars.items() if not each.dims}
    rows = _row_axis(columns)
    if columns and rows is None:
        axes = ", ".join(f"{name!r} has {each.dims}" for name, each in columns.items())
        raise InvalidError(
            f"the variables share no axis for the rows: {axes}; choose some with dataset[[...]]"
        )
    if compact:
        for name, each in dataset.coords.items():
            if not each.dims:
                scalars[name] = each
            # The levels of a stacked axis are coordinates too, and say all that its tuples say.
            elif each.dims == (rows,) and not (name == rows and each.to_index().nlevels > 1):
                columns[name] = each
    return columns, {str(name): _as_json(each.values) for name, each in scalars.items()}


def _as_json(value: Any) -> Any:
    """JSON has no times, bytes, complex numbers or infinities, so those become text."""
    scalar = np.asarray(value)
    if scalar.dtype.kind in "Mm":
        return None if np.isnat(scalar) else str(scalar[()])
    item = scalar.item()
    if isinstance(item, float) and not math.isfinite(item):
        return None if math.isnan(item) else str(item)
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    return item if item is None or isinstance(item, (int, float)) else str(item)


def _row_axis(variables: Mapping[Any, Any]) -> Any:
    """The first axis of the first variable that all the variables have."""
    axes = [each.dims for each in variables.values()]
    return next((name for name in (axes or [()])[0] if all(name in each for each in axes)), None)


def axis_orders(columns: Mapping[Any, Any]) -> dict[Any, list[int]]:
    """How to transpose each variable: the rows first, and equal sets of axes in the same order."""
    variables = {name: each for name, each in columns.items() if dims(each)}
    rows = _row_axis(variables)
    orders: dict[frozenset[Any], list[Any]] = {}
    found = {}
    for name, each in variables.items() if rows is not None else ():
        own = [rows, *(axis for axis in each.dims if axis != rows)]
        if len(set(each.dims)) == len(each.dims):
            found[name] = [each.dims.index(it) for it in orders.setdefault(frozenset(own), own)]
    return found
