"""RMS and layer normalisation of rows."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenroof_torch import Case, Form, Tensors

from .attention import EPSILON
from .common import Ways, block_rows, blocks, compiled, copying, on_host, returning


def rms_eager(case: Case) -> list[Form]:
    all_rows, width = case.shapes["src"]
    size = block_rows(case, width)

    def by_hand(t: Tensors) -> None:
        for rows in blocks(0, all_rows, size):
            values = t["src"][rows].to(torch.float32, copy=True)
            if "residual" in t:
                values += t["residual"][rows]
            if "after_res" in t:
                t["after_res"][rows] = values
            length = torch.linalg.vector_norm(values, dim=-1, keepdim=True)
            inverse_rms = length.square_().div_(width).add_(EPSILON).rsqrt_()
            torch.mul(values.mul_(inverse_rms), t["weight"], out=t["dst"][rows])

    def built_in(t: Tensors) -> Tensor:
        x = t["src"]
        if "residual" in t:
            x = torch.add(x, t["residual"], out=t.get("after_res"))
        return F.rms_norm(x, [width], t["weight"], EPSILON)

    forms = [Form(returning("dst", built_in), "rms_norm", case.dtypes["dst"])]
    if on_host(case):
        forms.insert(0, Form(by_hand, "by hand", prepare=lambda w: {"weight": w["weight"].float()}))
    return forms


def rms_fused(t: Tensors) -> None:
    x = t["src"].float() + t["residual"] if "residual" in t else t["src"].float()
    if "after_res" in t:
        t["after_res"].copy_(x)
    t["dst"].copy_(x * (x.square().mean(-1, keepdim=True) + EPSILON).rsqrt() * t["weight"])


def layer_norm(t: Tensors, rows: slice = slice(None)) -> Tensor:
    return F.layer_norm(t["src"][rows], t["weight"].shape, t["weight"], t["bias"], EPSILON)


def layer_eager(case: Case) -> list[Form]:
    all_rows, width = case.shapes["src"]
    size = block_rows(case, width)

    def by_block(t: Tensors) -> None:
        for rows in blocks(0, all_rows, size):
            t["dst"][rows] = layer_norm(t, rows)

    forms = [Form(returning("dst", layer_norm), "whole")]
    return [Form(by_block, "by block"), *forms] if all_rows > size else forms


OPERATORS = {
    "rms_norm": Ways(rms_eager, compiled(rms_fused), temporaries=3),
    "add_rms_norm": Ways(rms_eager, compiled(rms_fused), temporaries=2),
    "layer_norm": Ways(layer_eager, copying("dst", layer_norm), temporaries=1),
}
