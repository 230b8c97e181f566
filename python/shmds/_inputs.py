"""Sorts what users pass into arrays, which Python copies, and Arrow, which the library reads."""

from __future__ import annotations

import array
import contextlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from . import _arrays, _frames, _meaning, _objects, _xarray
from ._arrays import is_instance
from ._arrow import ArrowInput, frame_columns, is_arrow
from ._columns import INDEX, Ragged, name_list
from ._concat import Concat, meaning_of
from ._errors import Error, InvalidError, warn
from ._source import Source, with_gaps
from ._views import RaggedView

if TYPE_CHECKING:
    from ._columns import Array

    Input = Union[Source, ArrowInput]


@dataclass
class Table:
    """Inputs by name. An Arrow table has the name "", and is then the only one."""

    inputs: dict[str, Input]
    attrs: dict[str, Any] = field(default_factory=dict)
    meanings: dict[str, _meaning.Meaning] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return next((each.rows for each in self.inputs.values() if each.rows is not None), 0)

    @property
    def has_arrow(self) -> bool:
        return any(isinstance(each, ArrowInput) for each in self.inputs.values())

    @property
    def zone_attrs(self) -> dict[str, Any]:
        """Empty if all zones come with Arrow data: the library notes those itself."""
        zones = _meaning.zones(self.meanings)
        needed = any(isinstance(self.inputs.get(name), Source) for name in zones)
        return {"time_zones": zones} if needed else {}

    def sources(self) -> dict[str, Source]:
        """Converts the Arrow inputs, which takes room for a second copy of them."""
        if self.has_arrow:
            self.inputs = _checked(pair for item in self.inputs.items() for pair in _sources(*item))
        return {name: each for name, each in self.inputs.items() if isinstance(each, Source)}


def _sources(name: str, given: Input) -> list[tuple[str, Source]]:
    return given.sources() if isinstance(given, ArrowInput) else [(name, given)]


@contextlib.contextmanager
def naming(what: str) -> Iterator[None]:
    """Adds the column's name to the errors that its values cause."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        if isinstance(error, InvalidError) and str(error).startswith("cannot store "):
            raise  # a field of the column has been named
        cause = None if isinstance(error, Error) else error
        raise InvalidError(f"cannot store {what}: {error}") from cause


def is_iterator(data: Any) -> bool:
    return isinstance(data, Iterator) and not is_arrow(data)


def describe_table(table: Any, compact: bool) -> Table:
    attrs: dict[str, Any] = {}
    if is_instance(table, "xarray", "Dataset"):
        table, attrs = _xarray.split(table, compact)
    if is_instance(table, "pandas", "DataFrame"):
        columns = [(str(name), column) for name, column in table.items()]
        if lost := [str(it) for it in table.index.names if it is not None and it not in table]:
            warn(
                f"the frame's index {name_list(lost)} is not stored; give frame.reset_index() to "
                "keep it, or frame.reset_index(drop=True) to leave it out"
            )
    elif is_instance(table, "polars", "DataFrame") and any(map(_holds_objects, table)):
        columns = [(column.name, column) for column in table]
    elif is_arrow(table) and not _frames.is_pandas(table):
        meanings = _meaning.as_stored(_meaning.of_arrow_table(table), compact)
        return Table({"": ArrowInput(table, None, compact)}, meanings=meanings)
    elif isinstance(table, Mapping):
        columns = list(table.items())
    elif getattr(getattr(table, "dtype", None), "names", None):
        source = table._source if isinstance(table, Concat) else _arrays.describe(table)
        columns = list(_arrays.fields(source))
    else:
        raise InvalidError(
            f"cannot take columns from a {type(table).__name__}; give a dictionary such as "
            '{"X": array}, a structured array, a frame, an Arrow table, or an iterator of these'
        )
    for name, _ in columns:
        if not isinstance(name, str):
            raise InvalidError(f"a column's name must be a string, not {name!r}")
    aligned = {
        name: _arrays.transposed(_arrays.describe(table[name]), axes)
        for name, axes in _xarray.axis_orders(dict(columns)).items()
    }
    inputs = (_inputs(name, aligned.get(name, column), compact) for name, column in columns)
    meanings = _meaning.as_stored({name: meaning_of(column) for name, column in columns}, compact)
    return Table(_checked(pair for pairs in inputs for pair in pairs), attrs, meanings)


def _checked(pairs: Iterable[tuple[str, Input]]) -> dict[str, Input]:
    inputs: dict[str, Input] = {}
    for name, each in pairs:
        if name in inputs:
            raise InvalidError(f"two columns are named {name!r}; rename one")
        inputs[name] = each
    counts = {each.rows: name for name, each in inputs.items() if each.rows is not None}
    if len(counts) > 1:
        found = ", ".join(f"{name!r} has {rows}" for rows, name in counts.items())
        raise InvalidError(f"the columns must have equal numbers of rows, but {found}")
    return inputs


def describe(what: str, column: Any) -> Source:
    """The source of one column of fixed width; `what` names it in errors."""
    with naming(what):
        return _only_source(_describe(what, what, column, False))


def _only_source(pairs: list[tuple[str, Input]]) -> Source:
    sources = [source for pair in pairs for _, source in _sources(*pair)]
    if len(sources) != 1:
        raise InvalidError("it has several fields; give one of them")
    return sources[0]


def _inputs(name: str, column: Any, compact: bool) -> list[tuple[str, Input]]:
    with naming(what := f"column {name!r}"):
        return _describe(name, what, column, compact)


def _holds_objects(column: Any) -> bool:
    """polars exports the addresses of Python objects as if they were bytes."""
    return is_instance(column, "polars", "Series") and str(column.dtype) == "Object"


def _is_buffer(sequence: Sequence[Any]) -> bool:
    """Such a sequence has a type of its own, which its items would not show."""
    buffers = str, bytes, bytearray, memoryview, array.array
    return isinstance(sequence, buffers) or _objects.is_array_type(type(sequence))


def _is_stack(sequence: Sequence[Any]) -> bool:
    """Arrays of one shape are ragged rows in a list or a tuple, but a row shape in a deque."""
    if isinstance(sequence, (list, tuple)):
        return False
    if not all(_objects.is_array_type(kind) for kind in set(map(type, sequence))):
        return False
    return len(shapes := set(map(np.shape, sequence))) == 1 and shapes != {()}


def _describe(name: str, what: str, column: Any, compact: bool) -> list[tuple[str, Input]]:
    """Offsets and lists are read several times, so this copies them: the caller may change them."""
    if isinstance(column, (Ragged, RaggedView)):
        return [(name, _from_offsets(name, what, column.values, np.array(column.offsets)))]
    if is_instance(column, "pandas", "DataFrame") or frame_columns(column) is not None:
        return [(name, _matrix(what, column, compact))]
    if _frames.is_pandas(column):
        column = _frames.unwrapped(column, compact)
        if _frames.is_pandas(column):
            return [(name, _frames.describe(what, column, compact))]
    if _holds_objects(column):
        column = column.to_list()
    if is_arrow(column):
        return [(name, ArrowInput(column, name, compact))]
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(column):
        raise InvalidError("it is sparse; use toarray(), or store its parts as ragged columns")
    if isinstance(column, Sequence) and not _is_buffer(column):
        if _is_stack(column):
            return [(name, _objects.describe(what, tuple(column), compact, nested=True))]
        return _from_objects(name, what, tuple(column), compact)
    if isinstance(column, Mapping):
        return _fields(name, column.items(), compact)
    if isinstance(column, Concat):
        column = column._source
    source = column if isinstance(column, Source) else _arrays.describe(column)
    return _finished(name, what, source, compact)


def _fields(name: str, fields: Iterable[tuple[Any, Any]], compact: bool) -> list[tuple[str, Input]]:
    found = [pair for key, each in fields for pair in _inputs(f"{name}.{key}", each, compact)]
    if not found:
        raise InvalidError("it is a struct without fields; leave it out")
    return found


def _from_objects(
    name: str, what: str, items: Sequence[Any], compact: bool
) -> list[tuple[str, Input]]:
    found = _objects.survey(items)
    if found.kinds and all(issubclass(kind, Mapping) for kind in found.kinds):
        rows = [{} if item is None else item for item in found.items]
        keys = dict.fromkeys(key for row in rows for key in row)
        return _fields(name, ((key, [row.get(key) for row in rows]) for key in keys), compact)
    return [(name, _objects.from_survey(what, found, compact))]


def _finished(name: str, what: str, source: Source, compact: bool) -> list[tuple[str, Input]]:
    """Takes fields and objects apart, and settles whether there is a mask."""
    if source.dtype.names:
        return _fields(name, _arrays.fields(source), compact)
    if source.may_be_masked or (compact and source.spec.masked):
        masked = (source.spec.masked and not compact) or source.has_missing()
        source = replace(source.with_spec(masked=masked), may_be_masked=False)
    kind = source.dtype.kind
    if kind in "SU" and compact and not source.spec.shape:
        dtype = "utf8" if kind == "U" else "binary"
        return [(name, _objects.text_column(_items(source), dtype))]
    if kind not in "OT":  # objects, or numpy 2's strings of any length
        return [(name, source)]
    # h5py gives bytes for all strings of any length, and notes in the type which of them are text.
    notes: Mapping[str, Any] = source.dtype.metadata or {}
    of = notes.get("vlen")
    if (
        compact
        and not source.spec.shape
        and (of in (str, bytes) or (kind == "T" and not source.rows))
    ):
        return [(name, _objects.text_column(_items(source), "binary" if of is bytes else "utf8"))]
    return _from_objects(name, what, list(_items(source)), compact)


def _items(source: Source) -> Iterator[Any]:
    """Each row as Python objects, with None for what is masked."""
    for block in (it for _, it in source.blocks()) if source.by_rows else [source.as_array()]:
        yield from block.tolist()


def _from_offsets(name: str, what: str, values: Any, offsets: Array) -> Source:
    if offsets.ndim != 1 or offsets.dtype.kind not in "iu" or not len(offsets):
        raise InvalidError("its offsets must be integers, one more than there are rows")
    lengths = np.diff(offsets.astype(INDEX))
    if offsets[0] < 0 or offsets[-1] > len(values) or (lengths < 0).any():
        raise InvalidError(f"its offsets must never fall, and must lie from 0 to {len(values)}")
    entries = values[int(offsets[0]) : int(offsets[-1])]
    return _only_source(_describe(name, what, entries, False)).ragged(lengths)


def _matrix(what: str, frame: Any, compact: bool) -> Source:
    columns: list[tuple[str, Source]] = []
    if _frames.is_pandas(frame):
        dtypes = set(frame.dtypes)
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind != "O":
            values = frame.to_numpy()
            return with_gaps(values, values != values) if compact else _arrays.describe(values)
        for label, column in frame.items():
            plain = getattr(column.dtype, "subtype", column.dtype)  # of a sparse column
            if isinstance(plain, np.dtype) and column.dtype.kind in "fcmM":
                column = column.to_numpy()  # whether NaN is masked is decided for the whole matrix
            pairs = _describe(str(label), f"column {label!r} of {what}", column, False)
            columns += (pair for each in pairs for pair in _sources(*each))
        return _frames.matrix(what, len(frame), columns, compact)
    table = describe_table(frame, False)
    columns += table.sources().items()
    return _frames.matrix(what, table.rows, columns, compact)
