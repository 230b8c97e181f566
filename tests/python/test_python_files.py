"""Lists and patterns of files in load."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import shmds
from shmds._files import find_files


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_lists_join_with_their_masks():
    for name, values in {"a": [1, 2], "b": [3], "ma": [False, True], "mb": [False]}.items():
        np.save(name, values)
    np.array([4], ">i8").tofile("c")
    files = [Path("b.npy"), "a.npy", shmds.File("c", dtype=">i8")]
    assert shmds.load(None, {"X": files})["X"].tolist() == [3, 1, 2, 4]
    files = [shmds.File("b.npy", mask="mb.npy"), shmds.File("a.npy", mask="ma.npy")]
    assert shmds.load(None, {"X": files}).gather("X", range(3)).tolist() == [3, 1, None]
    with pytest.raises(shmds.InvalidError, match="only some"):
        shmds.load(None, {"X": [files[0], "a.npy"]})
    with pytest.raises(shmds.InvalidError, match="empty"):
        shmds.load(None, {"X": []})


def test_whole_archives_join_and_statuses_are_right():
    np.savez("p1", a=[1], b=[2])
    np.savez("p2", a=[3], b=[4])
    assert shmds.load(None, {None: ["p2.npz", "p1.npz"]})["b"].tolist() == [4, 2]
    held = shmds.load("t", {"X": "p*.npz:a"})
    assert held["X"].tolist() == [1, 3]
    np.savez("p3", a=[5])
    with pytest.raises(shmds.ConflictError):
        shmds.load("t", {"X": "p*.npz:a"})
    with pytest.raises(shmds.NotFoundError):
        shmds.load(None, "q*.npz")


def test_a_folder_gives_its_files_in_natural_order_without_markers():
    names = ["d/k=2/x", "d/k=10/part-9", "d/k=10/part-10"]
    for name in [*names, "d/_SUCCESS", "d/k=2/.x.crc"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    found = find_files(["d"])
    assert found.paths == names
    assert find_files(["d/k=*"]) == found
    Path(names[2]).write_text("changed")
    assert find_files(["d"]).key != found.key
    Path("empty").mkdir()
    with pytest.raises(shmds.NotFoundError):
        find_files(["empty"])


SHARD = """
import json, os, sys, shmds
group = shmds.Group()
ds = shmds.load("t", "X=" + sys.argv[1], group=group, layout="shard")
print(json.dumps([ds.gather("X", range(len(ds))).tolist(), ds.attrs]))
"""


def test_a_shard_has_the_rows_masks_and_attributes_of_all_parts(cluster, has_hdf5):
    h5py = pytest.importorskip("h5py")
    for number in range(3):
        with h5py.File(cluster.folder / f"shard-{number}.h5", "w") as file:
            data = file.create_dataset("x", data=np.arange(3) + 3 * number, compression="gzip")
            data.attrs.update({"_FillValue": 7, "scale_factor": 0.5})
    command = [sys.executable, "-c", SHARD, str(cluster.folder / "shard-*.h5")]
    for rank in cluster.start_ranks([0, 0, 1], command, {}):
        done = rank.finish()
        assert done.returncode == 0, done.stderr
        attrs = {"column_attrs": {"X": {"scale_factor": 0.5}}}
        assert json.loads(done.stdout) == [[0, 1, 2, 3, 4, 5, 6, None, 8], attrs]
