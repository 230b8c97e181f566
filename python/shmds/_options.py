"""The keywords that every way of making a dataset takes."""

from __future__ import annotations

import ctypes
from typing import Literal, TypedDict

from . import _abi, _transit
from ._group import Group
from ._library import choice, text
from ._progress import Progress, ProgressReporter


class CreateOptions(TypedDict, total=False):
    """The keywords of `create`, `load`, `build` and `open_or_create`.

    lifetime: "held" goes with its last holder; "persistent" stays until it is removed.
    numa: "auto", "mirror", "local" or the number of a NUMA node.
    namespace: by default SHMDS_NAMESPACE, the scheduler's job, or "default".
    group, layout: make it collectively, with a range of rows on each host or with all.
    balance: spread the ranks' parts over the hosts by their usable memory.
    progress: False for no line on a terminal, or a function of (stage, done, total).
    """

    lifetime: Literal["held", "persistent"]
    numa: str | int | None
    namespace: str | None
    group: Group | None
    layout: Literal["shard", "replicate"] | None
    balance: bool
    progress: Progress


class CreateArguments(ProgressReporter):
    """A shmds_create_options_t at `pointer`, with everything that it points to."""

    def __init__(
        self,
        name: str | None,
        *,
        lifetime: str = "held",
        numa: str | int | None = None,
        namespace: str | None = None,
        group: Group | None = None,
        layout: str | None = None,
        balance: bool = False,
        progress: Progress = True,
        **unknown: object,
    ) -> None:
        if unknown:
            known = ", ".join(CreateOptions.__annotations__)
            raise TypeError(f"{next(iter(unknown))}= is unknown; there are {known}")
        if progress is True and group is not None:
            progress = group.rank == 0  # the ranks may share one terminal
        super().__init__(name, progress)
        _transit.release_delivered()  # their holds could keep the name taken
        self.name, self.group = text(name), group
        self._group_handle = None if group is None else group._hold()
        options = _abi.CreateOptions(
            name_space=text(namespace),
            lifetime=choice(lifetime, _abi.LIFETIME_NAMES, "lifetime"),
            layout=0 if layout is None else 1 + choice(layout, _abi.LAYOUT_NAMES[1:], "layout"),
            group=None if self._group_handle is None else self._group_handle.pointer,
            balance=balance,
            numa=None if numa is None else text(str(numa)),
            progress=self.struct,
        )
        self.pointer = ctypes.byref(options)
