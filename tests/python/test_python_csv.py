"""CSV files as people save them give the clean file's values, or a message with the option."""

import gzip
import re
from pathlib import Path

import pyarrow as pa
import pytest
import shmds
from pyarrow.csv import ISO8601, ConvertOptions, ParseOptions, ReadOptions

CLEAN = 'id,name,size\n1,Zoë,0.5\n2,"a ""b""",\n3,NA,1.25\n'
WANTED = {"id": [1, 2, 3], "name": ["Zoë", 'a "b"', "NA"], "size": [0.5, None, 1.25]}
SMALL_BLOCKS = {"read_options": ReadOptions(block_size=64)}

pytestmark = pytest.mark.filterwarnings("error::shmds.Warning")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text, path="t.csv", **options):
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return pa.table(shmds.load(None, path, **options)).to_pydict()


def typed(**types):
    return {"convert_options": ConvertOptions(column_types=types)}


def delimiter(character):
    return {"parse_options": ParseOptions(delimiter=character)}


def reading(**options):
    return {"read_options": ReadOptions(**options)}


def test_forms_that_need_no_option():
    assert load(CLEAN) == WANTED
    assert load("\ufeff" + CLEAN) == WANTED
    assert load(CLEAN.replace("\n", "\r\n")) == WANTED
    assert load("\n" + CLEAN.replace("\n", "\n\n")) == WANTED
    assert load(CLEAN.rstrip()) == WANTED
    assert load(CLEAN.replace(",", "\t"), "t.tsv") == WANTED
    assert load(gzip.compress(CLEAN.encode()), "t.csv.gz") == WANTED
    assert load(CLEAN, "t.dat", **delimiter(",")) == WANTED
    assert load(CLEAN, columns=["size", "id"]) == {"size": WANTED["size"], "id": WANTED["id"]}


@pytest.mark.parametrize(
    ("text", "named", "options"),
    [
        (CLEAN.replace(",", ";"), "delimiter=", delimiter(";")),
        (CLEAN.replace(",", "\t"), "delimiter=", delimiter("\t")),
        (
            CLEAN.replace(",", ";").replace(".", ","),
            "delimiter=",
            {**delimiter(";"), "convert_options": ConvertOptions(decimal_point=",")},
        ),
        ("Sizes\n" + CLEAN, "skip_rows=", reading(skip_rows=1)),
        ("Sizes,,\n" + CLEAN, "skip_rows=", reading(skip_rows=1)),
        (CLEAN.encode("utf-16"), 'encoding="utf-16"', reading(encoding="utf-16")),
        (CLEAN.encode("utf-16-le"), 'encoding="utf-16"', reading(encoding="utf-16-le")),
        (CLEAN.encode("cp1252"), "encoding=", reading(encoding="cp1252")),
        (CLEAN.partition("\n")[2], "column_names=", reading(column_names=list(WANTED))),
        (
            CLEAN + "  \n",
            "lines of spaces.*invalid_row_handler=",
            {"parse_options": ParseOptions(invalid_row_handler=lambda row: "skip")},
        ),
        (
            CLEAN + "3 rows\n",
            "invalid_row_handler=",
            {"parse_options": ParseOptions(invalid_row_handler=lambda row: "skip")},
        ),
    ],
)
def test_the_option_that_a_message_names_gives_the_clean_values(text, named, options):
    with pytest.raises(shmds.FormatError, match=f"^t.csv: .*{named}"):
        load(text)
    assert load(text, **options) == WANTED


def test_a_type_may_change_late_in_the_file():
    found = load("a,b,c\n" + "1,,x\n" * 99 + "0.5,7,x\n", **SMALL_BLOCKS)
    assert (found["a"], found["b"]) == ([1] * 99 + [0.5], [None] * 99 + [7])
    with pytest.warns(shmds.Warning, match=r""""a" .* because of '\?'.*null_values"""):
        assert load("a,b\n" + "1,x\n" * 99 + "?,x\n", **SMALL_BLOCKS)["a"] == ["1"] * 99 + ["?"]


@pytest.mark.parametrize(
    "value",
    [
        "007",
        "+420123456789",
        "-01.5",
        "0xFFFFFFFFFFFFFFFF",
        str(2**64 - 1),
        str(10**30 + 1),
        "12E345",
    ],
)
def test_a_number_that_would_change_is_refused(value):
    text = "a,b\n" + "1,x\n" * 99 + f"{value},x\n"
    with pytest.raises(shmds.FormatError, match=f"\"a\" has '{re.escape(value)}'.*column_types"):
        load(text, **SMALL_BLOCKS)
    assert load(text, **typed(a=pa.string()))["a"][-1] == value


def test_files_share_their_types_unless_a_value_would_change():
    Path("1.csv").write_text("a,b\n1,\n")
    Path("2.csv").write_text("a,b\n0.5,x\n")
    assert pa.table(shmds.load(None, "*.csv")).to_pydict() == {"a": [1, 0.5], "b": ["", "x"]}
    Path("3.csv").write_text(f"a,b\n{2**53 + 1},y\n")
    with pytest.raises(shmds.FormatError, match=r"3.csv.*float64 would round"):
        shmds.load(None, "*.csv")
    Path("3.csv").write_text("a,b\nx,y\n")
    with pytest.raises(shmds.FormatError, match=r"in 2.csv, but string in 3.csv.*column_types"):
        shmds.load(None, "*.csv")


def test_quoted_line_breaks_are_kept_and_an_open_quote_swallows_no_rows():
    assert load("a,b\n" + '1,"x\n2,y"\n' * 99, **SMALL_BLOCKS)["b"] == ["x\n2,y"] * 99
    text = 'a,b\n1,"x\n2,y\n'
    for columns in None, ["a"]:
        with pytest.raises(shmds.FormatError, match="quote_char=False"):
            load(text, columns=columns)
    assert load(text, parse_options=ParseOptions(quote_char=False))["b"] == ['"x', "y"]


@pytest.mark.parametrize("text", ['a,b\n1,"x\n2,y\n3,z', 'a,b\n1,"x\n2,y\n3,"z"\n4,w\n'])
def test_an_open_quote_is_found_without_a_last_line_break_and_before_other_quotes(text):
    with pytest.raises(shmds.FormatError, match=r'"b".*quote_char=False'):
        load(text)
    assert load(text, parse_options=ParseOptions(quote_char=False))["a"][:3] == [1, 2, 3]


def test_a_quote_inside_a_value_is_plain_text():
    assert load('a,b\n1,5" disk\n2,y')["b"] == ['5" disk', "y"]


def test_semicolons_are_noticed_although_each_line_has_one_comma():
    text = "name;size, cm\nx;2,5\n"
    with pytest.raises(shmds.FormatError, match="delimiter="):
        load(text)
    found = load(text, **delimiter(";"), convert_options=ConvertOptions(decimal_point=","))
    assert found == {"name": ["x"], "size, cm": [2.5]}
    assert load("a;b,c\nx,1\n", **delimiter(",")) == {"a;b": ["x"], "c": [1]}


def test_a_file_of_one_column_must_say_what_is_ambiguous():
    assert load("a\n1\n2\n") == {"a": [1, 2]}
    assert load("a\nx\n", columns=["a"]) == {"a": ["x"]}
    with pytest.raises(shmds.FormatError, match="ignore_empty_lines=False"):
        load("a\n1\n\n2\n")
    keep = ParseOptions(ignore_empty_lines=False)
    assert load("a\n1\n\n2\n", parse_options=keep) == {"a": [1, None, 2]}


def test_empty_rows_decimal_commas_and_other_dates_bring_a_warning():
    with pytest.warns(shmds.Warning, match="1 rows have delimiters but no values"):
        assert load(CLEAN + ",,\n")["id"] == [1, 2, 3, None]
    with pytest.warns(shmds.Warning, match="'1,5'.*decimal_point"):
        assert load("a;b\n1,5;x\n", **delimiter(";"))["a"] == ["1,5"]
    for day in "02/01/2024", "2 Jan 2024", "January 2, 2024":
        with pytest.warns(shmds.Warning, match=f"'{day}'.*timestamp_parsers"):
            assert load(f'a,b\n"{day}",x\n')["a"] == [day]


def test_equal_options_attach_and_others_conflict():
    def options(*missing):
        return {"convert_options": ConvertOptions(null_values=missing, timestamp_parsers=[ISO8601])}

    Path("t.csv").write_text(CLEAN)
    with shmds.load("t", "t.csv", **options("")) as ds:
        assert shmds.load("t", "t.csv", **options("")).id == ds.id
        with pytest.raises(shmds.ConflictError):
            shmds.load("t", "t.csv", **options("", "1"))
    with pytest.raises(shmds.InvalidError, match=r"give a pyarrow.csv.ParseOptions"):
        shmds.load("t", "t.csv", parse_options={"delimiter": ";"})


def test_a_short_number_may_have_a_plus_sign():
    assert load("a,b\n+5,x\n-3,y\n")["a"] == [5, -3]


@pytest.mark.parametrize("header", ["name,name", ",name"])
def test_the_advice_for_repeated_or_empty_names_keeps_each_row(header):
    text = f"{header}\nann,lee\nbob,kay\n"
    with pytest.raises(shmds.FormatError, match=r"columns=.*column_names=\[...\], skip_rows=1\)"):
        load(text)
    found = load(text, **reading(column_names=["a", "b"], skip_rows=1))
    assert found == {"a": ["ann", "bob"], "b": ["lee", "kay"]}


def test_an_unnamed_index_column_can_be_left_out():
    assert load(",a,b\n0,5,x\n1,6,y\n", columns=["a", "b"]) == {"a": [5, 6], "b": ["x", "y"]}
