"""Which cores, NUMA node, network device and GPU a rank should use."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field

from . import _abi, _native
from ._group import Group
from ._library import INTERRUPTIBLE, RELEASE, fields, lib, unsigned


@dataclass(frozen=True)
class Placement:
    """The fields of `shmds_placement_t`, with None for what this rank lacks."""

    rank: int
    local_rank: int
    local_size: int
    numa_node: int
    core_count: int
    cpus: tuple[int, ...]
    network_device: str | None
    gpus_on_node: int
    ranks_per_gpu: int
    gpu: int | None
    gpu_rank: int | None
    gpu_rank_count: int
    gpu_is_far: bool
    gpu_pci: str | None
    gpu_uuid: str | None
    _handle: _native.Handle = field(repr=False, compare=False)

    def bind(self) -> None:
        """Confines all threads of this process, and its later children, to `cpus`."""
        lib.placement_bind(self._handle)


def placement(group: Group | None = None, max_ranks_per_gpu: int | None = None) -> Placement:
    """Shares out each host's cores and GPUs among its ranks, and changes nothing.

    It is collective; without a group the process is placed as if it were alone. Ranks beyond
    `max_ranks_per_gpu` get no GPU.
    """
    options = _abi.PlacementOptions(
        max_ranks_per_gpu=unsigned(max_ranks_per_gpu or 0, "max_ranks_per_gpu"),
        progress=INTERRUPTIBLE,
    )
    handle = _native.Handle(RELEASE["placement_release"])
    lib.placement(None if group is None else group._hold(), ctypes.byref(options), handle.out)
    found = fields(_abi.Placement.from_address(handle.pointer))
    found["cpus"] = tuple((ctypes.c_uint32 * found.pop("cpu_count")).from_address(found["cpus"]))
    found.update({name: None for name in ("gpu", "gpu_rank") if found[name] < 0})
    return Placement(**found, _handle=handle)
