"""Arithmetic, activations, casts and reductions."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenroof_torch import Case, Form, Tensors

from .common import Ways, compiled, copying, returning


def arithmetic(function: Callable[..., Tensor]) -> Ways:
    def direct(t: Tensors) -> None:
        function(t["a"], t["b"], out=t["c"])

    return Ways(lambda _: direct, copying("c", lambda t: function(t["a"], t["b"])))


def activation(function: Callable[..., Tensor], into: Callable[..., Tensor]) -> Ways:
    def direct(t: Tensors) -> None:
        into(t["src"], out=t["dst"])

    return Ways(lambda _: direct, copying("dst", lambda t: function(t["src"])))


def cast(t: Tensors) -> None:
    t["dst"].copy_(t["src"])


def swiglu(t: Tensors) -> Tensor:
    gate, up = t["src"].float().chunk(2, -1)
    return F.silu(gate).mul_(up)


def swiglu_eager(case: Case) -> list[Form]:
    def in_place(t: Tensors) -> None:
        gate, up = t["src"].chunk(2, -1)
        torch.ops.aten.silu.out(gate, out=t["dst"]).mul_(up)

    return [Form(in_place, precision=case.dtypes["dst"])]


def add_up(t: Tensors) -> None:
    torch.sum(t["src"], -1, keepdim=True, out=t["value"])


def sum_eager(case: Case) -> list[Form]:
    """Asked for float32, it keeps its partial sums in that even when threads share a row."""
    dtype = case.dtypes["src"]
    forms = [Form(add_up, "sum", dtype)]
    if dtype != torch.float32:
        wide = returning("value", lambda t: t["src"].sum(-1, True, dtype=torch.float32).to(dtype))
        forms.append(Form(wide, "float32 sum"))
    return forms


def extreme(function: Callable[..., tuple[Tensor, Tensor]]) -> Ways:
    def direct(t: Tensors) -> None:
        function(t["src"], -1, keepdim=True, out=(t["value"], t["indices"]))

    def returned(t: Tensors) -> Tensors:
        value, indices = function(t["src"], -1, keepdim=True)
        return {"value": value, "indices": indices}

    return Ways(lambda _: direct, compiled(returned))


OPERATORS = {
    "add": arithmetic(torch.add),
    "sub": arithmetic(torch.sub),
    "mul": arithmetic(torch.mul),
    "div": arithmetic(torch.div),
    "silu": activation(F.silu, torch.ops.aten.silu.out),
    "gelu": activation(F.gelu, torch.ops.aten.gelu.out),
    "cast": Ways(lambda _: cast, compiled(cast)),
    "swiglu": Ways(swiglu_eager, copying("dst", swiglu)),
    "reduce_sum": Ways(
        sum_eager, copying("value", lambda t: t["src"].float().sum(-1, True)), temporaries=2
    ),
    "reduce_max": extreme(torch.max),
    "reduce_min": extreme(torch.min),
}
