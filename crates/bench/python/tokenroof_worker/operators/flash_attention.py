"""flash_attention, by scaled_dot_product_attention, which picks the device's fused kernel."""

import functools
import importlib

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenroof_torch import Case, Form, Tensors

from .common import Ways, on_host
from .float_products import keeps_up_with_float32


def linear(cache: Tensor, table: Tensor, positions: int) -> Tensor:
    """`[sequences, heads, positions, head_dim]`. PyTorch's kernels cannot follow a block table."""
    if table.shape[1] > 1:
        cache = cache.transpose(0, 1)[:, table].flatten(2, 3).transpose(0, 1)
    return cache[:, :, :positions]


def causal_mask(case: Case, new: int, positions: int, folded: bool) -> Tensor | None:
    """It depends only on the lengths, so a model builds it once for all its layers."""
    if new == 1 or (new == positions and not folded):
        return None
    if case.device.type == "cuda" and not folded:
        bias = importlib.import_module("torch.nn.attention.bias")
        mask: Tensor = bias.causal_lower_right(new, positions)
        return mask
    mask = torch.ones(new, positions, dtype=torch.bool).tril(positions - new)
    group = case.shapes["q"][1] // case.shapes["k_cache"][1]
    return (mask.repeat(group, 1) if folded else mask).to(case.device)


def eager(case: Case) -> list[Form]:
    (tokens, q_heads, dim), kv_heads = case.shapes["q"], case.shapes["k_cache"][1]
    sequences, group = case.shapes["q_lens"][0], q_heads // kv_heads
    new = tokens // sequences
    positions = case.arguments["cache_len"] + new

    def attend(t: Tensors, dtype: torch.dtype, folded: bool, mask: Tensor | None) -> None:
        """Folded, the heads that share keys count as one head's tokens, and read them once."""
        q = t["q"].view(sequences, new, kv_heads, group, dim)
        if "k_scale" in t:
            q = q / t["k_scale"][:, None]
        q = q.to(dtype).permute(0, 2, 3, 1, 4)
        keys, values = (
            linear(t[name], t["block_table"], positions).to(dtype)
            for name in ("k_cache", "v_cache")
        )
        out = F.scaled_dot_product_attention(
            q.flatten(2, 3) if folded else q.flatten(1, 2),
            keys,
            values,
            attn_mask=mask,
            is_causal=mask is None and new > 1,
            enable_gqa=group > 1 and not folded,
        )
        out = out.reshape(q.shape).permute(0, 3, 1, 2, 4)
        t["out"].view(out.shape).copy_(out / t["v_scale"][:, None] if "v_scale" in t else out)

    decoding = new <= 16
    dtypes = [torch.float32] if on_host(case) else []
    stored = case.dtypes["q"]
    if stored not in dtypes and (not on_host(case) or decoding or keeps_up_with_float32(stored)):
        dtypes.append(stored)
    return [
        Form(
            functools.partial(
                attend, dtype=dtype, folded=folded, mask=causal_mask(case, new, positions, folded)
            ),
            str(dtype).removeprefix("torch.") + (", folded" if folded else ""),
            dtype,
        )
        for dtype in dtypes
        for folded in ([True, False] if decoding and group > 1 else [False])
    ]


OPERATORS = {"flash_attention": Ways(eager, temporaries=6)}
