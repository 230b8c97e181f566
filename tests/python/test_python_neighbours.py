"""The package beside h5py, zarr, scikit-learn and PyTorch."""

import numpy as np
import pytest
import shmds
import workers

X = np.random.default_rng(0).random((40_000, 32))


def test_h5py_files_come_in(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("X", data=X.astype(">f8"), chunks=(3000, 8))
        assert np.array_equal(shmds.create(None, file)["X"], X)


def test_zarr_arrays_come_in():
    array = pytest.importorskip("zarr").array(X, chunks=(3000, 8))
    assert np.array_equal(shmds.create(None, {"X": array})["X"], X)


def test_a_sparse_matrix_is_refused_as_such():
    with pytest.raises(shmds.InvalidError, match="sparse"):
        shmds.create(None, {"X": pytest.importorskip("scipy.sparse").eye(3).tocsr()})


def test_a_watch_catches_the_conversion_inside_scikit_learn():
    tree = pytest.importorskip("sklearn.tree").DecisionTreeClassifier(max_depth=1, max_features=1)
    ds = shmds.create(None, {"X": X, "y": X[:, 0] > 0.5})
    with pytest.raises(shmds.CopyError), shmds.watch(ds) as report:
        tree.fit(ds["X"], ds["y"])
    copy = report.copies[0]
    assert (copy.kind, copy.dtype, copy.file) == ("converted", "float32", __file__)
    assert "sklearn" in copy.where


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_dataloader_workers_get_views_by_reference(method):
    torch = pytest.importorskip("torch")
    ds = shmds.create(None, {"X": X, "t": torch.arange(len(X))})
    options = {"num_workers": 1, "multiprocessing_context": method, "collate_fn": workers.inspect}
    loader = torch.utils.data.DataLoader(ds["X"][::-20_000], batch_size=None, **options)
    assert list(loader) == [(True, X.dtype, row.tolist()) for row in X[::-20_000]]
    assert ds["t"][-1] == len(X) - 1
