"""Reading text, binary and category columns, and attrs."""

import gc
import multiprocessing
import pickle
import tracemalloc
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import shmds
import stored
from stored import WORDS


@pytest.fixture
def ds():
    with stored.table() as made:
        yield made


def test_a_text_column_is_a_sequence_of_str_and_none(ds):
    text = ds["text"]
    assert [text[row] for row in range(-6, 6)] == WORDS * 2
    assert list(text) == text.tolist() == np.asarray(text).tolist() == WORDS
    assert len(text) == 6 and np.asarray(text).dtype == object and shmds.is_shared(text)
    for cut in slice(1, 4), slice(4, 2), slice(None, None, -2), slice(9, None):
        assert list(text[cut]) == WORDS[cut]
    assert text[1:][2:].tolist() == WORDS[3:] and ds["blob"][0] == b"\xff\0"
    assert text[[5, 1, -6]].tolist() == ["dog", None, "žluť"] and text[[]].tolist() == []
    assert text[text == "dog"].tolist() == ["dog"] and (text != "dog").sum() == 5
    assert text == WORDS and text != WORDS[::-1] and "dog" in text
    assert ds.private("text") == ds.local("text") == WORDS
    with pytest.raises(IndexError):
        text[6]
    with pytest.raises(shmds.InvalidError, match="missing"):
        np.asarray(text, "U20")


def test_gathers_samples_and_batches_give_the_same_strings(ds):
    rows = [4, 1, 3, 3, 0]
    wanted = [WORDS[row] for row in rows]
    assert ds.gather("text", rows).tolist() == list(ds.gather("text", ds.rows[rows])) == wanted
    assert ds.gather("text", []).tolist() == [] and ds.gather("blob", [0]).tolist() == [b"\xff\0"]
    column = ds.select(rows)["text"]
    assert list(column) == np.asarray(column).tolist() == wanted and column[1:][0] is None
    assert [row for batch in ds.batches(rows, 2) for row in batch["text"]] == wanted


def test_a_fill_reaches_text_only_if_it_is_text(ds):
    assert ds.gather("text", [1, 5], fill="?").tolist() == ["?", "dog"]
    batch = next(ds.batches([1, 2], 2, fill=0, pad=0))
    assert batch["text"].tolist() == [None, ""] and batch["elev"].tolist() == [0, 700]
    assert next(ds.batches([1], 2, "text", fill=""))["text"].tolist() == [""]
    for wrong in {"fill": 0}, {"fill": "\0"}, {"pad": 0}, {"dtype": "f4"}, {"out": np.empty(9)}:
        with pytest.raises(shmds.InvalidError, match="utf8"):
            ds.gather("text", [0], **wrong)


def test_a_gather_makes_no_object_for_a_row():
    words = [f"row {row}" for row in range(50_000)]
    ds = stored.create(len(words), {"text": stored.strings(words)})
    tracemalloc.start()
    gathered = ds.gather("text", ds.rows[::-1])
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert used < 20 * len(words) and list(gathered) == words[::-1]


def test_rows_far_from_the_mean_size_come_whole_and_keep_no_spare_room():
    ds = stored.create(1000, {"text": stored.strings(["x" * 100_000, *["y"] * 999])})
    assert ds.gather("text", [0, 1, 0]) == ["x" * 100_000, "y", "x" * 100_000]
    short = ds.gather("text", ds.rows[1:])
    assert short == ["y"] * 999 and short.values.base is None
    with pytest.raises(shmds.RangeError, match="-1 is out of range"):
        ds.gather("text", [-1])


def test_codes_have_labels_and_a_missing_code_has_none(ds, segments):
    column = ds.column("kind")
    assert ds["kind"].tolist() == [2, 0, None, 1, 2, 1] and column.ordered
    assert column.categories[ds["kind"]].tolist()[:4] == ["high", "low", None, "medium"]
    assert column.categories[ds["kind"][2]] is None and ds.column("id").categories is None
    assert "int8, masked, 3 categories" in repr(ds) and "utf8, masked\n" in repr(ds)
    ds.close()
    gc.collect()
    assert list(column.categories) == ["low", "medium", "high"]
    assert shmds.memory_report()["datasets"] == 0
    years = stored.numbers(np.array([1], "u1"), labels=stored.numbers(np.array([1999, 2024])))
    assert stored.create(1, {"y": years}).column("y").categories.tolist() == [1999, 2024]


def test_changing_attrs_changes_only_the_callers_copy(ds):
    ds.attrs["units"]["elev"] = "ft"
    assert ds.attrs == {"units": {"elev": "m"}}
    assert shmds.create(None, {"X": [1]}).attrs == {}


def test_dict_gives_the_views_and_len_still_counts_rows(ds):
    assert list(dict(ds)) == list(ds) == ds.columns and dict(ds)["text"] == WORDS
    assert len(ds) == 6 and "text" in ds and 0 not in ds


def test_strings_go_to_workers_by_reference_and_into_files_by_value():
    words = [f"row {row}" if row % 9 else None for row in range(20_000)]
    ds = stored.create(len(words), {"text": stored.strings(words)})
    tail, sample = ds["text"][5:], ds.select([9, 1])["text"]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(shmds.is_shared, (tail,)) and pool.apply(list, (tail,)) == words[5:]
        assert pool.apply(list, (sample,)) == [None, "row 1"]
        assert pool.apply(shmds.Dataset.gather, (ds, "text", [1, 0])) == ["row 1", None]
    message = ForkingPickler.dumps(tail)
    assert len(message) < 2000 and pickle.loads(message)[0] == "row 5"
    saved = pickle.dumps(ds["text"][9000:9003])
    ds.close()
    assert len(saved) < 1000 and pickle.loads(saved) == words[9000:9003]


def test_strata_and_groups_are_the_same_by_name_and_by_view(ds):
    rows = ds.rows[2:]
    for option in "stratify", "groups":
        by_name = rows.fold(0, of=2, seed=3, **{option: "blob"})[1]
        assert list(by_name) == list(rows.fold(0, of=2, seed=3, **{option: ds["blob"]})[1])
    assert len({ds["blob"][row] for row in by_name}) == 1
    assert list(ds.rows.complete("text", "kind")) == [0, 3, 4, 5]
    for values in "text", ds["text"]:
        with pytest.raises(shmds.InvalidError):
            ds.rows.fold(0, of=2, groups=values)
        with pytest.raises(shmds.InvalidError):
            ds.rows.where(values)


def test_an_imputer_sees_nan_where_a_float_is_missing(ds):
    impute = pytest.importorskip("sklearn.impute")
    for values in ds["elev"][:3], ds.gather("elev", [0, 1, 2]):
        assert impute.SimpleImputer().fit_transform(values[:, None]).ravel()[1] == 600


def test_text_is_a_target_for_scikit_learn_but_no_feature():
    learners = pytest.importorskip("shmds.sklearn")
    labels = ["cat"] * 20 + ["dog"] * 20 + [None]
    ds = stored.create(41, {"X": stored.numbers(np.arange(41.0)), "y": stored.strings(labels)})
    for y in "y", ds["y"]:
        model = learners.BaggingClassifier(random_state=0).fit(ds, y, rows=ds.rows.complete())
        assert model.predict([[0], [39]]).tolist() == ["cat", "dog"]
        scores = learners.cross_val_score(model, ds, y, rows=ds.rows.complete(), cv=2)
        assert len(scores) == 2 and min(scores) > 0.6
        with pytest.raises(shmds.InvalidError, match="masked"):
            model.fit(ds, y)
    with pytest.raises(shmds.InvalidError, match="'X' holds strings"):
        model.fit(stored.create(2, {"X": stored.strings(["a", "b"])}), [0, 1])
