"""Finding private copies of a dataset, and watching code for them."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass

from . import _abi, _native, _origins
from ._dataset import Dataset, hold_of
from ._errors import GrowthError, InvalidError
from ._growth import Growth, Recorder, Span
from ._library import INTERRUPTIBLE, RELEASE, decode, fields, lib, unsigned
from ._origins import format_lines
from ._progress import size_text

_MAX_SHOWN = 5  # copies, and lines of growth
_MAX_LIMIT = 1000  # a larger limit is surely a number of bytes, given by mistake


@dataclass(frozen=True)
class Copy:
    """Private memory that holds a column's rows.

    `kind` is "whole", "subset", "reordered", "converted", "transposed", "written" or "duplicate".
    For a numpy array `where` is the `file:line` of your code that made it, followed by the line in
    a library if it was made there. For other memory it says which, and `file` and `line` are None;
    if the column has been pickled, it adds the line that last did so.
    """

    column: str
    bytes: int
    kind: str
    where: str
    dtype: str
    file: str | None
    line: int | None

    def __str__(self) -> str:
        return f"{size_text(self.bytes)} of {self.column!r} ({self.kind}) at {self.where}"


def _unpack(
    copies: _native.Handle,
    freed: dict[tuple[int, int, bytes], _origins.Stack],
    pickles: dict[str, _origins.Stack],
) -> tuple[list[Copy], list[Span]]:
    found, spans = [], []
    indices = range(lib.copies_count(copies))
    structs = [_abi.Copy.from_address(lib.copies_at(copies, index)) for index in indices]
    for copy, stack in zip(structs, _origins.stacks_at(copy.address for copy in structs)):
        lines = _origins.lines(freed.get((copy.address, copy.kind, copy.dtype)) or stack)
        spans.append(Span(tuple(lines), copy.address, copy.address + copy.bytes))
        column, where = decode(copy.column), format_lines(lines) or decode(copy.where)
        if not lines and column in pickles:
            where += f", perhaps the pickle made at {format_lines(_origins.lines(pickles[column]))}"
        kind, origin = decode(lib.copy_kind_name(copy.kind)), lines[0] if lines else (None, None)
        found.append(Copy(column, copy.bytes, kind, where, decode(copy.dtype), *origin))
    return found, spans


def _threshold(min_bytes: int | None) -> int:
    """Converts for C, where 0 means the default."""
    return 0 if min_bytes is None else unsigned(min_bytes, "min_bytes") or 1


def find_copies(dataset: Dataset, min_bytes: int | None = None) -> list[Copy]:
    """Searches this process for copies of at least `min_bytes`, 1 MiB by default; largest first."""
    options = _abi.SearchOptions(min_bytes=_threshold(min_bytes), progress=INTERRUPTIBLE)
    hold, copies = hold_of(dataset), _native.Handle(RELEASE["copies_release"])
    lib.find_copies(hold, ctypes.byref(options), copies.out)
    return _unpack(copies, {}, hold.pickles)[0]


class Watch:
    """What `watch` gives: a context manager, and the report on its block.

    The figures can be read inside the block too. Afterwards it no longer holds the dataset.
    """

    def __init__(self, dataset: Dataset, limit: float | None, min_bytes: int | None) -> None:
        if limit is not None and not 0 <= limit <= _MAX_LIMIT:
            raise InvalidError(
                f"limit is {limit}; give a share of the dataset's size from 0 to {_MAX_LIMIT}, "
                "such as bytes / ds.nbytes, or None"
            )
        self._dataset: Dataset | None = dataset
        self._pickles = hold_of(dataset).pickles
        self._options = _abi.WatchOptions(
            has_limit=limit is not None,
            limit_bytes=min(int((limit or 0) * dataset.nbytes), 2**64 - 1),
            min_bytes=_threshold(min_bytes),
        )
        self._running: Recorder | None = None
        self._report = fields(_abi.WatchReport())
        self._copies: list[Copy] = []
        self._growth: list[Growth] = []
        self._unattributed = 0

    @property
    def copies(self) -> list[Copy]:
        """Largest first, with those that have been freed since."""
        return self._update()._copies

    @property
    def peak_private_bytes(self) -> int:
        """The most that the process's private memory stood above its size at the start."""
        return int(self._update()._report["peak_private_bytes"])

    @property
    def copied_bytes(self) -> int:
        """The most that copies took at one time."""
        return int(self._update()._report["copied_bytes"])

    @property
    def growth(self) -> list[Growth]:
        """What else was in memory at the peak, by line. Largest first."""
        return self._update()._growth

    @property
    def unattributed_bytes(self) -> int:
        """The part of the peak for which no line is known."""
        return self._update()._unattributed

    @property
    def datasets_made(self) -> int:
        """By this process. A group's dataset counts for the first rank of each host."""
        return int(self._update()._report["datasets_made"])

    @property
    def peak_shared_bytes(self) -> int:
        """The most that those datasets took at one time. The limit does not apply to it."""
        return int(self._update()._report["peak_shared_bytes"])

    def _update(self) -> Watch:
        if (running := self._running) is not None and running.is_recording:
            report, copies = _abi.WatchReport(), _native.Handle(RELEASE["copies_release"])
            lib.watch_report(running.handle, ctypes.byref(report), copies.out)
            self._report = fields(report)
            self._copies, spans = _unpack(copies, running.freed_copies, self._pickles)
            self._growth, self._unattributed = running.explain(report.peak_private_bytes, spans)
        return self

    def _details(self, max_copies: int | None) -> str:
        """Indented lines, as of the last update."""
        lines = [*map(str, self._copies[:max_copies]), *map(str, self._growth[:_MAX_SHOWN])]
        if rest := self._growth[_MAX_SHOWN:]:
            lines.append(f"{size_text(sum(each.bytes for each in rest))} of growth at other lines")
        if self._unattributed >= _native.LARGE:
            lines.append(f"{size_text(self._unattributed)} with no known line")
        if count := self._report["datasets_made"]:
            lines.append(
                f"also {size_text(self._report['peak_shared_bytes'])} of shared memory, outside "
                f"the limit, for {count} new dataset{'s' * (count > 1)}"
            )
        return "".join(f"\n  {line}" for line in lines)

    def __enter__(self) -> Watch:
        if self._dataset is None:
            raise InvalidError("a watch serves one block; call watch() again")
        recorder = Recorder()
        recorder.start(self._dataset._hold(), self._options)
        self._dataset, self._running = None, recorder
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if (running := self._running) is None or not running.is_recording:
            return  # in a forked child; only the parent stops the watch and raises
        try:
            try:
                running.stop()
            finally:
                self._update()
        except GrowthError as error:
            if kind is None:  # the block's own exception matters more
                raise type(error)(f"{error}{self._details(_MAX_SHOWN)}") from None
        finally:
            running.close()
            self._running = None

    def __repr__(self) -> str:
        peak = size_text(self.peak_private_bytes)
        return f"<shmds.Watch: private memory peaked {peak} up{self._details(None)}>"


def watch(dataset: Dataset, limit: float | None = 0.1, min_bytes: int | None = None) -> Watch:
    """Follows the private memory of this process through a `with` block.

    If it grows by more than `limit` times `dataset.nbytes`, however briefly, leaving the block
    raises GrowthError, or CopyError if the memory held the dataset's rows. None only reports.
    """
    return Watch(dataset, limit, min_bytes)
