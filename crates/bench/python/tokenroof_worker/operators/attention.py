"""rotary_embedding, head_rms_norm and store_kv_cache."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenroof_torch import Case, Form, Run, Tensors

from .common import Ways, block_rows, blocks, on_host

EPSILON = 1e-5


def for_each_token(t: Tensors, of_sequence: Tensor) -> Tensor:
    tokens = len(t["packed_qkv"])
    if len(of_sequence) == 1:
        return of_sequence.expand(tokens)
    return of_sequence.repeat_interleave(t["q_lens"], output_size=tokens)


def positions(t: Tensors) -> Tensor:
    shift = for_each_token(t, t["cache_lens"] - t["accum_q_lens"][:-1])
    return torch.arange(len(shift), device=shift.device) + shift


def rotated_part(case: Case) -> tuple[slice, slice, slice]:
    heads = case.arguments["q_head_num"] + case.arguments["kv_head_num"]
    first = case.arguments["rope_offset"]
    return slice(None), slice(heads), slice(first, first + case.arguments["rope_dim"])


def rotary_eager(case: Case) -> list[Form]:
    part = rotated_part(case)
    size = block_rows(case, part[1].stop * case.arguments["rope_dim"])

    def in_float32(t: Tensors) -> None:
        x, y, at = t["packed_qkv"][part], t["y"][part], positions(t)
        for rows in blocks(0, len(x), size):
            cos, sin = (t[table].index_select(0, at[rows])[:, None] for table in ("cos", "sin"))
            (a, b), (y_a, y_b) = x[rows].float().chunk(2, -1), y[rows].chunk(2, -1)
            y_a.copy_((a * cos).addcmul_(b, sin, value=-1))
            y_b.copy_((b * cos).addcmul_(a, sin))

    def in_bfloat16(t: Tensors) -> None:
        at = positions(t)
        cos, sin = (t[table].index_select(0, at)[:, None] for table in ("cos", "sin"))
        (a, b), (y_a, y_b) = t["packed_qkv"][part].chunk(2, -1), t["y"][part].chunk(2, -1)
        torch.addcmul(a * cos, b, sin, value=-1, out=y_a)
        torch.addcmul(b * cos, a, sin, out=y_b)

    def narrow_tables(weights: Tensors) -> Tensors:
        return {name: table.bfloat16() for name, table in weights.items()}

    forms = [Form(in_float32, "float32")]
    if case.dtypes["y"] == torch.bfloat16 and not on_host(case):
        forms.append(Form(in_bfloat16, "bfloat16", torch.bfloat16, narrow_tables))
    return forms


def rotary_compile(case: Case) -> Run:
    part = rotated_part(case)

    def rotate(t: Tensors, y: Tensor) -> None:
        at = positions(t)
        cos, sin = (t[table][at][:, None, None] for table in ("cos", "sin"))
        halves = torch.unflatten(t["packed_qkv"][part], -1, (2, -1)).float()
        sign = 2 * torch.arange(2, device=y.device)[:, None] - 1
        y.copy_(halves * cos + halves.flip(-2) * sin * sign)

    fused = case.compile(rotate)
    # Sliced outside the graph, which would otherwise rewrite all of y.
    return lambda t: fused(t, torch.unflatten(t["y"][part], -1, (2, -1)))


def normalised_heads(case: Case) -> tuple[slice, slice]:
    first = case.arguments["norm_head_start"]
    return slice(None), slice(first, first + case.arguments["norm_head_num"])


def norm_eager(case: Case) -> list[Form]:
    part, (heads, dim) = normalised_heads(case), case.shapes["weight"]
    size = block_rows(case, heads * dim)

    def by_hand(t: Tensors) -> None:
        x, y = t["token_data"][part], t["y"][part]
        for rows in blocks(0, len(x), size):
            values = x[rows].to(torch.float32, copy=True)
            length = torch.linalg.vector_norm(values, dim=-1, keepdim=True)
            inverse_rms = length.square_().div_(dim).add_(EPSILON).rsqrt_()
            y[rows] = values.mul_(inverse_rms).mul_(t["weight"])

    def built_in(t: Tensors) -> None:
        unit = F.rms_norm(t["token_data"][part], [dim], eps=EPSILON)
        torch.mul(unit, t["weight"], out=t["y"][part])

    forms = [Form(by_hand, "by hand", prepare=lambda w: {"weight": w["weight"].float()})]
    # It rounds before the weight, which in float16 loses small values altogether.
    if not on_host(case) and case.dtypes["y"] != torch.float16:
        forms.append(Form(built_in, "rms_norm", case.dtypes["y"]))
    return forms


def norm_compile(case: Case) -> Run:
    part = normalised_heads(case)

    def normalise(x: Tensor, weight: Tensor, y: Tensor) -> None:
        x = x.float()
        y.copy_(x * (x.square().mean(-1, keepdim=True) + EPSILON).rsqrt() * weight)

    fused = case.compile(normalise)
    return lambda t: fused(t["token_data"][part], t["weight"], t["y"][part])


def keys_and_values(t: Tensors) -> list[tuple[Tensor, Tensor | None, Tensor]]:
    """For each, the new heads, their scale if the cache is int8, and the cache."""
    heads = t["k_cache"].shape[1]
    keys, values = t["packed_qkv"][:, -2 * heads :].chunk(2, 1)
    return [(keys, t.get("k_scale"), t["k_cache"]), (values, t.get("v_scale"), t["v_cache"])]


def scaled(heads: Tensor, scale: Tensor | None) -> Tensor:
    return heads if scale is None else (heads * scale).round_().clamp_(-127, 127)


def store_by_index(t: Tensors) -> None:
    slots, at = for_each_token(t, t["cache_slot_ids"]), positions(t)
    for heads, scale, cache in keys_and_values(t):
        head = torch.arange(heads.shape[1], device=cache.device)
        cache[slots[:, None], head, at[:, None]] = scaled(heads, scale).to(cache.dtype)


def store_eager(case: Case) -> list[Form]:
    (sequences,), (_, heads, _, dim) = case.shapes["q_lens"], case.shapes["k_cache"]
    size = block_rows(case, heads * dim)

    def by_sequence(t: Tensors) -> None:
        names = ("cache_slot_ids", "accum_q_lens", "q_lens", "cache_lens")
        batch = torch.stack([t[name][:sequences] for name in names], 1).tolist()
        for new, scale, cache in keys_and_values(t):
            for slot, first, count, cached in batch:
                target = cache[slot].transpose(0, 1)[cached:]
                for rows in blocks(0, count, size):
                    target[rows] = scaled(new[first:][rows], scale)

    forms = [Form(by_sequence, "by sequence")]
    if sequences > 1 or not on_host(case):
        forms.append(Form(store_by_index, "by index"))
    return forms


OPERATORS = {
    "rotary_embedding": Ways(rotary_eager, rotary_compile, temporaries=1),
    "head_rms_norm": Ways(norm_eager, norm_compile, temporaries=1),
    "store_kv_cache": Ways(store_eager, lambda case: case.compile(store_by_index), temporaries=3),
}
