"""What a provider is written against. Users' files import this: add to it, never rename."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

__all__ = ["Case", "Form", "Run", "Tensors"]

Tensors = Mapping[str, torch.Tensor]

# The timed call. It writes the outputs in place, or returns new ones in a dict by their names.
Run = Callable[[Tensors], object]


@dataclass(frozen=True)
class Case:
    """An operator's parameters and where it runs. The tensors' values are not known yet."""

    arguments: Mapping[str, Any]
    shapes: Mapping[str, tuple[int, ...]]
    dtypes: Mapping[str, torch.dtype]
    device: torch.device
    # torch.compile for this device. The result raises rather than run eagerly or as scalar code.
    compile: Callable[[Callable[..., object]], Callable[..., object]]


@dataclass(frozen=True)
class Form:
    """One way to write an operator. All of a provider's are checked, and the fastest is timed."""

    run: Run
    name: str | None = None
    # The narrowest type that holds an intermediate value. It sets the tolerance and is reported.
    precision: torch.dtype = torch.float32
    # Not timed. It gets the weights, and what it returns is added to the tensors that `run` gets.
    prepare: Callable[[Tensors], Tensors] | None = None
