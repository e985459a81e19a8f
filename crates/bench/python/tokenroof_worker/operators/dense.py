"""gemm, moe_gating_gemm and quant_matmul."""

from collections.abc import Callable

import torch
from torch import Tensor

from tokenroof_torch import Case, Form, Tensors

from ..errors import Refusal
from .common import Ways, on_host, returning
from .float_products import keeps_up_with_float32, native_product
from .gemm import fast_types, one_expert

# Up to here a host multiplies 16-bit values directly about as fast as it converts them.
FEW_ROWS = 4
# torch._int_mm on CUDA takes no fewer.
LEAST_INT8_ROWS = 17


def column_major(weights: Tensors) -> Tensors:
    return {"weight": weights["weight"].mT.contiguous().mT}


def float_forms(case: Case, transposed: bool) -> list[Form]:
    dtype, dst_dtype = case.dtypes["a"], case.dtypes["c"]
    tfloat32 = case.arguments["dtype"] == "tfloat32"
    if tfloat32 and case.device.type not in ("cuda", "xpu"):
        raise Refusal("this device has no tfloat32; set dtype=float32")
    product = native_product(dtype, case.device, tfloat32)
    by_column = None if transposed else column_major

    def operands(t: Tensors) -> tuple[Tensor, Tensor]:
        return t["a"], t["weight"].t() if transposed else t["weight"]

    def direct(t: Tensors) -> None:
        torch.mm(*operands(t), out=t["c"])

    def widened(t: Tensors) -> None:
        a, b = operands(t)
        t["c"].copy_(torch.mm(a.float(), b.float()))

    def into_float32(t: Tensors) -> Tensor:
        return torch.mm(*operands(t), out_dtype=torch.float32)

    native = returning("c", lambda t: product(*operands(t)))
    if tfloat32:
        return [Form(native, "tfloat32 mm", torch.float16)]
    if dtype == torch.float8_e4m3fn:
        forms = [Form(native, "_scaled_mm", dst_dtype, by_column)]
        if not on_host(case):
            return forms
        return [Form(widened, "float32 mm"), *(forms if keeps_up_with_float32(dtype) else [])]
    if dtype == torch.float32:
        return [Form(direct, "mm")]
    forms = [Form(widened, "float32 mm")] if on_host(case) or dst_dtype != dtype else []
    if dst_dtype != dtype:
        if case.device.type == "cuda":
            forms.append(Form(returning("c", into_float32), "mm", dtype))
    elif not on_host(case) or keeps_up_with_float32(dtype):
        forms.append(Form(direct, "mm", dtype))
    elif case.shapes["a"][0] <= FEW_ROWS:
        forms.append(Form(direct, "mm", dtype, by_column))
    return forms


def int8_forms(case: Case, product: Callable[..., object]) -> list[Form]:
    def run(t: Tensors) -> None:
        product(t["a"], t["per_token_scale"], t["weight"], t["weight_scale"], t["c"])

    def form(dtype: torch.dtype) -> Form:
        def converted(weights: Tensors) -> Tensors:
            return {"weight": weights["weight"].to(dtype)}

        precision = torch.bfloat16 if dtype == torch.bfloat16 else torch.float32
        prepare = column_major if dtype == torch.int8 else converted
        return Form(run, f"{dtype} mm".removeprefix("torch."), precision, prepare)

    too_few = case.device.type == "cuda" and case.shapes["a"][0] < LEAST_INT8_ROWS
    return [form(dtype) for dtype in fast_types(case.device) if dtype != torch.int8 or not too_few]


def gemm_eager(case: Case) -> list[Form]:
    if case.dtypes["a"] == torch.int8:
        return int8_forms(case, one_expert)
    return float_forms(case, case.arguments["transpose_b"] == "true")


OPERATORS = {
    "gemm": Ways(gemm_eager, temporaries=3),
    "moe_gating_gemm": Ways(lambda case: float_forms(case, True), temporaries=2),
    "quant_matmul": Ways(
        lambda case: int8_forms(case, one_expert),
        lambda case: int8_forms(case, case.compile(one_expert)),
        temporaries=7,
    ),
}
