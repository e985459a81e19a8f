"""moe_softmax_topk and moe_gather."""

from torch import Tensor

from tokenroof_torch import Case, Form, Run, Tensors

from .common import Ways, block_rows, blocks, lacks_index_add, on_host


def choose(case: Case) -> Run:
    k = case.arguments["topk"]

    def run(t: Tensors) -> Tensors:
        if case.arguments["compute_mode"] == "pre-softmax":
            weights, experts = t["gating_output"].softmax(-1).topk(k, sorted=False)
            weights = weights / weights.sum(-1, keepdim=True)
        else:
            logits, experts = t["gating_output"].topk(k, sorted=False)
            weights = logits.softmax(-1)
        return {"selected_experts": experts.int(), "moe_weights": weights}

    return run


def weighted(t: Tensors, rows: slice = slice(None)) -> Tensor:
    return t["scatter_tokens"][rows] * t["scatter_token_weight"][rows, None]


def add_rows(case: Case, sums: Tensor, tokens: Tensor, terms: Tensor) -> Tensor:
    if lacks_index_add(case):
        return sums.scatter_add_(0, tokens.long()[:, None].expand_as(terms), terms)
    return sums.index_add_(0, tokens, terms)


def gather_in_float32(case: Case) -> Run:
    def run(t: Tensors) -> None:
        out = t["convergent_tokens"]
        out.copy_(add_rows(case, out.float(), t["scatter_token_id"], weighted(t)))

    return run


def gather_eager(case: Case) -> list[Form]:
    all_rows, width = case.shapes["scatter_tokens"]
    size, dtype = block_rows(case, width), case.dtypes["scatter_tokens"]

    def in_place(t: Tensors) -> None:
        for rows in blocks(0, all_rows, size):
            tokens = t["scatter_token_id"][rows]
            # The host's fast path wants int64.
            tokens = tokens.long() if on_host(case) else tokens
            add_rows(case, t["convergent_tokens"], tokens, weighted(t, rows).to(dtype))

    return [Form(in_place, "in place", dtype), Form(gather_in_float32(case), "float32")]


OPERATORS = {
    "moe_softmax_topk": Ways(choose, lambda case: case.compile(choose(case)), temporaries=2),
    "moe_gather": Ways(
        gather_eager, lambda case: case.compile(gather_in_float32(case)), temporaries=4
    ),
}
