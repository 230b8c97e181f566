"""Seeded reads with random options, each compared with numpy bit for bit.

As a program, every rank of a job brings its part of a shard and checks reads of all the rows.
"""

import numpy as np
import shmds

ROWS = 24
TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
# On both sides of a vector, of a pattern of operands, and of the block in which rows are packed.
SHAPES = [(), (1,), (5,), (16,), (100,), (3, 7), (2, 9, 6), (3, 17, 16), (2, 2500), (700, 7)]


def values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind != "f":
        return rng.integers(2 if dtype.kind == "b" else 120, size=shape).astype(dtype)
    special = rng.choice([np.nan, np.inf, -0.0], shape)
    return np.where(rng.random(shape) < 0.1, special, rng.normal(0, 50, shape)).astype(dtype)


def make_columns(rng):
    """Each is a list of rows if it is ragged, and otherwise an array."""
    columns = {}
    for number in range(36):
        dtype, shape = TYPES[number % len(TYPES)], SHAPES[rng.integers(len(SHAPES))]
        lengths = rng.integers(6, size=ROWS) if number % 5 == 0 else None
        data = values(rng, (ROWS if lengths is None else lengths.sum(), *shape), dtype)
        if rng.random() < 0.5:
            data = np.ma.array(data, mask=rng.random(data.shape) < 0.2)
        columns[f"c{number}"] = data if lengths is None else np.split(data, lengths.cumsum()[:-1])
    return columns


def operand(rng, shape, dtype):
    """One value, or one for each index along an axis."""
    varies = []
    if shape and rng.random() < 0.7:
        axis = rng.integers(len(shape))
        varies = [shape[axis]] + [1] * (len(shape) - 1 - axis)
    drawn = rng.integers(-20, 20, varies)
    return np.asarray(drawn / 7 if np.dtype(dtype).kind == "f" else abs(drawn)).astype(dtype)


def draw_options(rng, shape, dtype, has_features):
    options = {}
    if has_features and rng.random() < 0.5:
        extent = shape[-1]
        choices = [
            rng.integers(-extent, extent, rng.integers(1, 2 * extent + 1)),
            slice(rng.integers(extent), None),
            slice(None, None, -2),
        ]
        options["features"] = choices[rng.integers(3)]
        shape = np.empty(shape)[..., options["features"]].shape
    if rng.random() < 0.6:
        dtype = options["dtype"] = np.dtype(rng.choice(["f2", "f4", "f8"]))
        names = [name for name in ("scale", "offset") if rng.random() < 0.7]
        options.update({name: operand(rng, shape, "f8") for name in names})
        if not np.any(options.get("offset", 1)):
            del options["offset"]  # alone it means none, and so keeps the sign of a zero
    elif dtype.kind != "f" and rng.random() < 0.7:
        dtype = options["dtype"] = np.dtype(rng.choice(TYPES[1:9]))
    names = [name for name in ("nan", "fill") if rng.random() < 0.5]
    return {**options, **{name: operand(rng, shape, dtype) for name in names}}


def with_numpy(stored, options):
    """The values, and the mask or None."""
    if "features" in options:
        stored = stored[..., options["features"]]
    data, mask = np.ma.getdata(stored), np.ma.getmaskarray(stored)
    dtype = options.get("dtype", data.dtype)
    with np.errstate(all="ignore"):
        if dtype.kind == "f" and (dtype != data.dtype or {"scale", "offset"} & set(options)):
            data = data.astype("f8" if dtype == "f8" else "f4")
        if {"scale", "offset"} & set(options):
            data = data * np.asarray(options.get("scale", 1), data.dtype)
            data = data + np.asarray(options.get("offset", 0), data.dtype)
        data = data.astype(dtype)
    if "nan" in options and dtype.kind == "f":
        data = np.where(np.isnan(data), options["nan"], data)
    if "fill" in options:
        return np.where(mask, options["fill"], data), None
    return data, mask


def compare(got, stored, options):
    data, mask = with_numpy(stored, options)
    assert (got.shape, got.dtype) == (data.shape, data.dtype), options
    known = ~np.ma.getmaskarray(got)
    assert known.all() if mask is None else np.array_equal(~known, mask), options
    assert np.ma.getdata(got)[known].tobytes() == data[known].tobytes(), options


def check_ragged(rng, ds, name, stored, rows):
    shape, width = stored[0].shape[1:], int(rng.integers(1, 7))
    options = draw_options(rng, shape, stored[0].dtype, bool(shape))
    cut = [stored[row][:width] for row in rows]
    got = ds.gather(name, rows, width=width, truncate=True, **options)
    assert np.diff(got.offsets).tolist() == [len(row) for row in cut]
    compare(got.values, np.ma.concatenate(cut), options)

    padded, lengths = ds.gather(name, rows, pad=1, width=width, truncate=True, **options)
    assert lengths.tolist() == [len(row) for row in cut]
    used = np.arange(width) < lengths[:, None]
    compare(padded[used], np.ma.concatenate(cut), options)
    assert (np.ma.getdata(padded)[~used] == 1).all()


def check_windows(rng, ds, name, stored):
    box = [int(rng.integers(1, min(extent, 9) + 1)) for extent in stored.shape]
    box = box[: rng.integers(1, len(box) + 1)]
    starts = rng.integers(np.subtract(stored.shape[: len(box)], box) + 1, size=(3, len(box)))
    cut = np.ma.stack([stored[tuple(map(slice, start, start + box))] for start in starts])
    options = draw_options(rng, cut.shape[1:], stored.dtype, len(box) < stored.ndim)
    compare(ds.windows(name, starts, box, **options), cut, options)


def check_reads(rng, ds, columns, turns):
    for name, stored in list(columns.items()) * turns:
        rows = rng.integers(ROWS, size=rng.integers(1, 40))
        if isinstance(stored, list):
            check_ragged(rng, ds, name, stored, rows)
            continue
        options = draw_options(rng, stored.shape[1:], stored.dtype, stored.ndim > 1)
        compare(ds.gather(name, rows, **options), stored[rows], options)
        for batch in ds.batches(rows, 25, name, prefetch=int(rng.integers(2)), **options):
            compare(batch[name], stored[batch.rows], options)
        check_windows(rng, ds, name, stored)


def main():
    rng, group = np.random.default_rng(5), shmds.Group()
    columns = make_columns(rng)
    mine = slice(group.rank * ROWS // 2, (group.rank + 1) * ROWS // 2)
    part = {name: stored[mine] for name, stored in columns.items()}
    ds = shmds.create("reads", part, group=group, layout="shard")
    check_reads(rng, ds, columns, 3)
    assert ds.stats()["remote_rows"] > 0
    group.barrier()


if __name__ == "__main__":
    main()
