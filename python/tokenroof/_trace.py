"""A trace's tables, page and replays."""

import os
from functools import cached_property
from typing import Literal

from . import _native
from ._errors import UsageError
from ._page import Page, page
from ._replay import Item, Numbered, Policy, Replayed
from ._words import Option, Source, words

TableName = Literal[
    "accesses", "tensors", "experts", "ops", "steps", "misses", "requests", "tokens"
]
PolicyName = Literal["plain_lru", "lru", "lfu", "lrfu", "hot_set", "belady"]


class Trace:
    """A trace's file. Any function that takes a trace's path takes this too."""

    def __init__(self, path: Source, model: Source | None = None) -> None:
        # A notebook may change its folder between two calls.
        self.path = os.path.abspath(path)
        is_local = model is not None and os.path.exists(model)
        self.model = None if model is None else (os.path.abspath if is_local else os.fspath)(model)
        _native.check_trace(self.path, self.model)

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"tokenroof.Trace({self.path!r})"

    def table(self, name: TableName, /, **options: Option) -> _native.Table:
        """Reads one of `export`'s tables into memory, with its options, such as steps="0-99"."""
        if options.keys() & {"format", "output"}:
            raise UsageError(
                "a table is no file; leave out format and output, or use `tokenroof export`"
            )
        return _native.Table(words([self], {"table": name, "model": self.model, **options}))

    def page(self, **options: Option) -> Page:
        """The page of `report`."""
        return page("report", self, **{"model": self.model, **options})

    def replay(self, policy: PolicyName | Policy, ram: str | int) -> Replayed:
        """Counts what would come from disk with `ram` for the weights, such as "8GB" or "40%"."""
        name: str
        if isinstance(policy, str):
            name, counts = policy, self._accesses.replay(policy, str(ram))
        elif isinstance(policy, type) or not (hasattr(policy, "use") and hasattr(policy, "evict")):
            raise UsageError(
                "give a policy's name, or an object that has the methods use and evict"
            )
        else:
            name = type(policy).__name__
            counts = self._accesses.replay_with(Numbered(policy, self._items), str(ram))
        ram_bytes, misses, disk_bytes, misses_per_token, disk_bytes_per_token = counts
        return Replayed(
            policy=name,
            ram_bytes=ram_bytes,
            total_misses=misses,
            total_disk_bytes=int(disk_bytes),
            misses_per_token=misses_per_token,
            disk_bytes_per_token=disk_bytes_per_token,
        )

    @cached_property
    def _accesses(self) -> _native.Accesses:
        return _native.Accesses(self.path, self.model)

    @cached_property
    def _items(self) -> list[Item]:
        return [
            Item(name, -1 if layer is None else layer, -1 if expert is None else expert, size)
            for name, layer, expert, size in self._accesses.items()
        ]


def open(path: Source, model: Source | None = None) -> Trace:
    """Opens a trace. Only the fork's traces need `model`: the GGUF file, or its `dump` CSV."""
    return Trace(path, model)
