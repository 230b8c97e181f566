"""Datasets, views and selections on their way to workers, and into files."""

import copy
import gc
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import shmds
import workers

X = np.arange(6000.0).reshape(50, 12, 10)
M = np.ma.masked_where(X % 7 == 0, X)
R = [np.arange(i) for i in range(50)]
SLICES = [
    lambda a: a,
    lambda a: a.T,
    lambda a: a[::-1],
    lambda a: a[3:40:5, None, ::-2, 4].T,
    lambda a: a.swapaxes(0, 1)[-1],
    lambda a: a.reshape(-1)[-1:],
]


@pytest.fixture(scope="module", autouse=True)
def segments(tmp_path_factory):
    """One folder for all: a fork server and loky's workers keep the one that they started with."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("segments")
        patch.setenv("SHMDS_DIR", str(folder))
        yield folder


@pytest.fixture
def ds():
    with shmds.create(None, {"X": X, "m": M, "r": R}) as dataset:
        yield dataset


def send(value):
    return bytes(ForkingPickler.dumps(value))


@pytest.fixture(params=["fork", "spawn", "forkserver", "futures", "loky", "multiprocessing"])
def starmap(request):
    """Maps a function over tuples of arguments in workers of that kind."""
    if request.param == "futures":
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            yield lambda function, jobs: list(executor.map(function, *zip(*jobs)))
    elif request.param in ("loky", "multiprocessing"):
        joblib = pytest.importorskip("joblib")
        with joblib.Parallel(2, backend=request.param, max_nbytes=100) as parallel:
            yield lambda function, jobs: parallel(joblib.delayed(function)(*job) for job in jobs)
    else:
        with multiprocessing.get_context(request.param).Pool(1) as pool:
            yield pool.starmap


def test_workers_get_everything_by_reference_and_leave_no_hold(starmap, segments):
    # Made after the workers, so that none has inherited it.
    ds = shmds.create(None, {"X": X, "m": M, "r": R})

    def arrive(function, values):
        return starmap(function, [(value,) for value in values])

    def shared(arrays):
        return [(True, array.dtype, array.tolist()) for array in arrays]

    for name, array in ("X", X), ("m", M):
        assert arrive(workers.inspect, [f(ds[name]) for f in SLICES]) == shared(
            f(array) for f in SLICES
        )
    parts = [ds["m"].mask.T, ds["X"].view("u1")[1], ds["r"].offsets]
    assert arrive(workers.inspect, parts) == shared(parts)
    assert arrive(workers.inspect, [ds["X"][[1, 2]]]) == [(False, X.dtype, X[1:3].tolist())]
    sample = ds.select([9, 4])
    assert arrive(workers.inspect_row, [ds["r"], sample["m"]]) == shared([R[1], M[4]])
    assert arrive(workers.inspect_sample, [sample]) == shared([X[4]])
    assert arrive(workers.inspect_dataset, [ds]) == shared([X])
    assert shmds.is_shared(arrive(workers.echo, [ds["X"][2:]])[0])

    bags = starmap(workers.bag_of, [(ds.rows, member) for member in (0, 1, 0)])
    assert bags[0] == bags[2] == workers.bag_of(ds.rows, 0) != bags[1]
    del parts, sample
    gc.collect()  # joblib keeps its last result in a cycle
    ds.close()
    workers.wait_until(lambda: not list(segments.iterdir()))


def test_a_message_is_small_whatever_the_array(ds):
    for value in ds, ds["X"], ds["m"].T, ds["r"], ds.select(ds.rows)["X"]:
        message = send(value)
        assert len(message) < 1000 and len(pickle.loads(message)) == len(value)


def test_the_sender_holds_until_the_message_is_unpickled(segments):
    with shmds.create("sent", {"X": X}) as ds:
        message = send(ds["X"][1, 2])
    output = workers.run(f"import pickle; print(pickle.loads({message!r})[3])")
    assert output == "143.0\n"
    shmds.create("sent", {"X": X})  # the name is free at once
    assert not list(segments.iterdir())


def test_the_senders_exit_ends_its_hold_and_then_first_use_fails(segments):
    output = workers.run("""
        from multiprocessing.reduction import ForkingPickler
        ds = shmds.create("sent", {"X": [1, 2], "m": [1, None]})
        print(bytes(ForkingPickler.dumps((ds, ds["X"], ds["m"], ds.select([0])["X"]))).hex())
    """)
    assert not list(segments.iterdir())
    with shmds.create("sent", {"X": [3, 4], "m": [3, None]}):  # the name, but not the id
        ds, *arrays = pickle.loads(bytes.fromhex(output))
    assert ds.name == "sent" and "unavailable" in repr(ds)
    uses = [len, np.asarray, np.sum, lambda a: a[0], lambda a: a.shape, lambda a: 1 + a]
    for use, value in [(len, ds), *((use, array) for use in uses for array in arrays)]:
        with pytest.raises(shmds.NotFoundError, match="sent"):
            use(value)


def test_a_forked_child_does_not_inherit_the_holds_of_messages(segments):
    with shmds.create("sent", {"X": X}) as ds:
        message = send(ds)
    context = multiprocessing.get_context("fork")
    started, done = context.Event(), context.Event()
    child = context.Process(target=lambda: (started.set(), done.wait()))
    child.start()
    try:
        started.wait()
        pickle.loads(message).close()
        assert not list(segments.iterdir())
    finally:
        done.set()
        child.join()


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_plain_pickle_takes_arrays_by_value_and_needs_no_shmds(ds, protocol):
    for view, array in (ds["X"].T, X.T), (ds["m"][::2], M[::2]), (ds.select([3])["X"], [X[3]]):
        saved = pickle.dumps(view, protocol)
        loaded = pickle.loads(saved)
        assert b"shmds" not in saved and type(loaded) is type(array)
        assert np.ma.asarray(loaded).tolist() == np.ma.asarray(array).tolist()


def test_files_written_by_joblib_do_not_dangle(ds, tmp_path, segments):
    joblib = pytest.importorskip("joblib")
    joblib.dump({"X": ds["X"].T, "m": ds["m"]}, tmp_path / "saved")
    ds.close()
    assert not list(segments.iterdir())
    loaded = joblib.load(tmp_path / "saved")
    assert np.array_equal(loaded["X"], X.T) and loaded["m"].tolist() == M.tolist()


def test_plain_pickle_takes_a_dataset_as_a_reference_that_holds_nothing(ds, segments):
    saved = pickle.dumps(ds)
    with copy.deepcopy(ds) as twin:
        ds.close()
        assert len(twin) == len(pickle.loads(saved)) == 50
    assert not list(segments.iterdir())
    with pytest.raises(shmds.ClosedError):
        len(pickle.loads(send(ds)))


def test_a_pickle_saved_by_the_first_release_still_loads():
    sample = pickle.loads(
        b"\x80\x04\x95\xa6\x00\x00\x00\x00\x00\x00\x00\x8c\x05shmds\x94\x8c\x06Sample\x94\x93\x94)"
        b"\x81\x94}\x94(\x8c\x08_dataset\x94h\x00\x8c\x10_restore_dataset\x94\x93\x94\x8c\x04kept"
        b"\x94\x8c\x07default\x94C\x10\x91>m\xf0\xf6&\x9f\x93aC\xae\x1e\xfc\x96\xcag\x94\x87\x94R"
        b"\x94\x8c\x04rows\x94h\x00\x8c\r_restore_rows\x94\x93\x94C\x16shmdsrow\x01\x00\xe8\x07\x06"
        b"\x04\x07\x03\x01\x00\xe9\x0337\x94h\x08h\th\n\x87\x94\x86\x94R\x94ub."
    )
    assert list(sample.rows) == [482, 724, 50, 316]
    with pytest.raises(shmds.NotFoundError, match="kept"):
        sample["X"]
