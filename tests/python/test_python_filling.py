"""Filling ragged and text columns in place, from `build` and from `open_or_create`."""

import numpy as np
import pytest
import shmds

COLUMNS = {
    "t": shmds.Spec("utf8", masked=True, entries=3),
    "b": shmds.Spec("binary", entries=2),
    "r": shmds.Spec("f4", (2,), entries=1),
}


def fill(draft):
    draft["t"], draft["b"], draft["r"] = ["aé", None], [b"", b"\0\xff"], iter([[], [[1, 2]]])


def assert_filled(ds):
    assert (list(ds["t"]), list(ds["b"])) == (["aé", None], [b"", b"\0\xff"])
    assert [row.tolist() for row in ds.gather("r", ds.rows).rows()] == [[], [[1, 2]]]


def test_a_build_takes_rows_of_text_and_keeps_its_attrs():
    attrs = {"scale": np.float32(0.5), "axes": ("é", np.arange(2))}
    with shmds.build(None, part_rows=2, columns=COLUMNS, attrs=attrs) as draft:
        fill(draft)
    assert_filled(draft.dataset)
    assert draft.dataset.attrs == {"scale": 0.5, "axes": ["é", [0, 1]]}


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("t", ["ab", "cd"], "2 rows of 3 bytes in all, but was given 2 of 4"),
        ("t", ["abc"], "was given 1 of 3"),
        ("t", "ab", "a sequence of strings"),
        ("t", ["abc", 7], "row 1 of column 't' is int"),
        ("b", [b"ab", None], "row 1 of column 'b' is NoneType"),
        ("r", [[], []], "2 rows of 1 entries"),
    ],
)
def test_rows_that_do_not_fit_their_column_are_refused(column, values, message):
    with pytest.raises(shmds.InvalidError, match=message), shmds.build(None, 2, COLUMNS) as draft:
        draft[column] = values


def test_a_build_needs_one_number_of_rows_and_the_size_of_its_text():
    for rows in ({}, {"rows": 2, "part_rows": 2}):
        with pytest.raises(TypeError, match="part_rows="):
            shmds.build(None, columns=COLUMNS, **rows)
    with pytest.raises(shmds.InvalidError, match="'t' needs its size"):
        shmds.build(None, 2, {"t": "utf8"})


@pytest.mark.parametrize("attrs", [{1: 2}, {"a": float("nan")}, {"a": {3}}, [1]])
def test_attrs_that_json_would_change_are_refused(attrs):
    with pytest.raises(shmds.InvalidError, match="attrs"):
        shmds.build(None, 2, COLUMNS, attrs=attrs)


def test_a_fill_runs_once_and_its_draft_closes_with_it():
    drafts = []
    made = shmds.Fill(2, COLUMNS, lambda draft: (fill(draft), drafts.append(draft)))
    first, second = (shmds.open_or_create("filled", lambda: made) for _ in range(2))
    assert_filled(second)
    assert len(drafts) == 1 and first.id == second.id
    with pytest.raises(shmds.ClosedError):
        drafts[0]["t"]


def test_a_fill_that_fails_leaves_the_name_free():
    with pytest.raises(shmds.InvalidError, match="open_or_create seals"):
        shmds.open_or_create("filled", lambda: shmds.Fill(2, COLUMNS, lambda draft: draft.seal()))
    assert_filled(shmds.open_or_create("filled", lambda: shmds.Fill(2, COLUMNS, fill)))
