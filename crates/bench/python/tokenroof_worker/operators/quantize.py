"""The operators that quantise rows."""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenroof_torch import Case, Form, Run, Tensors

from .common import Ways, block_rows, blocks, compiled, on_host

COUNT, START = "experts_token_count", "experts_token_start"
# 127 over this is still finite, so a row of zeros stays zeros.
LEAST_PEAK = 1e-36


def quantize(values: Tensor, quantized: Tensor, scales: Tensor) -> None:
    """Overwrites `values`, which are float32."""
    peak = values.abs().amax(-1)
    scales.copy_(peak / 127)
    quantized.copy_(values.mul_((127 / peak.clamp_min(LEAST_PEAK))[:, None]).round_())


def expert_blocks(t: Tensors, size: int) -> list[tuple[int, slice]]:
    groups = enumerate(zip(t[START].tolist(), t[COUNT].tolist(), strict=True))
    return [(expert, rows) for expert, group in groups for rows in blocks(*group, size)]


def whole_is_worth_trying(case: Case, rows: int, width: int) -> bool:
    """On the host, only while its temporaries are small."""
    return rows <= 4 * block_rows(case, width)


def in_order(case: Case, owners: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """A stable sort. Gaudi has none, and sorts only floats, so there each key is made unique."""
    count = len(owners)
    if case.device.type != "hpu" or (most + 1) * count > 1 << 24:
        return owners.sort(stable=True)
    places = (owners * count + torch.arange(count, device=owners.device)).float().sort().indices
    return owners[places], places


def route(case: Case, t: Tensors) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's expert, token and weight. It also writes the outputs that describe the rows."""
    share, choices = (
        case.arguments,
        t["selected_experts"].flatten() - case.arguments["first_expert"],
    )
    shared, experts = share["shared_experts"], len(t[COUNT])
    shared_rows = shared * share["shared_tokens"]
    local = (choices >= 0) & (choices < experts - shared)
    if on_host(case) and not torch.compiler.is_compiling():
        places = local.nonzero().flatten()
        owners, order = choices[places].sort(stable=True)
        places = places[order]
    else:
        # Sorting the foreign choices to the end keeps shapes fixed and the host from waiting.
        owners, places = in_order(case, torch.where(local, choices, experts), experts)
        routed_rows = len(t["scatter_tokens"]) - shared_rows
        owners, places = owners[:routed_rows], places[:routed_rows]
    tokens, weights = places // share["topk"], t["moe_weights"].flatten()[places]
    if shared_rows:
        row = torch.arange(shared_rows, dtype=owners.dtype, device=owners.device)
        owners = torch.cat([row // share["shared_tokens"] - shared, owners])
        tokens = torch.cat([row % share["shared_tokens"] + share["first_shared_token"], tokens])
        weights = torch.cat([weights.new_ones(shared_rows), weights])
    owners = owners + shared
    every = torch.arange(experts + 1, dtype=owners.dtype, device=owners.device)
    edges = torch.searchsorted(owners, every)
    t[START].copy_(edges[:-1])
    t[COUNT].copy_(edges[1:] - edges[:-1])
    t["scatter_tokens_offset"].copy_(tokens)
    return owners, tokens, weights[:, None]


def scatter_whole(case: Case, t: Tensors) -> None:
    owners, tokens, weights = route(case, t)
    values = t["smooth_scale"].index_select(0, owners).mul_(weights)
    values.mul_(t["hidden_states"].index_select(0, tokens))
    quantize(values, t["scatter_tokens"], t["scatter_per_token_scale"])


def scatter_eager(case: Case) -> list[Form]:
    all_rows, width = case.shapes["scatter_tokens"]
    size = block_rows(case, width)

    def by_expert(t: Tensors) -> None:
        _, tokens, weights = route(case, t)
        for expert, rows in expert_blocks(t, size):
            values = t["hidden_states"].index_select(0, tokens[rows]).float()
            values.mul_(weights[rows]).mul_(t["smooth_scale"][expert])
            quantize(values, t["scatter_tokens"][rows], t["scatter_per_token_scale"][rows])

    forms = [Form(by_expert, "by expert")] if on_host(case) else []
    if whole_is_worth_trying(case, all_rows, width):
        forms.append(Form(lambda t: scatter_whole(case, t), "whole"))
    return forms


def swiglu(t: Tensors, rows: slice, smooth: Tensor, precision: torch.dtype) -> None:
    gate, up = t["scatter_tokens"][rows].to(precision).chunk(2, -1)
    values = F.silu(gate).mul_(up).float().mul_(smooth)
    quantize(values, t["quant_tokens"][rows], t["per_token_scale"][rows])


def swiglu_whole(t: Tensors, precision: torch.dtype = torch.float32) -> None:
    owners = torch.repeat_interleave(t[COUNT], output_size=len(t["quant_tokens"]))
    swiglu(t, slice(None), t["smooth_scale"].index_select(0, owners), precision)


def swiglu_eager(case: Case) -> list[Form]:
    all_rows, width = case.shapes["quant_tokens"]
    size = block_rows(case, width)

    def by_expert(t: Tensors, precision: torch.dtype) -> None:
        for expert, rows in expert_blocks(t, size):
            swiglu(t, rows, t["smooth_scale"][expert], precision)

    runs: dict[str, Callable[..., None]] = {"by expert": by_expert} if on_host(case) else {}
    if whole_is_worth_trying(case, all_rows, width):
        runs["whole"] = swiglu_whole
    precisions = {"": torch.float32}
    if case.dtypes["scatter_tokens"] == torch.bfloat16:
        precisions[", bfloat16"] = torch.bfloat16
    return [
        Form(functools.partial(run, precision=precision), name + suffix, precision)
        for name, run in runs.items()
        for suffix, precision in precisions.items()
    ]


def smooth_and_quantize(t: Tensors, rows: slice = slice(None)) -> None:
    values = t["hidden_states"][rows] * t["smooth_scale"]
    quantize(values, t["quant_tokens"][rows], t["per_token_scale"][rows])


def smoothing_eager(case: Case) -> Run:
    all_rows, width = case.shapes["hidden_states"]
    size = block_rows(case, width)

    def by_block(t: Tensors) -> None:
        for rows in blocks(0, all_rows, size):
            smooth_and_quantize(t, rows)

    return by_block


OPERATORS = {
    "scale_dynamic_quant": Ways(smoothing_eager, compiled(smooth_and_quantize), temporaries=2),
    "moe_scatter_dynamic_quant": Ways(
        scatter_eager, lambda case: case.compile(lambda t: scatter_whole(case, t)), temporaries=4
    ),
    "moe_swiglu_dynamic_quant": Ways(
        swiglu_eager, lambda case: case.compile(swiglu_whole), temporaries=1
    ),
}
