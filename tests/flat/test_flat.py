"""Flat views in Python, on one host."""

import json
import subprocess
import sys
import textwrap

import pytest

START = """
import contextlib, os, pickle, sys, warnings
import numpy as np, shmds

warnings.simplefilter("error", shmds.Warning)
X = np.random.default_rng(1).random((20_000, 50))  # 8 MB

def make(**more):
    ds = shmds.create("d", {"X": X, **more})
    bag = ds.rows.bootstrap(seed=1, member=0)
    return ds, bag, X[bag.indices()]

@contextlib.contextmanager
def raises(kind, text):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")
"""


@pytest.fixture
def run(tmp_path):
    def run(code, *arguments, before=()):
        (tmp_path / "job.py").write_text(START + textwrap.dedent(code))
        command = [*before, sys.executable, tmp_path / "job.py", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done

    return run


def test_it_equals_a_gather_and_bad_arguments_are_refused(run):
    run("""
    M, counts = np.ma.masked_less(X, 0.1), np.ma.masked_equal(np.arange(len(X)) % 5, 0)
    times = np.arange(len(X)).astype("M8[s]")
    lists = [[1] * (i % 3) for i in range(len(X))]
    ds, bag, expected = make(M=M, counts=counts, times=times, lists=lists)
    A = ds.flat("X", bag, budget=1 << 20)
    assert isinstance(A, np.ndarray) and A.flags.c_contiguous and not A.flags.writeable
    assert np.array_equal(A, expected) and np.allclose(A.T @ A, expected.T @ expected)
    assert not shmds.is_shared(A)
    for column, rows, options in [
        ("X", bag, dict(dtype="float32", scale=3, offset=-1)),
        ("X", bag, dict(features=[9, 0, 9], scale=[1, 2, 3], offset=[0, 0, 5], dtype="float16")),
        ("X", ds.rows, dict(features=slice(10, 20))),
        ("M", bag, dict(features=[3, 4], fill=[-1, -2])),
        ("counts", bag, dict(fill=9, dtype="uint8")),
        ("X", [7, 7, 3], {}),
        ("X", [], {}),
        ("M", bag, dict(fill=-1)),
        ("counts", bag, dict(fill=9)),
        ("times", bag, {}),
    ]:
        ours, theirs = ds.flat(column, rows, **options), ds.gather(column, rows, **options)
        assert ours.dtype == theirs.dtype and np.array_equal(ours, theirs), column
    assert np.array_equal(ds.flat("M"), M.filled(np.nan), equal_nan=True)
    for nan in 0, np.arange(50):  # a gap would be NaN, so it gets what stands for NaN
        assert np.array_equal(ds.flat("M", nan=nan), np.where(M.mask, nan, X))
    with raises(shmds.RangeError, "row 256"):
        shmds.create(None, {"n": np.arange(300)}).flat("n", dtype="uint8")

    for rows, part in (None, X), (ds.rows[5:900], X[5:900]), ([3, 4], X[3:5]):
        assert shmds.is_shared(run := ds.flat("X", rows)) and np.array_equal(run, part)

    for text, column, options in [
        ("fill", "counts", {}),
        ("ragged", "lists", {}),
        ("budget", "X", dict(budget=0)),
        ("budget", "X", dict(budget=-1)),
        ("passes", "X", dict(passes=0)),
        ("fallback", "X", dict(fallback="no")),
    ]:
        with raises(shmds.InvalidError, text):
            ds.flat(column, bag, **options)
    for row in -1, len(X):
        with raises(shmds.RangeError, str(row)):
            ds.flat("X", [row])
    ds.close()
    assert np.array_equal(A, expected)
    """)


def test_it_is_filled_while_the_reader_holds_the_gil_and_warns_with_no_further_call(run):
    run("""
    import time
    ds, bag, expected = make()
    A = ds.flat("X", bag, budget=1 << 20, passes=1)
    never = ds.flat("X", bag[:2000], budget=1, passes=None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(4):
            assert bytes(memoryview(A)) == expected.tobytes()  # which keeps the GIL
        while not caught:
            time.sleep(0.01)
        for _ in range(40):
            assert np.array_equal(never, expected[:2000])
        ds.gather("X", [0])
    assert len(caught) == 1 and caught[0].category is shmds.Warning, caught
    assert "becomes a copy" in str(caught[0].message)
    """)


def test_an_ordinary_user_can_read_it_and_pass_it_back_into_shmds(run, segment_dir):
    segment_dir.chmod(0o777)
    run("""
    import ctypes, errno, tempfile
    make()  # so that all modules are loaded, which the other user may be unable to read
    tempfile.gettempdir()
    if os.geteuid() == 0:
        os.setgid(65534)
        os.setuid(65534)
        ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # dumpable again, as if started by that user
    numbers = np.random.default_rng(2).permutation(len(X))
    ds, bag, expected = make(numbers=numbers, keep=numbers % 3 == 0)
    drawn = bag.indices()

    def fresh(column):
        return ds.flat(column, bag, budget=1, fallback="error")

    assert np.array_equal(fresh("X"), expected)
    assert np.array_equal(shmds.create("copy", {"X": fresh("X")})["X"], expected)
    blocks = (fresh("X")[at : at + 5000] for at in range(0, len(X), 5000))
    assert np.array_equal(shmds.create("blocks", ({"X": it} for it in blocks))["X"], expected)
    assert np.array_equal(ds.gather("X", fresh("numbers")), X[numbers[drawn]])
    assert np.array_equal(ds.flat("X", fresh("numbers")), X[numbers[drawn]])
    kept = np.flatnonzero(numbers[drawn] % 3 == 0)
    assert np.array_equal(ds.rows.where(fresh("keep")).indices(), kept)
    with tempfile.TemporaryFile() as file:
        pickle.dump(fresh("X"), file, protocol=5)
        file.seek(0)
        assert np.array_equal(pickle.load(file), expected)
        if open("/proc/sys/vm/unprivileged_userfaultfd").read() == "0\\n":
            with raises(OSError, os.strerror(errno.EFAULT)):
                os.write(file.fileno(), fresh("X"))
    """)


def test_under_seccomp_it_falls_back_and_the_doctor_says_so(run, build_dir, inspector):
    forbid = build_dir / "tests/flat/forbid"
    code = """
    ds, bag, expected = make()
    with raises(shmds.UnsupportedError, "userfaultfd"):
        ds.flat("X", bag, fallback="error")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        A = ds.flat("X", bag)
    assert len(caught) == 1 and "private copy" in str(caught[0].message)
    assert np.array_equal(A, expected) and not A.flags.writeable
    assert shmds.is_shared(ds.flat("X", fallback="error"))
    """
    run(code, before=[forbid])

    def diagnosis(*before):
        report = json.loads(subprocess.check_output([*before, inspector, "--doctor", "--json"]))
        return next(each for each in report["checks"] if each["name"] == "flat views")

    assert diagnosis()["status"] == "ok"
    assert diagnosis(forbid)["status"] == "note" and "seccomp" in diagnosis(forbid)["fix"]


def test_it_and_its_slices_go_to_workers_by_reference(run):
    pytest.importorskip("joblib")
    run("""
    import multiprocessing
    from multiprocessing.reduction import ForkingPickler

    def look(*arrays):
        views = open("/proc/self/maps").read().count("shmds-flat")
        return views, [np.array(each) for each in arrays]

    def look_at_inherited():
        return np.array(A)

    if __name__ == "__main__":
        import joblib
        ds, bag, expected = make()
        A, expected = ds.flat("X", bag, budget=1 << 20, dtype="f4"), expected.astype("f4")
        cuts = [np.s_[:], np.s_[900:20:-3, 5:9], np.s_[17]]
        parts = [A[cut] for cut in cuts]
        message = ForkingPickler.dumps(parts)
        assert len(message) < 2000
        pickle.loads(message)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert np.array_equal(pool.apply(look_at_inherited), expected)
            results = [pool.apply(look, parts)]
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results.append(pool.apply(look, parts))
        results += joblib.Parallel(2)([joblib.delayed(look)(*parts)])
        for views, arrays in results:
            assert views == 1
            assert all(np.array_equal(got, expected[cut]) for got, cut in zip(arrays, cuts))
    """)


def test_the_search_the_watch_and_the_inspector_call_it_a_copy_only_once_it_is_one(run, inspector):
    code = """
    import json, subprocess
    ds = shmds.create("d", {"y": np.arange(len(X)), "X": X})
    del X
    A = ds.flat("X", ds.rows.shuffle(seed=1, epoch=0), budget=4 << 20, passes=1)
    import ctypes
    ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)  # lets the inspector search

    def inspect(*flags):
        return subprocess.run([sys.argv[1], *flags], stdout=subprocess.PIPE, text=True).stdout

    def listed():
        (dataset,) = json.loads(inspect("--json", "--copies"))["datasets"]
        assert dataset["unsearched"] == []
        return dataset["flat_views"], [copy["where"] for copy in dataset["copies"]]

    view = dict(pid=os.getpid(), column="X", bytes=A.nbytes, budget_bytes=4 << 20)
    view["address"] = hex(A.ctypes.data)
    with shmds.watch(ds, limit=None) as watch:
        A.sum()
    assert watch.peak_private_bytes > 2 << 20 and watch.copies == []
    assert shmds.find_copies(ds) == []
    assert listed() == ([{**view, "is_copy": False}], [])
    assert "FLAT VIEW OF" in inspect() and "become a copy" not in inspect()

    warnings.simplefilter("ignore")
    with raises(shmds.CopyError, "flat view"), shmds.watch(ds):
        for _ in range(4):
            A.sum()
    (copy,) = shmds.find_copies(ds)
    assert (copy.kind, copy.where) == ("reordered", "flat view") and copy.bytes > 0.9 * A.nbytes
    assert listed() == ([{**view, "is_copy": True}], ["flat view"])
    assert "has become a copy" in inspect()
    del A
    assert listed() == ([], [])
    """
    run(code, inspector)
