"""A trace's tables, page and replays."""

import os
from functools import lru_cache
from typing import Literal

from . import _native
from ._errors import Error, UsageError
from ._page import Page, page
from ._replay import Item, Numbered, Policy, Replayed
from ._words import Option, Source, text, words

TableName = Literal[
    "accesses", "tensors", "experts", "ops", "steps", "misses", "requests", "tokens"
]


class Trace:
    """A trace's file. Any function that takes a trace's path takes this too."""

    def __init__(self, path: Source, model: Source | None = None) -> None:
        # A notebook may change its folder between two calls.
        self.path = os.path.abspath(os.path.expanduser(path))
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
        if isinstance(steps := options.get("steps"), range) and steps.step == 1:
            options["steps"] = f"{steps.start}-{steps.stop - 1}"
        return _native.Table(words([self], {"table": name, "model": self.model, **options}))

    def page(self, *, height: int = 800, **options: Option) -> Page:
        """The page of `report`."""
        return page("report", self, height=height, **{"model": self.model, **options})

    def replay(self, policy: str | Policy, ram: str | float) -> Replayed:
        """Counts what would come from disk with `ram` for the weights, such as "8GB" or "40%"."""
        if isinstance(policy, type):
            raise UsageError(f"give an object of the class, as in {policy.__name__}()")
        if not isinstance(policy, str) and not (
            hasattr(policy, "use") and hasattr(policy, "evict")
        ):
            raise UsageError("give a policy's name, or an object with the methods use and evict")
        _native.check_trace(self.path, self.model)
        file = os.stat(self.path)
        accesses, items = _read(
            self.path, self.model, (file.st_ino, file.st_size, file.st_mtime_ns)
        )
        if isinstance(policy, str):
            name, counts = policy, accesses.replay(policy, text(ram))
        else:
            name = type(policy).__name__
            try:
                counts = accesses.replay_with(Numbered(policy, items), text(ram))
            except StopIteration as stop:
                # It would silently end a `map` around this call.
                raise Error(f"{name} raised StopIteration; has it lost track of an item?") from stop
        ram_bytes, misses, disk_bytes, misses_per_token, disk_bytes_per_token = counts
        return Replayed(
            policy=name,
            ram_bytes=ram_bytes,
            total_misses=misses,
            total_disk_bytes=int(disk_bytes),
            misses_per_token=misses_per_token,
            disk_bytes_per_token=disk_bytes_per_token,
        )


@lru_cache(maxsize=1)
def _read(path: str, model: str | None, _version: object) -> tuple[_native.Accesses, list[Item]]:
    """A sweep replays one trace many times, and a notebook may record it again in between."""
    accesses = _native.Accesses(path, model)
    items = [
        Item(name, -1 if layer is None else layer, -1 if expert is None else expert, size)
        for name, layer, expert, size in accesses.items()
    ]
    return accesses, items


def open(path: Source, model: Source | None = None) -> Trace:
    """Opens a trace. Only the fork's traces need `model`: the GGUF file, or its `dump` CSV."""
    return Trace(path, model)
