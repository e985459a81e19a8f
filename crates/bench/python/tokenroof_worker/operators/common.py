"""What the operators' files share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from tokenroof_torch import Case, Form, Run, Tensors

Offer = Callable[[Case], Run | list[Form]]

# A thread's share of a block: 1 MiB as float32, which stays in its caches between passes.
BLOCK_ELEMENTS_PER_THREAD = 256 << 10


@dataclass(frozen=True)
class Ways:
    """An operator as each built-in provider writes it."""

    eager: Offer
    # None where the operator is one library call, with nothing to fuse.
    compile: Offer | None = None
    plain: Offer | None = None
    # The memory that its forms add on the host, in multiples of the tensors' own.
    temporaries: float = 0


def on_host(case: Case) -> bool:
    return case.device.type == "cpu"


def lacks_index_add(case: Case) -> bool:
    """Gaudi 1.19 has it only in lazy mode."""
    return case.device.type == "hpu"


def block_rows(case: Case, row_elements: int) -> int:
    """The rows to take at once: what fits the host's caches, and everything on an accelerator."""
    if not on_host(case):
        return 1 << 31
    return max(1, BLOCK_ELEMENTS_PER_THREAD * torch.get_num_threads() // row_elements)


def blocks(start: int, count: int, size: int) -> Iterator[slice]:
    end = start + count
    return (slice(first, min(first + size, end)) for first in range(start, end, size))


def compiled(run: Run) -> Offer:
    return lambda case: case.compile(run)


def returning(name: str, function: Callable[[Tensors], Tensor]) -> Run:
    """For a call that has no `out`."""
    return lambda t: {name: function(t)}


def copying(name: str, function: Callable[[Tensors], Tensor]) -> Offer:
    """Compiled, and fused with the copy into the output."""

    def fused(t: Tensors) -> None:
        t[name].copy_(function(t))

    return compiled(fused)
