"""Groups of Python ranks, on hosts that are namespaces."""

import os
import re
import sys
from pathlib import Path

import pytest
import shmds
import workers


def run_ranks(cluster, places, code):
    ranks = cluster.run_ranks(places, workers.command(code))
    assert [(rank.returncode, rank.stderr) for rank in ranks] == [(0, "")] * len(places)
    workers.wait_until(lambda: not cluster.leftovers())
    return [rank.stdout.splitlines() for rank in ranks]


def test_parts_join_into_a_shard_that_ranks_and_their_workers_read(cluster):
    code = """
        import multiprocessing, pytest, workers
        group = shmds.Group()
        print(group.rank, group.size, group.local_rank, group.local_size)
        part = [
            {"X": np.arange(4), "s": ["a"] * 4, "r": [[1], [2, 3], [], [4]]},
            None,
            {"X": [4, 5, 6, 7], "s": ["long", None] * 2, "r": [[5], [], [], []]},
        ][group.rank]
        ds = shmds.create("d", part, group=group, layout="shard")
        print(ds.local_range, ds.local("X"), list(ds.rows.local()), ds.layout)
        with pytest.raises(shmds.RemoteError, match="replicate"):
            ds["X"]
        assert ds.gather("s", [0, 4, 5]).tolist() == ["a", "long", None]
        assert ds.gather("r", [4, 1]).values.tolist() == [5, 2, 3]
        assert ds.stats()["remote_rows"] > 0 and ds.stats()["transport"] == "tcp"
        with multiprocessing.get_context("fork" if group.rank else "spawn").Pool(1) as pool:
            assert pool.apply(shmds.Dataset.gather, (ds, "X", [7, 0])).tolist() == [7, 0]
            assert pool.apply(workers.inspect, (ds.local("X")[::-1],))[0]
        assert shmds.memory_report(group)["processes"] == 3
        assert shmds.placement(group).local_size == group.local_size
        assert group.allgather(b"x" * group.rank) == [b"", b"x", b"xx"]
    """
    first, second = "range(0, 4) [0 1 2 3] [0, 1, 2, 3]", "range(4, 8) [4 5 6 7] [4, 5, 6, 7]"
    assert run_ranks(cluster, [0, 0, 1], code) == [
        ["0 3 0 2", f"{first} shard"],
        ["1 3 1 2", f"{first} shard"],
        ["2 3 0 1", f"{second} shard"],
    ]


def test_a_group_builds_and_makes_once_and_one_ranks_failure_reaches_all(cluster):
    code = """
        group = shmds.Group()
        together = {"group": group, "layout": "replicate"}

        def build(name, divisor):
            with shmds.build(name, 6, {"X": "i4"}, **together) as draft:
                draft["X"][:] = [row // divisor for row in draft.range]
            return draft.dataset

        for call in (
            lambda: shmds.create("bad", {"X": [print] if group.rank else [1]}, **together),
            lambda: shmds.open_or_create("bad", lambda: {"X": [1 // group.rank]}, **together),
            lambda: build("bad", group.rank),
        ):
            try:
                call()
            except Exception as error:
                print(type(error).__name__, error)
        made = shmds.open_or_create("once", lambda: {"X": [group.rank]}, **together)
        print(build("b", 1)["X"], shmds.open_or_create("once", None, **together)["X"])
    """
    first, second = run_ranks(cluster, [0, 1], code)
    assert re.match("InvalidError rank 1 .*Python objects", first[0]) and "objects" in second[0]
    assert all(line.startswith("ZeroDivisionError") for line in first[1:3])
    assert re.search("rank 0.*ZeroDivision", second[1])
    assert re.match("CancelledError .*rank 0.*discarded", second[2])
    assert first[3:] == second[3:] == ["[0 1 2 3 4 5] [0 1]"]


@pytest.mark.parametrize("layout", ["shard", "replicate"])
def test_each_rank_builds_its_own_rows_with_ragged_and_text_columns(cluster, layout):
    code = f"""
        group = shmds.Group()
        text = [["é", None, ""], [], ["three"], [None, "five"]][group.rank]
        lists = [[[1], [], [2, 3]], [], [[4, 5]], [[], [6]]][group.rank]
        size = sum(len(each.encode()) for each in text if each)
        columns = dict(
            X="i4",
            t=shmds.Spec("utf8", masked=None in text, entries=size),
            r=shmds.Spec("i2", entries=sum(map(len, lists))),
        )
        options = dict(group=group, layout="{layout}", attrs=dict(unit="K"))
        with shmds.build("d", part_rows=len(text), columns=columns, **options) as draft:
            draft["X"], draft["t"], draft["r"] = draft.range, text, lists
        ds = draft.dataset
        print(ds.gather("X", ds.rows), list(ds.gather("t", ds.rows)), ds.attrs["unit"])
        print([row.tolist() for row in ds.gather("r", ds.rows).rows()])
    """
    wanted = [
        "[0 1 2 3 4 5] ['é', None, '', 'three', None, 'five'] K",
        "[[1], [], [2, 3], [4, 5], [], [6]]",
    ]
    assert run_ranks(cluster, [0, 1, 0, 1], code) == [wanted] * 4


def test_a_shard_of_hdf5_strings_has_the_width_of_the_longest_on_any_host(cluster):
    h5py = pytest.importorskip("h5py")
    with h5py.File(cluster.folder / "s.h5", "w") as file:
        file["s"] = ["a", "", "bb", "the longest"]
    code = """
        try:
            ds = shmds.load("d", "s=s.h5:/s", group=shmds.Group(), layout="shard")
        except shmds.UnsupportedError as error:
            print(error)
        else:
            print(len(ds.local_range), ds.gather("s", ds.rows).astype(str).tolist())
    """
    lines = run_ranks(cluster, [0, 1], code)
    if "libhdf5" in lines[0][0]:
        pytest.skip(lines[0][0])
    assert all(re.fullmatch(r"[123] \['a', '', 'bb', 'the longest'\]", line) for (line,) in lines)


def test_a_group_adds_a_files_attrs_to_its_own_though_one_rank_of_a_host_reads(cluster):
    h5py = pytest.importorskip("h5py")
    with h5py.File(cluster.folder / "t.h5", "w") as file:
        file["t"] = [1, 2]
        file["t"].attrs["units"] = "K"
    code = """
        try:
            ds = shmds.load("d", "t=t.h5:/t", group=shmds.Group(), layout="shard", attrs={"a": 1})
        except shmds.UnsupportedError as error:
            print(error)
        else:
            print(ds.attrs["a"], ds.attrs["column_attrs"]["t"]["units"])
    """
    lines = run_ranks(cluster, [0, 0, 1], code)
    if "libhdf5" in lines[0][0]:
        pytest.skip(lines[0][0])
    assert lines == [["1 K"]] * 3


def test_a_part_that_lies_on_two_hosts_keeps_its_own_hosts_rows_in_place(cluster):
    code = """
        def buffer_kib():
            blocks = open("/proc/self/smaps").read().split("/dev/zero (deleted)")[1:]
            return sum(int(block.split("Rss:")[1].split()[0]) for block in blocks)

        group = shmds.Group()
        rows = [1, 1 << 20, 3 << 18][group.rank]
        options = dict(group=group, layout="shard")
        with shmds.build("d", part_rows=rows, columns={"X": "i8"}, **options) as draft:
            before, X = buffer_kib(), draft["X"]
            X[:] = np.arange(draft.range.start, draft.range.stop)
            print(round((buffer_kib() - before) / 1024))
        X[:] = -1
        group.barrier()
        ds = draft.dataset
        assert np.array_equal(ds.local("X"), np.arange(ds.local_range.start, ds.local_range.stop))
    """
    # Rank 1's host keeps the last 2 of its 8 MiB. Rank 2's keeps none of its 6.
    assert run_ranks(cluster, [0, 1, 0], code) == [["0"], ["6"], ["6"]]


def test_make_fills_or_brings_each_ranks_part_and_its_exception_reaches_all(cluster):
    code = """
        group = shmds.Group()

        def make(divisor):
            def fill(draft):
                draft["X"] = [row // divisor for row in draft.range]

            return [{"X": np.array([7])}, shmds.Fill(2, {"X": "i8"}, fill), None][group.rank]

        try:
            shmds.open_or_create("d", lambda: make(0), group=group, layout="shard")
        except Exception as error:
            print(type(error).__name__, error)
        ds = shmds.open_or_create("d", lambda: make(1), group=group, layout="shard")
        print(ds.gather("X", ds.rows))
    """
    first, second, third = run_ranks(cluster, [0, 1, 1], code)
    assert re.match("CancelledError rank 1 .*ZeroDivisionError: .*by zero", first[0])
    assert first == third and second[0].startswith("ZeroDivisionError")
    assert first[1] == second[1] == "[7 1 2]"


def test_a_communicator_joins_ranks_without_a_folder(cluster):
    pytest.importorskip("mpi4py")
    code = """
        from mpi4py import MPI
        group = shmds.Group(MPI.COMM_WORLD)
        ds = shmds.create("d", {"X": [group.rank] * 2}, group=group, layout="shard")
        group.barrier()
        sys.stdout.write(f"{group.rank} {group.host_count} {ds.gather('X', ds.rows)}\\n")
    """
    script = cluster.folder / "job.py"
    script.write_text(workers.command(code)[-1])
    done = cluster.mpirun([1, 1], [sys.executable, "-B", script], {"SHMDS_RENDEZVOUS": None})
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == ["0 2 [0 0 1 1]", "1 2 [0 0 1 1]"]


def test_the_librarys_warnings_go_through_warnings_at_the_callers_line(monkeypatch):
    monkeypatch.setenv("HWLOC_XMLFILE", str(Path(__file__).parents[1] / "place/two-sockets.xml"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.warns(shmds.Warning, match="GPU is idle") as caught:
        place = shmds.placement()
    assert caught[0].filename == __file__ and (place.gpus_on_node, place.gpu) == (2, 0)


def test_a_process_alone_is_a_group_and_gets_its_own_cpus():
    with shmds.Group() as group:
        place = shmds.placement(group)
        assert (group.rank, group.size, place.local_size) == (0, 1, 1)
    assert place.cpus and set(place.cpus) <= os.sched_getaffinity(0)
    assert (
        workers.run("p = shmds.placement(); p.bind(); print(os.sched_getaffinity(0) == {*p.cpus})")
        == "True\n"
    )
    with pytest.raises(shmds.ClosedError):
        group.barrier()


@pytest.mark.parametrize("layout", ["shard", "replicate"])
def test_a_group_streams_parts_that_are_not_in_memory(cluster, layout):
    code = f"""
        import tracemalloc
        group = shmds.Group()
        half = (np.arange(4096, dtype="i4")[:, None] + 8192 * group.rank).repeat(2048, axis=1)
        part = {{"X": shmds.concat([half, half + 4096]), "s": ["x" * group.rank] * 8192}}
        tracemalloc.start()
        ds = shmds.create("d", part, compact=True, group=group, layout="{layout}")
        assert tracemalloc.get_traced_memory()[1] < 16 << 20  # a part has 64 MiB
        rows = [0, 4095, 4096, 8191, 8192, 16383]
        print(ds.gather("X", rows)[:, -1].tolist() == rows, list(ds.gather("s", [0, 8192])))
        group.barrier()
    """
    assert run_ranks(cluster, [0, 1], code) == [["True ['', 'x']"]] * 2


def test_iterators_join_other_parts_and_an_exception_in_one_fails_the_group(cluster):
    code = """
        group = shmds.Group()
        together = {"group": group, "layout": "shard"}

        def part(*divisors):
            blocks = ({"n": [6 // n], "s": ["x" * n], "x": [0.5]} for n in divisors)
            return blocks if group.rank else {"n": [7], "s": [""], "x": [None]}

        for make, data in (shmds.create, part(1, 0)), (shmds.open_or_create, lambda: part(1, 0)):
            try:
                make("bad", data, **together)
            except Exception as error:
                print(type(error).__name__)
        try:
            shmds.create("bad", {"n": [[0.5], np.array([2**53 + group.rank])]}, **together)
        except shmds.InvalidError as error:
            print("column 'n'" in str(error))
        ds = shmds.create("d", part(1, 3), compact=True, **together)
        print(ds.gather("n", ds.rows), list(ds.gather("s", ds.rows)), ds.gather("x", ds.rows).data)
        ds = shmds.create("e", {"s": ["x" if group.rank else None]}, **together)
        print(ds.gather("s", ds.rows).tolist())
        group.barrier()
    """
    rest = ["True", "[7 6 2] ['', 'x', 'xxx'] [nan 0.5 0.5]", "[None, 'x']"]
    assert run_ranks(cluster, [0, 1], code) == [
        ["CancelledError"] * 2 + rest,
        ["ZeroDivisionError"] * 2 + rest,
    ]


def test_the_ranks_categories_keep_their_labels(cluster):
    pytest.importorskip("pandas")
    code = """
        import pandas as pd
        group = shmds.Group()
        part = {"k": pd.Categorical([["b", "a"], ["c", None, "b"]][group.rank])}
        ds = shmds.create("d", part, compact=True, group=group, layout="replicate")
        print(ds.column("k").categories[ds["k"]].tolist())
    """
    assert run_ranks(cluster, [0, 1], code) == [["['b', 'a', 'c', None, 'b']"]] * 2


def test_a_watch_counts_a_groups_dataset_once_for_each_host(cluster):
    code = """
        group, part = shmds.Group(), {"X": np.ones(4 << 20, "u1")}
        with shmds.watch(shmds.create(None, {"X": [1]}), limit=None) as report:
            ds = shmds.create("d", part, group=group, layout="shard", balance=True)
        print(report.datasets_made, round(report.peak_shared_bytes / len(ds.local_range)))
    """
    assert run_ranks(cluster, [0, 0, 1], code) == [["1 1"], ["0 0"], ["1 1"]]
