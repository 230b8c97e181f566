"""Derived datasets from Python: the kinds of results, staleness, memory, and groups."""

import os
import textwrap

import numpy as np
import pytest
import shmds
import workers


def doubled(batch):
    return {"X": 2 * batch["X"]}


def never(batch):
    raise AssertionError("it should have been there already")


def test_every_kind_of_column_passes_through_and_batches_can_be_kept():
    table = {
        "X": np.arange(20.0).reshape(10, 2),
        "masked": np.ma.masked_equal(np.arange(10), 8),
        "ragged": [list(range(row % 4)) for row in range(10)],
        "text": [None if row == 5 else "é" * row for row in range(10)],
    }
    ds, kept = shmds.create(None, table, compact=True), []
    child = ds.derive(
        "child", lambda it: kept.append(it) or it, batch_size=3, compact=True, attrs={"a": 1}
    )
    assert [child.column(name) for name in child] == [ds.column(name) for name in table]
    ds.close()
    assert child["X"].tolist() == table["X"].tolist()
    assert child["masked"].tolist() == table["masked"].tolist()
    assert [row.tolist() for row in child["ragged"]] == table["ragged"]
    assert (child["text"].tolist(), child.attrs) == (table["text"], {"a": 1})
    assert [(type(it), it.position) for it in kept] == [(shmds.Batch, at) for at in (0, 3, 6, 9)]
    assert np.concatenate([it["X"] for it in kept]).tolist() == table["X"].tolist()
    assert np.concatenate([it.rows for it in kept]).tolist() == list(range(10))


def test_a_later_batch_may_bring_a_mask_wider_strings_or_only_gaps():
    def function(batch):
        assert list(batch) == ["y"]
        rows = batch["y"].tolist()
        return {"n": [row if row < 3 else None for row in rows], "s": ["x" * row for row in rows]}

    ds = shmds.create(None, {"X": np.ones(6), "y": np.arange(6)})
    child = ds.derive("child", function, columns="y", batch_size=2)
    assert child["n"].tolist() == [0, 1, 2, None, None, None]
    assert child["s"].tolist() == ["x" * row for row in range(6)]


def test_frames_with_other_columns_are_never_joined_by_position():
    pd = pytest.importorskip("pandas")
    ds = shmds.create(None, {"kind": list("abbc")})
    with pytest.raises(shmds.InvalidError, match=r"frame of \['a', 'b'\].*\['b', 'c'\]"):
        ds.derive(None, lambda it: {"X": pd.get_dummies(it["kind"].tolist())}, batch_size=2)
    frame = pd.DataFrame({"a": [1], "b": [2]})
    with pytest.raises(shmds.InvalidError, match="same order"):
        shmds.create(None, iter([{"X": frame}, {"X": frame[["b", "a"]]}]))
    assert shmds.create(None, iter([{"X": frame}] * 2))["X"].tolist() == [[1, 2]] * 2


@pytest.mark.parametrize(
    ("values", "message"),
    [([None, None, "a", "b"], "began with only None"), ([[1], [1, 2], [3], [4]], "are arrays")],
)
def test_lists_that_mislead_about_their_type_are_named_as_the_cause(values, message):
    ds = shmds.create(None, {"n": range(4)})
    with pytest.raises(shmds.InvalidError, match=message):
        ds.derive(None, lambda it: {"v": values[it.position :][:2]}, batch_size=2)


def test_a_stale_result_is_not_reused_for_other_columns_or_a_later_program():
    ds = shmds.create("parent", {"a": [1], "b": [2]})
    child = ds.derive("child", dict, key="v1", columns="a")
    with pytest.raises(shmds.ConflictError, match="other columns"):
        ds.derive("child", dict, key="v1", columns="b")
    assert list(child) == ["a"]
    with pytest.raises(shmds.InvalidError, match="give a key"):
        ds.derive("child", dict, lifetime="persistent")
    with pytest.raises(shmds.ConflictError, match="not derived"):
        ds.derive("parent", dict)


def test_an_empty_parent_gives_the_columns_of_an_empty_batch():
    child = shmds.create(None, {"X": np.ones((0, 3), "f4")}).derive("child", doubled)
    assert (child["X"].shape, child["X"].dtype) == ((0, 3), "f4")


def sparse(X):
    return {"X": pytest.importorskip("scipy.sparse").csr_matrix(X), "y": X}


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (lambda X: {"X": X[1:], "y": X[1:]}, "gave 3 rows for the batch at row 4, which has 4"),
        (lambda X: {"X": X, "y": X[1:]}, "equal numbers of rows"),
        (lambda X: {"X": X.astype("f4"), "y": X}, r"is float64 \(2\), but .* is float32"),
        (lambda X: {"X": X[:, :1], "y": X}, r"is float64 \(2\), but .* is float64 \(1\)"),
        (lambda X: {"X": X}, "gave 1 columns for the batch at row 4, but 2 before"),
        (lambda X: {"X": X, "z": X}, 'column "z" for the batch at row 4, but not before'),
        (lambda X: {}, "no columns"),
        (lambda X: X, "give a dictionary"),
        (lambda X: None, "give a dictionary"),
        (sparse, "sparse; use toarray"),
    ],
)
def test_a_wrong_result_is_named_and_leaves_nothing(later, message, segments):
    ds = shmds.create(None, {"X": np.ones((10, 2))})
    with pytest.raises(shmds.InvalidError, match=message):
        ds.derive(
            "child",
            lambda it: later(it["X"]) if it.position else {"X": it["X"], "y": it["X"]},
            batch_size=4,
        )
    assert len(os.listdir(segments)) == 1


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt()])
def test_the_functions_own_exception_arrives_and_the_name_is_free_again(error):
    def function(batch):
        raise error

    ds = shmds.create(None, {"X": [1, 2]})
    with pytest.raises(type(error)) as caught:
        ds.derive("child", function)
    assert caught.value is error
    assert ds.derive("child", doubled)["X"].tolist() == [2, 4]


def test_wrong_arguments_are_named():
    ds = shmds.create("parent", {"X": [1, 2]})
    with pytest.raises(shmds.ColumnError):
        ds.derive("child", doubled, columns=["y"])
    with pytest.raises(shmds.InvalidError, match="leave out the layout"):
        ds.derive("child", doubled, layout="shard")
    with pytest.raises(shmds.InvalidError, match="batch_size is 0"):
        ds.derive("child", doubled, batch_size=0)
    with pytest.raises(shmds.ConflictError):
        ds.derive("parent", doubled)


def test_the_same_files_loaded_again_reuse_it_until_they_change(tmp_path):
    def chain(name, function):
        with shmds.load(name, str(tmp_path / "X.npy")) as ds:
            return ds.derive(f"{name}-middle", doubled, "v1").derive("child", function, "v1")

    np.save(tmp_path / "X.npy", [1, 2])
    first = shmds.load("first", str(tmp_path / "X.npy")).derive("direct", doubled)
    assert shmds.load("second", str(tmp_path / "X.npy")).derive("direct", never).id == first.id
    child = chain("a", doubled)
    assert chain("a", never).id == child.id
    np.save(tmp_path / "new.npy", [3, 4])
    os.replace(tmp_path / "new.npy", tmp_path / "X.npy")
    with pytest.raises(shmds.ConflictError, match="derived from another dataset"):
        chain("a", never)


def test_a_parent_that_is_made_again_counts_as_the_same_only_by_its_name_and_key():
    def parent(name, key):
        return shmds.open_or_create(name, lambda: {"X": [1, 2]}, key)

    keyed, plain = parent("p", "v1").derive("k", doubled), parent("p", None).derive("n", doubled)
    assert parent("p", "v1").derive("k", never).id == keyed.id
    for name, key, child in ("p", "v2", keyed), ("q", "v1", keyed), ("p", None, plain):
        with pytest.raises(shmds.ConflictError):
            parent(name, key).derive(child.name, never)
    grandchild = parent("p", "v1").derive("middle", doubled).derive("last", doubled)
    with pytest.raises(shmds.ConflictError):  # without a key, "middle" may be anything
        parent("p", "v1").derive("middle", dict).derive(grandchild.name, never)


# Progress is reported after every 16 MiB that is reserved, which is when the peak would come.
PEAK = """
def status(field):
    with open("/proc/self/status") as file:
        return 1024 * next(int(line.split()[1]) for line in file if line.startswith(field))

kept = []

def check_peak(ds, group=None):
    def widen(batch):
        return {"X": np.repeat(batch["X"], 1024).reshape(-1, 1024)}

    peak, used = 0, lambda: status("RssAnon") + shutil.disk_usage(os.environ["SHMDS_DIR"]).used
    def sample(*report):
        nonlocal peak
        peak = max(peak, used())

    start = used()
    child = ds.derive(None, widen, group=group, batch_size=256, progress=sample)
    size = child.local("X").nbytes
    assert size == 96 << 20 and (child.local("X")[:, -1] == ds.local("X")).all()
    assert 0.8 * size < peak - start < size + (32 << 20), (peak - start) / size
    kept.append(child)  # or its memory would come back during the next check
"""


def run_ranks(cluster, places, code, prelude=""):
    start = "import shutil\nfrom unittest import TestCase\nraises = TestCase().assertRaisesRegex\n"
    code = f"{start}{prelude}group = shmds.Group()\n{textwrap.dedent(code)}\ngroup.barrier()"
    ranks = cluster.run_ranks(places, workers.command(code))
    assert [(rank.returncode, rank.stderr) for rank in ranks] == [(0, "")] * len(places)
    workers.wait_until(lambda: not cluster.leftovers())


def test_it_takes_its_own_size_and_a_block_alone_and_in_a_group(cluster):
    code = """
        X = np.arange(12288.0)
        if group.rank == 0:
            check_peak(shmds.create(None, {"X": X}))
        check_peak(shmds.create(None, {"X": X}, group=group, layout="shard"), group)
        half = {"X": X[group.rank :: 2]}
        check_peak(shmds.create(None, half, group=group, layout="replicate"), group)
    """
    run_ranks(cluster, [0, 1], code, PEAK)


@pytest.mark.parametrize("places", [[0, 0, 1], [0, 1, 0]])
def test_a_group_gives_each_host_the_rows_that_it_has_of_the_parent(cluster, places):
    code = """
        seen = []

        def function(batch):
            rows = batch["X"].tolist()
            assert rows == batch.rows.tolist() and rows[:1] in ([], [batch.position])
            seen.extend(rows)
            lengths = batch["X"] % 3
            return {
                "X": np.ma.masked_equal(batch["X"], 49) if 49 in rows else batch["X"],
                "s": batch["X"].astype(f"U{len(str(max(rows, default=0)))}"),
                "r": shmds.Ragged(batch["X"].repeat(lengths), np.append(0, lengths.cumsum())),
                "random": np.random.default_rng().random(len(rows)),
            }

        for layout, counts in [
            ("shard", [3, 40, 7]), ("shard", [0, 50, 0]), ("shard", [0, 0, 50]),
            ("shard", [0, 0, 0]), ("replicate", [3, 40, 7]),
        ]:
            rows, seen[:] = range(sum(counts)), []
            part = np.arange(counts[group.rank]) + sum(counts[: group.rank])
            ds = shmds.create(None, {"X": part}, group=group, layout=layout)
            child = ds.derive(f"of-{ds.name}", function, "v1", group=group, batch_size=4)
            assert (child.layout, child.local_range) == (layout, ds.local_range)
            assert ds.derive(child.name, lambda _: 1 / 0, "v1", group=group).id == child.id
            assert ds.stats()["remote_rows"] == 0
            assert sorted(b"".join(group.allgather(bytes(seen)))) == list(rows)
            ds.close()
            assert child.gather("X", child.rows).tolist() == [*rows[:49], None][: len(rows)]
            assert child.gather("s", child.rows).tolist() == list(map(str, rows))
            ragged = child.gather("r", child.rows).rows()
            assert [it.tolist() for it in ragged] == [[it] * (it % 3) for it in rows]
            assert len(set(group.allgather(child.gather("random", child.rows).tobytes()))) == 1
    """
    run_ranks(cluster, places, code)


def test_a_failure_on_one_host_or_a_wrong_group_reaches_all_and_leaves_nothing(cluster):
    code = """
        ds, other = (shmds.create(it, {"X": [1, 2]}, group=group, layout="shard") for it in "ab")
        odd = group.rank
        with raises(shmds.InvalidError, "is a shard.* pass the group"):
            ds.derive("child", dict)
        with raises(ZeroDivisionError if odd else shmds.CancelledError, "division"):
            ds.derive("child", lambda it: {"X": it["X"] * (1 / (1 - odd))}, group=group)
        with raises(shmds.InvalidError, "rank 1 does not fit"):
            ds.derive("child", lambda it: {"X": it["X"] * (1.0 if odd else 1)}, group=group)
        with raises(shmds.InvalidError, "equally long"):
            ds.derive("child", lambda it: {"XY"[odd]: it["X"]}, group=group)
        with raises(shmds.InvalidError, "rank 1 passes another key"):
            ds.derive("child", dict, str(odd), group=group)
        with raises(shmds.InvalidError, "rank 1 passes another dataset"):
            (other if odd else ds).derive("child", dict, group=group)
        with shmds.Group(rank=1 - odd, size=2, tag="reversed") as reverse:
            with raises(shmds.InvalidError, "in another order"):
                ds.derive("child", dict, group=reverse)
        assert len(os.listdir(os.environ["SHMDS_DIR"])) == 2
        child = ds.derive("child", dict, group=group)
        with raises(shmds.ConflictError, "derived from another dataset"):
            other.derive("child", dict, group=group)
    """
    run_ranks(cluster, [0, 1], code)
