"""h5py, zarr, netCDF4 and xarray, and parts that concat joins."""

import collections
import itertools
import math
import tracemalloc

import numpy as np
import pytest
import shmds
from round_trip import stored, values

# A row of chunks has 54 MiB, so neither a few rows nor a whole row of chunks is a good block.
SHAPE, CHUNKS = (150, 256, 250, 6), (144, 64, 64, 6)
X = np.arange(24, dtype="i4").reshape(2, 3, 4)


@pytest.fixture(scope="module")
def cube():
    return np.resize(np.arange(251, dtype="u1"), SHAPE)


def count_chunks(monkeypatch, kind, method="__getitem__"):
    """Counts how often a read touches each chunk, which a library then has to decode."""
    counts, read = collections.Counter(), getattr(kind, method)

    def counting(self, key, *rest, **keywords):
        box = [*(key if isinstance(key, tuple) else [key]), *[slice(None)] * 4]
        spans = [range(*part.indices(extent)) for part, extent in zip(box, SHAPE)]
        counts.update(itertools.product(*({at // n for at in it} for it, n in zip(spans, CHUNKS))))
        return read(self, key, *rest, **keywords)

    monkeypatch.setattr(kind, method, counting)
    return counts


def check_each_chunk_is_decoded_once(table, counts, expected):
    tracemalloc.start()
    try:
        ds = shmds.create(None, table)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(counts) == math.prod(-(-extent // n) for extent, n in zip(SHAPE, CHUNKS))
    assert set(counts.values()) == {1} and peak < 40 << 20
    assert np.array_equal(ds["c"], expected)


def test_an_h5py_cube_is_read_by_chunks(cube, tmp_path, monkeypatch):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        data = file.create_dataset("x", data=cube, chunks=CHUNKS, compression="lzf")
        counts = count_chunks(monkeypatch, h5py.Dataset)
        check_each_chunk_is_decoded_once({"c": data}, counts, cube)
        counts.clear()
        joined = shmds.concat([cube[:, :1], data], axis=1)
        assert not counts
        check_each_chunk_is_decoded_once({"c": joined}, counts, np.hstack([cube[:, :1], cube]))


def test_a_zarr_cube_is_read_by_chunks(cube, monkeypatch):
    zarr = pytest.importorskip("zarr")
    data = zarr.array(cube, chunks=CHUNKS)
    check_each_chunk_is_decoded_once({"c": data}, count_chunks(monkeypatch, zarr.Array), cube)


def test_an_xarray_cube_in_a_file_is_read_by_chunks(cube, tmp_path, monkeypatch):
    xr, _ = pytest.importorskip("xarray"), pytest.importorskip("netCDF4")
    encoding = {"c": {"chunksizes": CHUNKS}}
    xr.Dataset({"c": (list("tyxv"), cube)}).to_netcdf(tmp_path / "x.nc", encoding=encoding)
    with xr.open_dataset(tmp_path / "x.nc") as data:
        counts = count_chunks(monkeypatch, xr.backends.netCDF4_.NetCDF4ArrayWrapper, "_getitem")
        check_each_chunk_is_decoded_once(data, counts, cube)


def test_an_h5py_compound_gives_its_fields_from_one_reading(tmp_path, monkeypatch):
    h5py = pytest.importorskip("h5py")
    rows = np.zeros(1 << 20, [("n", ">i8"), ("p", [("v", "f4", (2,))])])
    rows["n"], rows["p"]["v"][:, 1] = np.arange(len(rows)), np.arange(len(rows))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        data, sizes = file.create_dataset("t", data=rows, chunks=(1000,)), []
        assert shmds.create(None, data).columns == ["n", "p.v"]
        read = h5py.Dataset.__getitem__
        monkeypatch.setattr(
            h5py.Dataset, "__getitem__", lambda *key: sizes.append(len(it := read(*key))) or it
        )
        ds = stored(data)
    assert np.array_equal(ds["c.n"], rows["n"]) and np.array_equal(ds["c.p.v"], rows["p"]["v"])
    assert sum(sizes) == len(rows) > max(sizes)


def test_h5py_strings_of_any_length_are_text_if_compact(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        data = file.create_dataset("s", data=["a", "žluť"], dtype=h5py.string_dtype())
        assert values(data, compact=True) == values(data.asstr()) == ["a", "žluť"]
        assert values(data) == [b"a", "žluť".encode()]
        assert values(shmds.concat([data, data]), compact=True) == ["a", "žluť"] * 2


@pytest.mark.parametrize("always_mask", [False, True])
@pytest.mark.parametrize("chunks", [None, (2,)])
def test_a_netcdf_variable_is_masked_wherever_its_first_gap_is(always_mask, chunks, tmp_path):
    netcdf = pytest.importorskip("netCDF4")
    with netcdf.Dataset(tmp_path / "x.nc", "w") as file:
        file.createDimension("t", 3)
        gaps, full = (file.createVariable(it, "i2", "t", chunksizes=chunks) for it in "gf")
        gaps.scale_factor = 0.5
        gaps[:], full[:] = np.ma.masked_equal([0.5, 1, 2], 2), [1, 2, 3]
        file.set_always_mask(always_mask)
        assert values(gaps) == values(gaps, compact=True) == [0.5, 1, None]
        assert stored(full).column("c").masked == always_mask
        assert not stored(full, compact=True).column("c").masked


@pytest.mark.parametrize("compact", [False, True])
def test_xarray_variables_are_aligned_by_name(compact):
    xr = pytest.importorskip("xarray")
    u, times = np.arange(4).reshape(2, 2), np.array([5, 6], "M8[D]").astype("M8[ns]")
    data = xr.Dataset(
        {"u": (("time", "y"), u), "v": (("y", "time"), u.T), "height": 2.5, "crs": "EPSG:4326"},
        {"time": times, "y": [7, 8]},
    )
    ds = shmds.create(None, data, compact=compact, attrs={"crs": "mine"})
    assert ds["u"].tolist() == ds["v"].tolist() == u.tolist()
    assert ds.attrs == {"height": 2.5, "crs": "mine"}
    assert ds.columns == ["u", "v", "time"][: 2 + compact]
    assert not compact or np.array_equal(ds["time"], times)
    assert shmds.create(None, {"u": data.u, "v": data.v})["v"].tolist() == u.tolist()
    assert values(shmds.concat([data.u, data.v], "y")) == np.hstack([u, u]).tolist()
    with pytest.raises(shmds.InvalidError, match=r"share no axis.*'a'.*'b'"):
        shmds.create(None, xr.Dataset({"a": ("t", [1]), "b": ("y", [1])}))
    with pytest.raises(shmds.InvalidError, match=r"part 0 has the axes .* part 1 has"):
        shmds.concat([data.u, data.u.rename(y="x")])


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_parts_join_along_any_axis(axis):
    parts = [X, X.astype(">i4") + 1, X.take([], axis).astype("f8"), np.ma.masked_greater(X, 20)]
    expected = np.ma.concatenate(parts, axis)
    joined = shmds.concat(parts, axis)
    assert joined.shape == expected.shape and joined.dtype == "i4"
    assert values(joined) == expected.tolist()
    assert values(shmds.concat([joined, joined])) == expected.tolist() * 2
    assert shmds.create(None, iter([{"c": joined}]))["c"].tolist() == expected.tolist()


def test_xarray_parts_with_other_coordinates_are_refused_instead_of_misplaced():
    xr = pytest.importorskip("xarray")
    north = xr.DataArray([[1, 2]], dims=("time", "lat"), coords={"time": [0], "lat": [10, 20]})
    south = north.isel(lat=[1, 0]).assign_coords(time=[1])
    for first in north, shmds.concat([north, north]):
        with pytest.raises(shmds.InvalidError, match=r"part 0 and part 1 .* 'lat'"):
            shmds.concat([first, south], "time")
    for second, row in (south.sortby("lat"), [1, 2]), (south.variable, [2, 1]):
        ds = shmds.create(None, {"c": shmds.concat([north, second], "time")})
        assert ds["c"].tolist() == [[1, 2], row]


def test_strings_of_parts_widen():
    joined = shmds.concat([np.array(["a"]), np.array(["horse"])])
    assert values(joined) == values(joined, compact=True) == ["a", "horse"]


@pytest.mark.parametrize(
    ("parts", "axis", "words"),
    [
        ([X, X, X[:, 1:]], 0, r"part 0 has the shape \(2, 3, 4\), but part 2 has .*\(2, 2, 4\)"),
        ([X, X[..., 0]], 2, "part 0 .* part 1"),
        ([X[:0], X, X.astype("f4")], 0, "part 1 has the type int32, but part 2 has .*float32"),
        ([X], 3, "3 axes"),
        ([X], "time", "no axis 'time'"),
        ([X, [1]], 0, "part 1 is a list"),
        ([], 0, "at least one"),
    ],
)
def test_parts_that_do_not_fit_are_named(parts, axis, words):
    with pytest.raises(shmds.InvalidError, match=words):
        shmds.concat(parts, axis)


def packed_files(folder, attribute, settings):
    """Two NetCDF files, each with a variable "t" that stores 2 and 4."""
    netcdf = pytest.importorskip("netCDF4")
    paths = [folder / "m1.nc", folder / "m2.nc"]
    for path, setting in zip(paths, settings):
        with netcdf.Dataset(path, "w") as file:
            file.createDimension("row", 2)
            variable = file.createVariable("t", "i2", ("row",))
            variable[:] = [2, 4]
            variable.setncattr(attribute, setting)
    return paths


def variable_of(reader, path, decoded=False):
    if reader == "netCDF4":
        variable = pytest.importorskip(reader).Dataset(path)["t"]
        variable.set_auto_scale(decoded)
        return variable
    if reader == "xarray":
        return pytest.importorskip(reader).open_dataset(path, decode_cf=decoded)["t"]
    if reader == "h5py":
        return pytest.importorskip(reader).File(path)["t"]
    plain = variable_of("xarray", path)
    array = pytest.importorskip("zarr").array(plain.values)
    array.attrs.update({key: np.asarray(it).item() for key, it in plain.attrs.items()})
    return array


@pytest.mark.parametrize("reader", ["netCDF4", "xarray", "h5py", "zarr"])
@pytest.mark.parametrize(
    ("attribute", "settings"),
    [
        ("units", ["days since 2020-01-01", "days since 2020-02-01"]),
        ("calendar", ["noleap", "360_day"]),
        ("scale_factor", [0.5, 0.25]),
        ("add_offset", [1.0, 2.0]),
    ],
)
def test_parts_whose_numbers_mean_different_things_are_refused(
    reader, attribute, settings, tmp_path
):
    a, b = (variable_of(reader, path) for path in packed_files(tmp_path, attribute, settings))
    words = f"'{attribute}' is '?{settings[0]}'? in {{0}} 0, but '?{settings[1]}'? in {{0}} 1"
    for parts in [a, b], [shmds.concat([a, a]), b]:
        with pytest.raises(shmds.InvalidError, match=words.format("part")):
            shmds.concat(parts)
    with pytest.raises(shmds.InvalidError, match="column 't'.*" + words.format("block")):
        shmds.create(None, iter([{"t": a}, {"t": b}]))
    assert shmds.create(None, {"t": shmds.concat([a, a])})["t"].tolist() == [2, 4, 2, 4]


@pytest.mark.parametrize("reader", ["netCDF4", "xarray"])
def test_parts_that_their_reader_unpacks_join(reader, tmp_path):
    paths = packed_files(tmp_path, "scale_factor", [0.5, 0.25])
    parts = [variable_of(reader, path, decoded=True) for path in paths]
    assert shmds.create(None, {"t": shmds.concat(parts)})["t"].tolist() == [1, 2, 0.5, 1]


def test_load_names_the_way_for_netcdf_files_that_it_refuses(tmp_path):
    packed_files(tmp_path, "scale_factor", [0.5, 0.25])
    with pytest.raises(shmds.InvalidError, match=r'columns= is for .*"t=.*m\?.nc:/t"'):
        shmds.load(None, tmp_path / "m?.nc", columns=["t"])
    with pytest.raises(shmds.InvalidError, match=r"scale_factor.*shmds.concat of netCDF4"):
        shmds.load(None, f"t={tmp_path}/m?.nc:/t")
