"""One schema for all the files of a table, with the keys of its partition folders."""

from __future__ import annotations

import dataclasses
import os
import re
import urllib.parse
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from .._columns import name_list
from .._errors import ColumnError, FormatError
from .text import column_types

_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclasses.dataclass
class Part:
    """One file. `keys` has the values of its partition folders, each as an array of one row."""

    path: str
    format: str
    schema: Any
    pieces: list[int]  # the number of rows in each
    keys: dict[str, Any] = dataclasses.field(default_factory=dict)


def add_partition_keys(parts: Sequence[Part], root: str) -> None:
    """Folders named KEY=VALUE count if they lie below `root`."""
    found: dict[str, list[tuple[Part, str | None]]] = {}
    for part in parts:
        for folder in os.path.relpath(part.path, root).split(os.sep)[:-1]:
            key, equals, value = map(urllib.parse.unquote, folder.partition("="))
            if key and equals and key not in part.schema.names:
                found.setdefault(key, []).append((part, None if value == _MISSING_KEY else value))
    for key, pairs in found.items():
        values = pa.array([value for _, value in pairs], pa.string())
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", v) for _, v in pairs if v is not None)
        values = values.cast(pa.int64()) if whole else values.dictionary_encode()
        for index, (part, _) in enumerate(pairs):
            part.keys[key] = values.slice(index, 1)
            part.schema = part.schema.append(pa.field(key, values.type))


def join_schemas(parts: Sequence[Part], columns: Sequence[str] | None) -> Any:
    """Columns are matched by name, and come in the order of `columns` or of the first file."""
    first = parts[0]
    names = list(first.schema.names if columns is None else columns)
    for part in parts:
        _check_names(part, first, names, columns is None)
    fields = []
    for name in names:
        field, origin = first.schema.field(name), first
        for part in parts[1:]:
            kind, text = part.schema.field(name).type, part.format == origin.format == "CSV"
            common = _common_type(field.type, kind, text)
            if common is None:
                fix = f"give {column_types(name)}" if text else "write them with one type"
                raise FormatError(
                    f'column "{name}" is {field.type} in {origin.path}, but {kind} in {part.path}; '
                    f"{fix}, or leave it out with columns=[...]"
                )
            if common != field.type:
                field, origin = field.with_type(common), part
        fields.append(field.with_nullable(True))
    return pa.schema(fields)


def _check_names(part: Part, first: Part, names: Sequence[str], all_wanted: bool) -> None:
    own = part.schema.names
    for name in names:
        count = len(part.schema.get_all_field_indices(name))
        if count > 1:
            raise FormatError(
                f'{part.path} has two columns named "{name}"; leave them out with columns=[...]'
            )
        if count == 0 and part is first:
            raise ColumnError(f'{part.path} has no column "{name}"; it has {name_list(own)}')
        if count == 0:
            raise _missing(name, first, part)
    if all_wanted and len(own) > len(names):
        raise _missing(next(name for name in own if name not in names), part, first)


def _missing(name: str, present: Part, absent: Part) -> FormatError:
    return FormatError(
        f'column "{name}" is in {present.path}, but not in {absent.path}; choose those that all '
        "files have with columns=[...]"
    )


def _common_type(one: Any, other: Any, text: bool) -> Any:
    """The type for both, if they differ only in how Arrow lays out the same values; else None."""
    types, both = pa.types, (one, other)
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    if text and set(both) == {pa.int64(), pa.float64()}:
        return pa.float64()  # the text of each number is checked later
    for family in (
        ("large_string", "string", "string_view"),
        ("large_binary", "binary", "binary_view"),
    ):
        if all(str(kind) in family for kind in both):
            return pa.type_for_alias(family[0])
    if all(types.is_list(kind) or types.is_large_list(kind) for kind in both):
        entry = _common_type(one.value_type, other.value_type, False)
        return None if entry is None else pa.large_list(entry)
    if all(map(types.is_fixed_size_list, both)) and one.list_size == other.list_size:
        entry = _common_type(one.value_type, other.value_type, False)
        return None if entry is None else pa.list_(entry, one.list_size)
    if all(map(types.is_dictionary, both)) and one.ordered == other.ordered:
        label = _common_type(one.value_type, other.value_type, False)
        return None if label is None else pa.dictionary(pa.int32(), label, one.ordered)
    if all(map(types.is_struct, both)) and [f.name for f in one] == [f.name for f in other]:
        fields = [(a.name, _common_type(a.type, b.type, False)) for a, b in zip(one, other)]
        return None if any(kind is None for _, kind in fields) else pa.struct(fields)
    return None
