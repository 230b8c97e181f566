"""Making a dataset from data that Python has."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _errors, _native
from ._columns import numpy_type, type_name
from ._dataset import Dataset
from ._draft import Draft, Fill, buffers, spec_array
from ._group import Group
from ._hold import Hold
from ._inputs import describe_table
from ._library import RELEASE, lib, text
from ._options import CreateArguments, CreateOptions
from ._source import Source

if TYPE_CHECKING:
    from typing_extensions import Unpack


def create(name: str | None, columns: Any, **options: Unpack[CreateOptions]) -> Dataset:
    """Copies columns into a new dataset. A `name` of None gives a fresh one.

    `columns` is a mapping, a pandas frame, an Arrow table or a structured array. A column is an
    array, a masked array, something to read by slices such as an h5py or zarr array, or a list:
    of numbers, of strings, or of arrays for a ragged column. In a group each rank passes its part,
    or None, and the parts join in rank order. `CreateOptions` has the keywords.
    """
    with CreateArguments(name, **options) as arguments:
        if arguments.group is not None:
            rows, specs = _describe_part(arguments.group, columns)
            hold = Hold()
            lib.create(arguments.name, rows, specs, len(specs), arguments.pointer, hold.out)
            return Dataset(hold.opened())
        rows, sources = describe_table(columns)
    with (
        Draft(arguments, rows, {name: each.spec for name, each in sources.items()}) as draft,
        arguments,
    ):
        _fill(draft._open_handle(), sources, arguments)
    return draft.dataset


def open_or_create(
    name: str, make: Callable[[], Any], key: str | None = None, **options: Unpack[CreateOptions]
) -> Dataset:
    """Opens a dataset, or makes it from what `make()` returns, which is as for `create`.

    It may instead return a `Fill`, to write the rows in place.

    Of many callers one runs `make` and the rest wait; if it fails, the next takes over. A dataset
    that was made under another `key` raises ConflictError. In a group, either no rank runs
    `make` or each does, for its own part.
    """
    arguments, hold = CreateArguments(name, **options), Hold()
    arguments.options.from_parts = True

    def define_and_fill(address: int) -> None:
        # A traceback may keep arrays over the draft's buffers, which must then stay mapped.
        draft = _native.Handle(RELEASE["draft_release"])
        ctypes.c_void_p.from_address(draft.out).value = lib.draft_retain(address)
        sources: dict[str, Source] = {}
        if arguments.group is not None:
            with _fail_together(arguments.group, {}):
                part = make()
            rows, specs = _describe_part(arguments.group, None if isinstance(part, Fill) else part)
        else:
            part = make()
        if isinstance(part, Fill):
            part._run(arguments, draft)
            return
        if arguments.group is None:
            rows, sources = describe_table(part)
            specs = spec_array([source.spec._struct(column) for column, source in sources.items()])
        lib.draft_define(draft, rows, specs, len(specs))
        _fill(draft, sources, arguments)

    with arguments:
        maker = _native.MAKE, id(define_and_fill)
        lib.open_or_create(arguments.name, text(key), *maker, arguments.pointer, hold.out)
    return Dataset(hold.opened())


def _fill(draft: _native.Handle, sources: dict[str, Source], arguments: CreateArguments) -> None:
    targets = {name: buffers(draft, name, source.spec) for name, source in sources.items()}
    done, total = 0, sum(values.nbytes for values, _, _ in targets.values())
    for name, (values, mask, offsets) in targets.items():
        if offsets is not None:
            offsets[:] = sources[name].offsets
        for size in sources[name].copy_to(values, mask):
            done += size
            arguments.report("copying", done, total)


def _describe_part(group: Group, part: Any) -> tuple[int, Any]:
    """This rank's rows and specs. The specs have the data, which may go to other hosts."""
    mine: dict[str, Any] = {}
    with _fail_together(group, mine) as everyone:
        rows, sources = (0, {}) if part is None else describe_table(part)
        for name, source in sources.items():
            mine[name] = source.spec.dtype, source.spec.shape, source.spec.masked
    with _fail_together(group, {}):
        specs = spec_array(
            [
                _with_data(name, _with_common_type(name, source, everyone))
                for name, source in sources.items()
            ]
        )
    return rows, specs


@contextlib.contextmanager
def _fail_together(group: Group, mine: dict[str, Any]) -> Iterator[list[dict[str, Any]]]:
    """Exchanges `mine` after the block. If the block raised on any rank, every rank raises."""
    everyone: list[dict[str, Any]] = []
    try:
        yield everyone
    except Exception as error:
        group.allgather(json.dumps(f"{type(error).__name__}: {error}").encode())
        raise
    for rank, answer in enumerate(map(json.loads, group.allgather(json.dumps(mine).encode()))):
        if isinstance(answer, str):
            raise _errors.InvalidError(f"rank {rank} cannot give its part: {answer}")
        everyone.append(answer)


def _with_common_type(name: str, source: Source, everyone: list[dict[str, Any]]) -> Source:
    """All ranks must agree on a column's string width, and on whether it has a mask."""
    specs = [part[name] for part in everyone if name in part]
    dtype = numpy_type(type_name(source.spec.dtype))
    spec = dataclasses.replace(source.spec, masked=any(masked for _, _, masked in specs))
    if dtype.kind in "SU":
        strings = [other for other, _, _ in specs if other[0] == dtype.kind]
        spec = dataclasses.replace(spec, dtype=np.result_type(*strings))
    return dataclasses.replace(source, spec=spec)


def _with_data(name: str, source: Source) -> Any:
    struct = source.spec._struct(name)
    for field, array in zip(("data", "mask", "offsets"), (*source.whole(), source.offsets)):
        if array is not None:
            setattr(struct, field, _native.address(array))
            struct.keep_alive.append(array)
    return struct
