"""An exception during `next()`, such as Ctrl-C, loses nothing: the next call gives that item."""

import contextlib
import gc
import itertools
import signal
import sys
import threading
import weakref

import numpy as np
import pytest
import shmds

N = 12


class Interrupt(BaseException):
    """Stands for KeyboardInterrupt, which would end pytest if one escaped."""


@pytest.fixture
def ds():
    masked = np.ma.masked_equal(np.arange(N), 3)
    return shmds.create(None, {"X": np.arange(N), "m": masked, "r": [[0] * i for i in range(N)]})


@contextlib.contextmanager
def interrupted_at_call(number):
    """Raises where Python would run a signal's handler: at the start of a function of shmds."""
    calls = itertools.count()

    def trace(frame, event, argument):
        if frame.f_globals["__name__"].startswith("shmds") and next(calls) == number:
            raise Interrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)


def sampler(name, *arguments):
    pytest.importorskip("torch")
    import shmds.torch

    return getattr(shmds.torch, name)(*arguments, seed=1)


def plain(item):
    return (item.rows if isinstance(item, shmds.Batch) else np.asarray(item)).tolist()


ITERABLES = {
    "batches": lambda ds: ds.batches(ds.rows, 5),
    "prefetched batches": lambda ds: ds.batches(ds.rows, 5, prefetch=2),
    "rows": lambda ds: ds.rows.bootstrap(1, 1, size=5000),
    "sample": lambda ds: ds.select([3, 1, 2])["X"],
    "ragged view": lambda ds: ds["r"],
    "sampler": lambda ds: sampler("Sampler", ds.rows),
    "batch sampler": lambda ds: sampler("BatchSampler", ds.rows, 5),
}


@pytest.mark.parametrize("kind", ITERABLES)
def test_an_iterator_goes_on_after_an_exception_at_any_call(ds, kind):
    expected = [plain(item) for item in ITERABLES[kind](ds)]
    for number in itertools.count():
        iterator, items, interrupted = iter(ITERABLES[kind](ds)), [], False
        try:
            with interrupted_at_call(number):
                items.extend(iterator)
        except Interrupt:
            interrupted = True
        assert [plain(item) for item in (*items, *iterator)] == expected
        if not interrupted:
            break
    assert number > 1


@contextlib.contextmanager
def raising_on_signal():
    def handler(*_):
        raise Interrupt

    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(Interrupt):
            yield
    finally:
        signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("prefetch", [0, 2])
def test_a_signal_during_the_read_is_raised_before_the_iterator_moves(prefetch):
    """The other thread gets the GIL, and so sends its signal, only while a batch is being read."""
    ds = shmds.create(None, {"X": np.zeros((64, 1024), "u1")})
    rows = ds.rows.bootstrap(1, 1, size=10**15)
    batches = ds.batches(rows, 1024, prefetch=prefetch)
    go, interval = threading.Lock(), sys.getswitchinterval()
    arguments = threading.get_ident(), signal.SIGUSR1
    sender = threading.Thread(target=lambda: go.acquire() and signal.pthread_kill(*arguments))
    go.acquire()
    sender.start()
    given, kept = 0, []
    sys.setswitchinterval(1000)
    try:
        with raising_on_signal():
            go.release()
            while True:
                batch = next(batches)
                given += 1
                kept.append(batch)  # releasing a batch would give up the GIL too
                del batch
                if len(kept) == 100:
                    kept.clear()
    finally:
        sys.setswitchinterval(interval)
        sender.join()
    position = 1024 * given
    assert batches.position == position
    for iterator in batches, ds.batches(rows, 1024, start=batches.position):
        assert next(iterator).rows.tolist() == list(rows[position : position + 1024])


def test_closing_after_an_interrupt_leaves_the_position_at_the_batch_not_given(ds):
    batches = ds.batches(ds.rows, 5)
    next(batches)
    with pytest.raises(Interrupt), interrupted_at_call(0):
        next(batches)
    batches.close()
    assert (batches.position, list(batches)) == (5, [])


def test_an_iterator_that_has_ended_or_is_in_a_cycle_keeps_nothing_alive(ds):
    ended, cyclic = ds.select([1])["X"], ds.select([1])["X"]
    iterator, cyclic.iterator = iter(ended), iter(cyclic)
    references = weakref.ref(ended), weakref.ref(cyclic)
    assert list(iterator) == [1]
    del ended, cyclic
    gc.collect()
    assert [reference() for reference in references] == [None, None]
