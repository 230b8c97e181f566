"""Seeded columns of every type, with nulls, slices and chunks, come out as they went in."""

import datetime as dt
import importlib.util
import random

import numpy as np
import pytest
import shmds
from round_trip import values


def integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return lambda rng: rng.choice([int(low), int(high), 0, rng.randint(low, high)])


def word(rng):
    return "".join(rng.choices("ab\0 ž😀", k=rng.choice([0, 1, 3, 30])))


# For each kind: a random value, and the type's name in numpy, pandas, polars and Arrow.
KINDS = {
    "bool": (lambda rng: rng.random() < 0.5, "?", "boolean", "Boolean", "bool"),
    "int8": (integers("i1"), "i1", "Int8", "Int8", "int8"),
    "int64": (integers("i8"), "i8", "Int64", "Int64", "int64"),
    "uint64": (integers("u8"), "u8", "UInt64", "UInt64", "uint64"),
    "float32": (lambda rng: rng.randrange(-99, 99) / 8, "f4", "float32", "Float32", "float32"),
    "float64": (lambda rng: rng.choice([rng.random(), np.inf]), "f8", "Float64", "Float64", "f8"),
    "text": (word, "O", "string", "String", "string"),
    "bytes": (lambda rng: word(rng).encode(), "O", "object", "Binary", "large_binary"),
    "category": (lambda rng: "x" * rng.randrange(5), "U4", "category", "Categorical", "string"),
    "date": (
        lambda rng: dt.date.fromordinal(rng.randint(1, 10**6)),
        "M8[D]",
        "object",
        "Date",
        "date32",
    ),
    "time": (
        lambda rng: dt.datetime(1970, 1, 1) + dt.timedelta(0, 0, rng.randint(-(10**15), 10**15)),
        *("M8[us]", "object", "Datetime", "timestamp[us]"),
    ),
    "list": (
        lambda rng: [rng.choice([None, 2**60 + 1, -1]) for _ in range(rng.randrange(3))] + [7],
        *("O", "object", None, None),
    ),
}


def from_numpy(kind, chunks, cut):
    items = [item for chunk in chunks for item in chunk]
    array = np.ma.masked_all(len(items), KINDS[kind][1])
    for at, item in enumerate(items):
        if item is not None:
            array.data[at], array.mask[at] = item, False
    return shmds.concat([array[cut][:1], array[cut][1:]]) if len(chunks) > 1 else array[cut]


def from_pandas(kind, chunks, cut):
    import pandas as pd

    items = [item for chunk in chunks for item in chunk]
    if kind == "uint64":  # old versions of pandas go through floats
        mask = np.array([item is None for item in items])
        return pd.Series(pd.arrays.IntegerArray(np.array([it or 0 for it in items], "u8"), mask))[
            cut
        ]
    return pd.Series(items, dtype=KINDS[kind][2])[cut]


def from_polars(kind, chunks, cut):
    import polars as pl

    dtype = pl.List(pl.Int64) if kind == "list" else getattr(pl, KINDS[kind][3])
    return pl.concat([pl.Series(chunk, dtype=dtype) for chunk in chunks], rechunk=False)[cut]


def from_pyarrow(kind, chunks, cut):
    import pyarrow as pa

    dtype = pa.list_(pa.int64()) if kind == "list" else pa.type_for_alias(KINDS[kind][4])
    arrays = [pa.array(chunk, dtype) for chunk in chunks]
    if kind == "category":
        arrays = [array.dictionary_encode() for array in arrays]
    return pa.chunked_array(arrays)[cut]


def from_builtins(kind, chunks, cut):
    return [item for chunk in chunks for item in chunk][cut]


@pytest.mark.filterwarnings("ignore:.*null lists")
@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("library", ["builtins", "numpy", "pandas", "polars", "pyarrow"])
def test_what_comes_out_is_what_went_in(library, kind, compact):
    if library != "builtins" and importlib.util.find_spec(library) is None:
        pytest.skip(f"needs {library}")
    rng, compared = random.Random(f"{library} {kind}"), 0
    for _ in range(20):
        nulls = rng.choice([0, 0.3, 0.9])
        chunks = [
            [
                None if rng.random() < nulls else KINDS[kind][0](rng)
                for _ in range(rng.randint(1, 20))
            ]
            for _ in range(rng.randint(1, 3))
        ]
        total = sum(map(len, chunks))
        start = rng.randrange(total)
        cut = slice(start, rng.randint(start + 1, total))
        expected = from_builtins(kind, chunks, cut)
        column = globals()[f"from_{library}"](kind, chunks, cut)
        ends = [item[-1:] for item in expected if isinstance(item, (str, bytes))]
        if not compact and any(end in ("\0", b"\0") for end in ends):
            with pytest.raises(shmds.InvalidError, match=r"\Wc\W.*compact"):
                values(column)
            continue
        found = values(column, compact)
        if kind == "list" and any(expected):
            expected = [item or [] for item in expected]
        elif kind == "list":  # outside Arrow, nothing says that these were lists
            found = [item or None for item in found]
        assert found == expected
        compared += 1
    assert compared >= (20 if compact or kind not in ("text", "bytes") else 4)
