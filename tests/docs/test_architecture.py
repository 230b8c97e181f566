import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def includes(folder, pattern):
    text = "".join(file.read_text() for file in folder.glob("*.[ch]"))
    return set(re.findall(pattern, text))


def test_each_part_uses_what_the_table_says_and_only_parts_above_it():
    page = (ROOT / "ARCHITECTURE.md").read_text()
    table = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", page, re.M)
    assert {part for part, _ in table} == {it.parent.name for it in ROOT.glob("lib/*/*.c")}
    above = set()
    for part, stated in table:
        used = includes(ROOT / "lib" / part, r'#include "(\w+)/') - {part, "base"}
        assert used == set(re.findall(r"\w+", stated)), part
        assert used <= above, part
        above.add(part)


def test_each_outside_library_has_one_user():
    users = {"hwloc": "place", "numa": "place", "ucp": "remote", "zip": "source"}
    for folder in ROOT.glob("lib/*/"):
        for library in includes(folder, r"#include <(hwloc|numa|ucp|zip)"):
            assert users[library] == folder.name


def test_examples_use_the_public_header_alone():
    for header in includes(ROOT / "examples", r'#include "(.*)"'):
        assert (ROOT / "examples" / header).exists()


def test_no_two_headers_define_one_type():
    text = "".join(file.read_text() for file in ROOT.glob("lib/*/*.h"))
    names = re.findall(r"^(?:}|typedef struct \w+) (smd_\w+_t);", text, re.M)
    defined = re.findall(r"^} (smd_\w+_t);", text, re.M)
    assert len(defined) > 50
    assert [name for name in defined if names.count(name) > 1] == []
