"""How a device multiplies matrices of each float type."""

import functools
import timeit
from collections.abc import Callable

import torch
from torch import Tensor

Product = Callable[[Tensor, Tensor], Tensor]


def dtype_named(name: str) -> torch.dtype:
    """The type that holds the values."""
    dtype: torch.dtype = getattr(
        torch, {"tfloat32": "float32", "float8": "float8_e4m3fn"}.get(name, name)
    )
    return dtype


def in_tfloat32(a: Tensor, b: Tensor) -> Tensor:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        return torch.mm(a, b)
    finally:
        torch.set_float32_matmul_precision(before)


def native_product(dtype: torch.dtype, device: torch.device, tfloat32: bool = False) -> Product:
    """float8 needs each column of its right operand contiguous, and gives bfloat16."""
    if dtype != torch.float8_e4m3fn:
        return in_tfloat32 if tfloat32 else torch.mm
    one = torch.ones(()).to(device)
    return lambda a, b: torch._scaled_mm(a, b, one, one, out_dtype=torch.bfloat16)


@functools.cache
def keeps_up_with_float32(dtype: torch.dtype) -> bool:
    """On the host, where a type without instructions can take a hundred times as long."""

    def seconds(dtype: torch.dtype) -> float:
        a, b = (torch.ones(rows, 256).to(dtype) for rows in (128, 256))
        product = native_product(dtype, a.device)
        try:
            return min(timeit.repeat(lambda: product(a, b.t()), number=1, repeat=5))
        except RuntimeError:
            return float("inf")

    return dtype == torch.float32 or seconds(dtype) < 1.5 * seconds(torch.float32)
