"""moe_quant_group_gemm, in whichever types the device multiplies fast."""

import functools
import timeit
from collections.abc import Callable

import torch
from torch import Tensor

from tokenroof_torch import Case, Form, Run, Tensors

from .common import Ways
from .quantize import COUNT, START, expert_blocks


def multiply(x: Tensor, weights: Tensor) -> Tensor:
    return (
        torch._int_mm(x, weights) if weights.dtype == torch.int8 else x.to(weights.dtype) @ weights
    )


@functools.cache
def fast_types(device: torch.device) -> list[torch.dtype]:
    """A processor without instructions for a type takes minutes where float32 takes a second."""

    def seconds(dtype: torch.dtype) -> float:
        x, weights = (torch.ones(rows, 512, dtype=dtype).to(device) for rows in (64, 512))
        try:
            return min(timeit.repeat(lambda: multiply(x, weights.t()).cpu(), number=1, repeat=5))
        except RuntimeError:
            return float("inf")

    narrow = (torch.int8, torch.bfloat16)
    if device.type != "cpu":
        return [dtype for dtype in narrow if seconds(dtype) < float("inf")] or [torch.float32]
    to_beat = seconds(torch.float32)
    return [*(dtype for dtype in narrow if seconds(dtype) < 1.5 * to_beat), torch.float32]


@functools.cache
def converter(dtype: torch.dtype) -> Callable[[Tensors], Tensors]:
    def convert(weights: Tensors) -> Tensors:
        matrices = weights["experts_weight"]
        # The int8 kernels are fastest with each column contiguous.
        column_major = dtype == torch.int8
        return {
            "experts_weight": matrices.mT.contiguous().mT if column_major else matrices.to(dtype)
        }

    return convert


def one_expert(x: Tensor, x_scales: Tensor, weights: Tensor, scales: Tensor, y: Tensor) -> None:
    y.copy_(multiply(x, weights).float().mul_(x_scales[:, None]).mul_(scales))


def forms(case: Case, product: Callable[..., object]) -> list[Form]:
    def run(t: Tensors) -> None:
        for expert, rows in expert_blocks(t, len(t["y"])):
            x, x_scales = t["scatter_tokens"][rows], t["per_token_scale"][rows]
            weights, scales = t["experts_weight"][expert], t["experts_scale"][expert]
            product(x, x_scales, weights, scales, t["y"][rows])

    return [
        Form(
            run,
            f"{dtype} mm".removeprefix("torch."),
            torch.bfloat16 if dtype == torch.bfloat16 else torch.float32,
            converter(dtype),
        )
        for dtype in fast_types(case.device)
    ]


def dequantize(weights: Tensors) -> Tensors:
    matrices = weights["experts_weight"] * weights["experts_scale"][:, None]
    return {"experts_weight": matrices.bfloat16().mT.contiguous().mT}


def all_experts(t: Tensors) -> Tensors:
    x = torch.empty_like(t["scatter_tokens"], dtype=torch.bfloat16)
    torch.mul(t["scatter_tokens"], t["per_token_scale"][:, None], out=x)
    y = torch._grouped_mm(x, t["experts_weight"], t[START] + t[COUNT])
    return {"y": y.to(t["y"].dtype)}


def grouped(case: Case, wrap: Callable[[Run], Run]) -> list[Form]:
    """PyTorch has no grouped int8 product, but this one spares a GPU the wait for the host."""
    if case.device.type != "cuda" or case.dtypes["y"] != torch.bfloat16:
        return []
    return [Form(wrap(all_experts), "grouped bfloat16 mm", torch.bfloat16, dequantize)]


OPERATORS = {
    "moe_quant_group_gemm": Ways(
        lambda case: forms(case, one_expert) + grouped(case, lambda run: run),
        lambda case: forms(case, case.compile(one_expert)) + grouped(case, case.compile),
        temporaries=7,
    )
}
