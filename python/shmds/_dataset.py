"""The dataset, and finding one by name."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _abi, _reading, _transit
from ._batches import Batches, options_by_column
from ._columns import MAX_COLUMNS_SHOWN, Column
from ._errors import ClosedError, Error, InvalidError
from ._held import Held, Identity
from ._library import INTERRUPTIBLE, as_range, fields, lib, text
from ._progress import Meter, size_text
from ._rows import Rows
from ._sample import Sample
from ._views import View

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike
    from typing_extensions import Unpack

    from ._progress import Progress


class Dataset:
    """Rows by named columns in shared memory, which never change.

    Get one from `create`, `load`, `build`, `open` or `open_or_create`. It pickles as a reference.
    """

    def __init__(self, held: Held | Error, identity: Identity | None = None) -> None:
        self._held = held  # or why there is none
        self._known = identity

    def _hold(self) -> Held:
        held = self._held
        if isinstance(held, Error):
            raise type(held)(*held.args)
        return held

    @property
    def _identity(self) -> Identity:
        held = self._held
        return held.identity if isinstance(held, Held) else self._known  # type: ignore[return-value]

    @property
    def name(self) -> str:
        return self._identity.name

    @property
    def namespace(self) -> str:
        return self._identity.namespace

    @property
    def id(self) -> bytes:
        """Sixteen random bytes, which tell this dataset from any other of its name."""
        return self._identity.id

    @property
    def closed(self) -> bool:
        return isinstance(self._held, Error)

    @property
    def lifetime(self) -> str:
        """Either "held" or "persistent"."""
        return _abi.LIFETIME_NAMES[int(lib.lifetime(self._hold()))]

    @property
    def layout(self) -> str:
        """One of "single", "shard" and "replicate"."""
        return _abi.LAYOUT_NAMES[int(lib.layout(self._hold()))]

    @property
    def nbytes(self) -> int:
        """The size of all columns, on all hosts."""
        return int(lib.byte_count(self._hold()))

    @property
    def columns(self) -> list[str]:
        """The columns' names."""
        return list(self._hold().names)

    @property
    def rows(self) -> Rows:
        """The selection of every row, in order."""
        return Rows._all(self._hold())

    @property
    def local_range(self) -> range:
        """The rows on this host."""
        return as_range(lib.local_range(self._hold()))

    def __len__(self) -> int:
        return int(lib.row_count(self._hold()))

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __contains__(self, column: object) -> bool:
        names = self._hold().names
        return isinstance(column, str) and column in names

    def column(self, name: str) -> Column:
        """A column's type and shape."""
        return self._hold().column(name)

    def __getitem__(self, column: str) -> Any:
        """A read-only ndarray, MaskedArray or RaggedView, which copies nothing and outlives this.

        Raises RemoteError on a shard.
        """
        return View(self._hold(), column, lib.view).array()

    def local(self, column: str) -> Any:
        """As `ds[column]`, for the rows of `local_range`."""
        return View(self._hold(), column, lib.view_local).array()

    def private(self, column: str) -> Any:
        """As `ds[column]`, but writable: each page that is written becomes a private copy."""
        return View(self._hold(), column, lib.view_private).array(writable=True)

    def _selection(self, rows: Rows | ArrayLike) -> Rows:
        if not isinstance(rows, Rows):
            return self.rows.take(rows)
        rows._check_for(self._hold())
        return rows

    def select(self, rows: Rows | ArrayLike) -> Sample:
        """The selected rows in place: `ds.select(bag)["X"][i]` is a view of one row."""
        return Sample(Dataset(self._hold()), self._selection(rows))

    def gather(
        self,
        column: str,
        rows: Rows | ArrayLike,
        out: Any = None,
        **options: Unpack[_reading.ReadOptions],
    ) -> Any:
        """Copies the rows, wherever they are, into a new array or into `out`.

        With `dtype`, `scale` or `offset` the values are `x * scale + offset`, each step rounded
        to float32, or to float64 for that `dtype`. A masked column gives a MaskedArray, or a plain
        array with `fill`. A ragged one gives `Ragged(values, offsets)`, or with `pad` a pair
        `(array, lengths)` whose rows take `width` entries. `threads` is the most to use.
        """
        return _reading.gather(self._hold(), column, rows, out, options)

    def windows(
        self,
        column: str,
        starts: Rows | ArrayLike,
        shape: int | Sequence[int],
        out: Any = None,
        **options: Unpack[_reading.ReadOptions],
    ) -> Any:
        """Cuts boxes of one `shape` from a column, into an array of `(len(starts), *shape)`.

        `starts[i]` is the lowest index on each axis, rows first. Axes that `shape` leaves out are
        taken whole. The other keywords are those of `gather`.
        """
        return _reading.windows(self._hold(), column, starts, shape, out, options)

    def batches(
        self,
        rows: Rows | ArrayLike,
        batch_size: int,
        columns: str | Sequence[str] | None = None,
        start: int = 0,
        drop_last: bool = False,
        *,
        dtype: Mapping[str, DTypeLike] | DTypeLike | None = None,
        scale: Mapping[str, float] | float | None = None,
        offset: Mapping[str, float] | float | None = None,
        fill: Any = None,
        pad: Any = None,
        width: Mapping[str, int] | int | None = None,
        prefetch: int = 0,
        threads: int = 0,
    ) -> Batches:
        """Iterates over the rows from position `start`, as dictionaries of arrays by column.

        The keywords of `gather` take a mapping by column. One value serves a lone column, or as
        `fill`, `pad` or `width` all that it suits. `threads` read up to `prefetch` batches ahead.
        """
        held = self._hold()
        reads = options_by_column(
            held, columns, dtype=dtype, scale=scale, offset=offset, fill=fill, pad=pad, width=width
        )
        plans = [_reading.plan_for(held, name, options) for name, options in reads.items()]
        selection = self._selection(rows)
        return Batches(held, selection, batch_size, plans, start, drop_last, prefetch, threads)

    def prefault(self, column: str) -> None:
        """Maps this host's pages of a column and its mask now, rather than at their first read."""
        held, options = self._hold(), _abi.PrefaultOptions(progress=INTERRUPTIBLE)
        lib.prefault(held, text(held.column(column).name), ctypes.byref(options))

    def stats(self) -> dict[str, Any]:
        """What has been read through this handle, as the fields of `shmds_stats_t`."""
        stats = _abi.Stats()
        lib.stats(self._hold(), ctypes.byref(stats))
        return fields(stats)

    def close(self) -> None:
        """Gives up this hold. Views, samples and calls under way have their own."""
        self._known = self._identity
        self._held = ClosedError(f'the dataset "{self.name}" has been closed; open it again')
        _transit.settle()

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        held = self._held
        if isinstance(held, Error):
            return _restore_dataset, (*self._identity, held)
        if _transit.is_sending():
            return _receive, (_transit.Reference.to(held),)
        return _restore_dataset, tuple(held.identity)

    def __repr__(self) -> str:
        held = self._held
        if isinstance(held, Error):
            state = "closed" if isinstance(held, ClosedError) else "unavailable"
            return f"<shmds.Dataset {self.name!r}, {state}>"
        return _summary(Dataset(held))


def hold_of(dataset: object) -> Held:
    """For an argument that must be a dataset."""
    if not isinstance(dataset, Dataset):
        raise InvalidError(
            f"expected a shmds.Dataset, not a {type(dataset).__name__}; pass ds, not ds[column]"
        )
    return dataset._hold()


def _receive(reference: _transit.Reference) -> Dataset:
    return Dataset(reference.follow(), reference.identity)


def _restore_dataset(name: str, namespace: str, id: bytes, error: Error | None = None) -> Dataset:
    identity = Identity(name, namespace, id)
    return Dataset(error or _transit.Reference(identity, None).follow(), identity)


def _summary(dataset: Dataset) -> str:
    facts = [f"{len(dataset):,} rows", size_text(dataset.nbytes), dataset.lifetime]
    if dataset.layout != "single":
        facts.append(f"{dataset.layout} with {len(dataset.local_range):,} rows here")
    lines = [f"<shmds.Dataset {dataset.name!r} in {dataset.namespace!r}: {', '.join(facts)}"]
    names = dataset.columns
    for column in map(dataset.column, names[:MAX_COLUMNS_SHOWN]):
        traits = [f" {column.shape}"] if column.shape else []
        traits += [f", {trait}" for trait in ("masked", "ragged") if getattr(column, trait)]
        lines.append(f"  {column.name!r}: {column.type}{''.join(traits)}")
    if len(names) > MAX_COLUMNS_SHOWN:
        lines.append(f"  and {len(names) - MAX_COLUMNS_SHOWN:,} more columns")
    return "\n".join(lines) + ">"


def open(
    name: str, timeout: float | None = 0, *, namespace: str | None = None, progress: Progress = True
) -> Dataset:
    """Opens a dataset by name, waiting for one that is being built.

    An absent one raises NotFoundError at once, or TimeoutError after `timeout` seconds;
    `math.inf` waits for good.
    """
    _transit.settle()
    held = Held()
    with Meter(name, progress) as meter:
        options = _abi.OpenOptions(
            name_space=text(namespace), timeout=float(timeout or 0), progress=meter.struct
        )
        lib.open(text(name), ctypes.byref(options), held.out)
    return Dataset(held.opened())


def remove(name: str, *, namespace: str | None = None) -> None:
    """Frees a name. Holders carry on, and the memory returns after the last of them."""
    options = _abi.OpenOptions(name_space=text(namespace), progress=INTERRUPTIBLE)
    lib.remove(text(name), ctypes.byref(options))
