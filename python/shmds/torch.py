"""A dataset and samplers for PyTorch's DataLoader and DistributedDataParallel.

sampler = shmds.torch.BatchSampler(ds.rows, 256)
loader = DataLoader(shmds.torch.Dataset(ds), sampler=sampler, batch_size=None, num_workers=4)
for epoch in range(10):
    sampler.set_epoch(epoch)
    for batch in loader: ...
"""

from __future__ import annotations

import copy
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
import torch.distributed
import torch.utils.data

from . import _dataset, _native
from ._batches import options_by_column
from ._columns import row_numbers
from ._errors import InvalidError
from ._reading import Plan
from ._rows import Rows

if TYPE_CHECKING:
    from ._columns import Array

__all__ = ["BatchSampler", "Dataset", "Sampler"]

# torch supports few operations on these types, and none before version 2.3.
_WIDER_TYPES = {np.dtype("uint16"): np.int32, np.dtype("uint32"): np.int64}


def _tensor(array: Array, bfloat16: bool = False) -> Any:
    if bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    if array.dtype.kind in "mM" or array.dtype == np.uint64:
        return torch.from_numpy(array.view(np.int64))
    return torch.from_numpy(array.astype(_WIDER_TYPES.get(array.dtype, array.dtype), copy=False))


def _numpy_names(dtype: Any) -> Any:
    if isinstance(dtype, Mapping):
        return {column: _numpy_names(one) for column, one in dtype.items()}
    return str(dtype).rpartition(".")[2] if isinstance(dtype, torch.dtype) else dtype


def _check_column(plan: Plan, columns: Container[str]) -> None:
    name = plan.column.name
    if plan.strings or plan.dtype.kind in "SU":
        raise InvalidError(f"torch has no strings; leave {name!r} out with columns=")
    extras = ["mask"] if plan.masked else []
    if plan.column.ragged:
        extras.append("lengths" if plan.padded else "offsets")
    for kind in extras:
        if (key := f"{name}_{kind}") in columns:
            raise InvalidError(
                f"{key!r} is both a column and the {kind} of {name!r}; leave one out with columns="
            )


class Dataset(torch.utils.data.Dataset):  # type: ignore[misc]
    """A map-style dataset that goes to workers by reference, and reads rows on any host.

    An array of row numbers gives a whole batch from one gather for each column; a single number
    gives one row. Either is a dictionary of new tensors, which are safe to write to. The read
    options, such as `features`, `dtype` and `scale`, are as for `ds.batches()`. Beside a column
    "X", a batch has "X_mask" if it is masked and has no `fill`; if it is ragged, "X_offsets", or
    with `pad` "X_lengths".
    """

    def __init__(
        self, dataset: _dataset.Dataset, columns: str | Sequence[str] | None = None, **options: Any
    ) -> None:
        self.dataset, hold = dataset, _dataset.hold_of(dataset)
        options = {
            name: _numpy_names(it) if name == "dtype" else it for name, it in options.items()
        }
        # A copy, so that a later change to an array reaches neither this process nor the workers.
        self._reads = copy.deepcopy(options_by_column(hold, columns, **options))
        plans = [Plan(hold, name, **read) for name, read in self._reads.items()]
        for plan in plans:
            _check_column(plan, self._reads)
        self._bfloat16 = {plan.column.name for plan in plans if plan.type == "bfloat16"}

    def __len__(self) -> int:
        return len(self.dataset)

    def _read(self, name: str, rows: Any) -> dict[str, Any]:
        """One column's tensor, and its mask, offsets or lengths."""
        options, tensors = self._reads[name], {}
        values = self.dataset.gather(name, rows, **options)
        if isinstance(values, tuple):
            values, extents = values
            kind = "offsets" if options.get("pad") is None else "lengths"
            tensors[f"{name}_{kind}"] = _tensor(extents)
        if np.ma.isMaskedArray(values):
            tensors[f"{name}_mask"] = _tensor(np.ma.getmaskarray(values))
        tensors[name] = _tensor(np.asarray(values), bfloat16=name in self._bfloat16)
        return tensors

    def __getitem__(self, rows: Any) -> dict[str, Any]:
        if isinstance(rows, Rows) or np.ndim(rows):
            if not isinstance(rows, Rows):
                # Each column must get the same rows, even if another thread changes the array.
                rows = row_numbers(rows).copy()
            return {key: it for name in self._reads for key, it in self._read(name, rows).items()}
        row, number = {}, row_numbers([rows])
        for name in self._reads:
            tensors = self._read(name, number)
            flat = tensors.pop(f"{name}_offsets", None) is not None  # ragged: no axis of rows
            row.update({key: tensor if flat else tensor[0] for key, tensor in tensors.items()})
        return row


class Sampler(torch.utils.data.Sampler):  # type: ignore[misc]
    """This rank's share of a selection, as row numbers, shuffled again by each `set_epoch`.

    `rank` and `world_size` default to those of torch.distributed, if it has been initialised.
    With `uneven` as "pad" or "drop" every rank gets as many rows; "exact", for evaluation, gives
    each row once. The memory that it takes does not grow with the rows.
    """

    def __init__(
        self,
        rows: Rows,
        *,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        uneven: Literal["exact", "pad", "drop"] = "pad",
    ) -> None:
        if not isinstance(rows, Rows):
            raise InvalidError(
                f"rows is a {type(rows).__name__}; give a selection, such as ds.rows"
            )
        initialized = torch.distributed.is_available() and torch.distributed.is_initialized()
        if rank is None:
            rank = torch.distributed.get_rank() if initialized else 0
        if world_size is None:
            world_size = torch.distributed.get_world_size() if initialized else 1
        self.rows, self.shuffle, self.seed = rows, shuffle, seed
        self.rank, self.world_size, self.uneven = rank, world_size, uneven
        self.set_epoch(0)

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Chooses the epoch's order. To resume, `start` skips that many of this rank's rows."""
        order = self.rows.shuffle(self.seed, epoch) if self.shuffle else self.rows
        self._share = order.split(self.rank, self.world_size, self.uneven)[start:]

    def __len__(self) -> int:
        return len(self._share)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._share)


class BatchSampler(Sampler):
    """As `Sampler`, but gives an array of row numbers for each batch.

    Pass it to DataLoader as `sampler`, with `batch_size=None`.
    """

    def __init__(
        self, rows: Rows, batch_size: int, *, drop_last: bool = False, **options: Any
    ) -> None:
        if batch_size < 1:
            raise InvalidError(f"batch_size is {batch_size}; give 1 or more")
        self.batch_size, self.drop_last = batch_size, drop_last
        super().__init__(rows, **options)

    def __len__(self) -> int:
        whole, rest = divmod(len(self._share), self.batch_size)
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        share, size = self._share, self.batch_size
        return _native.BlockIterator(
            lambda step: [share[step * size : (step + 1) * size].indices()], len(self)
        )
