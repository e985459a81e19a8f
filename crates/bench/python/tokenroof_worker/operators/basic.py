"""The eight basic operators, and those that differ from them only in a call."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenroof_torch import Case, Form, Run, Tensors

from ..errors import Refusal
from .common import Ways, compiled, lacks_index_add, on_host, returning


def elementwise(function: Callable[..., Tensor]) -> Ways:
    def direct(t: Tensors) -> None:
        function(t["src"], out=t["dst"])

    def fused(t: Tensors) -> None:
        t["dst"].copy_(function(t["src"]))

    return Ways(lambda _: direct, compiled(fused), lambda _: direct)


def index_of_each_element(t: Tensors) -> Tensor:
    return t["index"][:, None].expand(-1, t["src"].shape[1])


def wide(rows: Tensor) -> Tensor:
    """The same memory in 16-byte elements, for calls that move one element at a time."""
    return rows.view(torch.complex128)


def can_widen(case: Case) -> bool:
    row_bytes = case.shapes["src"][1] * case.dtypes["src"].itemsize
    return row_bytes % 16 == 0 and case.device.type in ("cpu", "cuda", "xpu")


def gather_eager(case: Case) -> list[Form]:
    def select(t: Tensors) -> None:
        torch.index_select(t["src"], 0, t["index"], out=t["dst"])

    def select_wide(t: Tensors) -> None:
        torch.index_select(wide(t["src"]), 0, t["index"], out=wide(t["dst"]))

    forms = [Form(select, "index_select")]
    if can_widen(case) and not on_host(case):
        forms.append(Form(select_wide, "wide index_select"))
    return forms


def gather_fused(t: Tensors) -> None:
    t["dst"].copy_(t["src"].index_select(0, t["index"]))


def gather_plain(t: Tensors) -> None:
    torch.gather(t["src"], 0, index_of_each_element(t), out=t["dst"])


def embedding_eager(case: Case) -> list[Form]:
    looked_up = returning("dst", lambda t: F.embedding(t["index"], t["src"]))
    return [*gather_eager(case), Form(looked_up, "embedding")]


def repeats_rows(case: Case) -> bool:
    return case.shapes["src"][0] > case.shapes["dst"][0]


def scatter_last(t: Tensors) -> None:
    """PyTorch leaves open which of several writes to a row wins, so this finds the last."""
    index, dst = t["index"], t["dst"]
    order = torch.arange(len(index), device=index.device)
    last = index.new_full((len(dst),), -1).scatter_reduce_(0, index, order, "amax")
    dst.copy_(torch.where(last[:, None] >= 0, t["src"].index_select(0, last.clamp_min(0)), dst))


def scatter_rows(t: Tensors) -> None:
    t["dst"].index_copy_(0, t["index"], t["src"])


def scatter_wide(t: Tensors) -> None:
    wide(t["dst"]).index_put_((t["index"],), wide(t["src"]))


def scatter_eager(case: Case) -> list[Form]:
    if repeats_rows(case):
        return [Form(scatter_last, "last writer")]
    widened = [Form(scatter_wide, "wide index_put_")] if can_widen(case) else []
    return [*widened, Form(scatter_rows, "index_copy_")]


def scatter_compile(case: Case) -> Run:
    return case.compile(scatter_last if repeats_rows(case) else scatter_rows)


def scatter_plain(case: Case) -> Run:
    if repeats_rows(case) and not on_host(case):
        raise Refusal(
            "scatter_ has no defined result here when rows repeat; "
            "keep src_batch_size at most dst_batch_size, or use --provider eager"
        )
    return lambda t: t["dst"].scatter_(0, index_of_each_element(t), t["src"])


def add_rows(t: Tensors) -> None:
    t["dst"].index_add_(0, t["index"], t["src"])


def add_elements(t: Tensors) -> None:
    t["dst"].scatter_add_(0, index_of_each_element(t), t["src"])


def obvious_add(case: Case) -> Run:
    return add_elements if lacks_index_add(case) else add_rows


def index_add_eager(case: Case) -> list[Form]:
    forms = [Form(add_elements, "scatter_add_"), Form(add_rows, "index_add_")]
    return forms[:1] if lacks_index_add(case) else forms


def softmax_direct(t: Tensors) -> None:
    torch.softmax(t["src"], -1, out=t["dst"])


def softmax_returned(t: Tensors) -> Tensors:
    return {"dst": torch.softmax(t["src"], -1)}


def softmax_call(case: Case) -> Run:
    """A new tensor costs page faults on the host, and nothing on an accelerator."""
    return softmax_direct if on_host(case) else softmax_returned


def softmax_fused(t: Tensors) -> None:
    t["dst"].copy_(torch.softmax(t["src"], -1))


def topk_direct(t: Tensors) -> None:
    torch.topk(t["src"], t["value"].shape[1], sorted=False, out=(t["value"], t["indices"]))


def topk_returned(t: Tensors) -> Tensors:
    value, indices = torch.topk(t["src"], t["value"].shape[1], sorted=False)
    return {"value": value, "indices": indices}


OPERATORS = {
    "cos": elementwise(torch.cos),
    "sin": elementwise(torch.sin),
    "exp": elementwise(torch.exp),
    "log": elementwise(torch.log),
    "sqrt": elementwise(torch.sqrt),
    "index_select": Ways(gather_eager, compiled(gather_fused)),
    "embedding": Ways(embedding_eager, compiled(gather_fused), temporaries=1),
    "gather": Ways(gather_eager, compiled(gather_fused), lambda _: gather_plain),
    "scatter": Ways(scatter_eager, scatter_compile, scatter_plain, temporaries=1),
    "index_add": Ways(
        index_add_eager,
        lambda case: case.compile(obvious_add(case)),
        obvious_add,
        temporaries=1,
    ),
    "softmax": Ways(softmax_call, compiled(softmax_fused), softmax_call, temporaries=1),
    "topk": Ways(
        lambda _: topk_direct, compiled(topk_returned), lambda _: topk_direct, temporaries=2
    ),
}
