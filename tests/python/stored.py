"""Makes datasets through the C call alone, so that tests of reading test nothing else."""

import ctypes
import json

import numpy as np
import shmds
from shmds import _abi
from shmds._hold import Hold
from shmds._library import lib

WORDS = ["žluť", None, "", "ends in NUL\0", "🐈 cat", "dog"]


def strings(rows, dtype="utf8"):
    encoded = [row.encode() if isinstance(row, str) else row or b"" for row in rows]
    column = {"dtype": dtype, "data": np.frombuffer(b"".join(encoded) + b"\0", "u1")}
    column["offsets"] = np.cumsum([0, *map(len, encoded)])
    return column | ({"mask": np.array([row is None for row in rows])} if None in rows else {})


def numbers(values, dtype=None, **fields):
    data = np.ascontiguousarray(np.ma.getdata(values))
    name = data.dtype.str[1:] if data.dtype.kind in "SU" else data.dtype.name
    column = {"dtype": dtype or name, "data": data, "ndim": data.ndim - 1}
    column["shape"] = np.array(data.shape[1:], "u8")
    if np.ma.isMaskedArray(values):
        column["mask"] = np.ascontiguousarray(np.ma.getmaskarray(values))
    return column | fields


def _fields(column):
    def field(value):
        if isinstance(value, np.ndarray):
            return value.ctypes.data
        return value.encode() if isinstance(value, str) else value

    return {key: field(value) for key, value in column.items()}


def create(rows, columns, attrs=None, name=None, **options):
    """A column's "labels" are made as a column is, and "ordered" goes with them."""
    specs, kept = [], []
    for key, given in columns.items():
        column = dict(given)
        if labels := column.pop("labels", None):
            count = len(labels["offsets"]) - 1 if "offsets" in labels else len(labels["data"])
            parts = {part: labels[part] for part in labels.keys() & {"dtype", "data", "offsets"}}
            ordered = column.pop("ordered", False)
            kept.append(_abi.Categories(count=count, ordered=ordered, **_fields(parts)))
            column["categories"] = ctypes.addressof(kept[-1])
        specs.append(_abi.ColumnSpec(name=key.encode(), **_fields(column)))
    hold = Hold()
    settings = _abi.CreateOptions(attrs=attrs and json.dumps(attrs).encode(), **options)
    array = (_abi.ColumnSpec * len(specs))(*specs)
    lib.create(name, rows, array, len(specs), ctypes.byref(settings), hold.out)
    return shmds.Dataset(hold.opened())


def table(**options):
    """Six rows of each kind of column that a table has."""
    codes = np.ma.array([2, 0, 0, 1, 2, 1], "i1", mask=[0, 0, 1, 0, 0, 0])
    elevations = np.ma.masked_invalid([500, np.nan, 700, 600, 600, 600])
    columns = {
        "id": numbers(np.arange(6)),
        "text": strings(WORDS),
        "blob": strings([b"\xff\0", b"", b"a", b"b", b"a", b"b"], "binary"),
        "kind": numbers(codes, labels=strings(["low", "medium", "high"]), ordered=True),
        "elev": numbers(elevations, missing_as_nan=True),
    }
    return create(6, columns, {"units": {"elev": "m"}}, **options)
