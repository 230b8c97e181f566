"""find_copies, watch and memory_report."""

import inspect
import multiprocessing
import pickle
import threading

import numpy as np
import pytest
import shmds

ROWS = 50_000
ORDER = np.random.default_rng(1).permutation(ROWS)
COPIERS = {
    "whole": lambda X: X.copy(),
    "reordered": lambda X: X[ORDER],
    "subset": lambda X: X[ORDER % 2 == 0],
    "converted": lambda X: X.astype("float32"),
    "transposed": lambda X: np.asfortranarray(X),
}


@pytest.fixture
def ds():
    with shmds.create(None, {"X": np.random.default_rng(2024).random((ROWS, 32))}) as dataset:
        yield dataset


def origin(copier):
    return f"{__file__}:{copier.__code__.co_firstlineno}"


@pytest.mark.parametrize("kind", COPIERS)
def test_a_numpy_copy_is_found_with_its_line_until_it_is_freed(ds, kind):
    array = COPIERS[kind](ds["X"])
    (copy,) = shmds.find_copies(ds)
    assert (copy.column, copy.kind, copy.where) == ("X", kind, origin(COPIERS[kind]))
    assert copy.bytes == pytest.approx(array.nbytes, rel=0.2)
    assert shmds.find_copies(ds, min_bytes=2 * array.nbytes) == []
    del array
    assert shmds.find_copies(ds) == []


def test_a_pickle_is_found_with_its_line(ds):
    with shmds.watch(ds, limit=None) as report:
        saved, line = pickle.dumps(ds["X"]), inspect.currentframe().f_lineno
    (copy,) = shmds.find_copies(ds)
    assert copy.bytes == pytest.approx(len(saved), rel=0.1)
    for found in copy, report.copies[0]:
        assert found.where.endswith(f"the pickle made at {__file__}:{line}")


def test_slices_and_unrelated_arrays_are_not_copies(ds):
    arrays = ds["X"][::2].T, ds.private("X"), np.random.default_rng(5).random((ROWS, 32))
    assert all(array.sum() for array in arrays) and shmds.find_copies(ds) == []


def test_a_thread_that_takes_a_view_gets_lines_too(ds):
    kept = []
    thread = threading.Thread(target=lambda: kept.append(COPIERS["whole"](ds["X"])))
    thread.start()
    thread.join()
    assert [copy.where for copy in shmds.find_copies(ds)] == [origin(COPIERS["whole"])]


@pytest.mark.parametrize("kind", COPIERS)
def test_a_watch_catches_a_copy_that_is_freed_at_once(ds, kind):
    with pytest.raises(shmds.CopyError, match=origin(COPIERS[kind])), shmds.watch(ds) as report:
        COPIERS[kind](ds["X"])
    assert report.copies[0].kind == kind and report.peak_private_bytes > 0.4 * ds.nbytes


def test_growth_that_is_no_copy_is_told_apart(ds):
    with pytest.raises(shmds.GrowthError) as caught, shmds.watch(ds) as report:
        np.ones(ds.nbytes, "u1")
    assert type(caught.value) is shmds.GrowthError and report.copies == []


def test_work_in_batches_stays_within_the_limit_and_the_watch_then_lets_go(ds, segments):
    with shmds.watch(ds, limit=0.25) as report:
        for batch in ds.batches(ds.rows.shuffle(1, 1), 256):
            batch["X"].sum()
    ds.close()
    assert report.copies == [] and not list(segments.iterdir())


def test_without_a_limit_a_watch_only_reports_and_the_blocks_exception_wins(ds):
    with shmds.watch(ds, limit=None) as report:
        kept, line = ds["X"].copy(), inspect.currentframe().f_lineno
    assert (report.copies[0].file, report.copies[0].line) == (__file__, line)
    with pytest.raises(ZeroDivisionError), shmds.watch(ds):
        kept = kept.copy(), 1 / 0


def test_the_hook_keeps_arrays_whole_when_they_are_resized_or_zeroed(ds):
    array = np.arange(100_000)
    array.resize(300_000, refcheck=False)
    assert array.sum() == sum(range(100_000)) and not np.zeros(300_000).any()


def test_eight_workers_that_touch_all_the_data_count_it_once(ds):
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(9, timeout=60)

    def touch():
        ds["X"].sum()
        barrier.wait()
        barrier.wait()

    children = [context.Process(target=touch) for _ in range(8)]
    [child.start() for child in children]
    barrier.wait()
    host, own = shmds.memory_report(), shmds.memory_report("process")
    barrier.wait()
    [child.join() for child in children]
    assert (host["processes"], own["processes"], host["datasets"]) == (9, 1, 1)
    assert host["shared_bytes"] == pytest.approx(ds.nbytes, rel=0.2)
    assert host["rss_bytes"] > 8 * ds.nbytes
