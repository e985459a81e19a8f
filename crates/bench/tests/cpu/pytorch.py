"""Recomputes each run of runs.json in PyTorch and compares it with what the kernels gave."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F

MEMORY = Path("tensors.bin").read_bytes()


def load(entries):
    return {
        name: torch.frombuffer(bytearray(MEMORY[start:end]), dtype=getattr(torch, dtype)).view(
            shape
        )
        for name, (dtype, shape, start, end) in entries.items()
    }


def positions(t):
    pairs = zip(t["q_lens"].tolist(), t["cache_lens"].tolist(), strict=True)
    return torch.cat([torch.arange(cached, cached + new) for new, cached in pairs])


def owners(t):
    return torch.repeat_interleave(t["experts_token_count"].long())


def quantize(rows, values, scales):
    scales.copy_(rows.abs().amax(-1) / 127)
    quantized = (rows / scales[:, None]).round()
    values.copy_(torch.where((scales.isfinite() & (scales > 0))[:, None], quantized, 0))


def scatter(t, out, _):
    for row, index in enumerate(t["index"]):
        out["dst"][index] = t["src"][row]


def index_add(t, out, _):
    for row in range(len(t["index"])):
        out["dst"].index_add_(0, t["index"][row : row + 1], t["src"][row : row + 1])


def topk(t, out, args):
    out["value"].copy_(t["src"].topk(args["k"]).values)
    out["indices"].copy_(t["src"].sort(descending=True, stable=True).indices[:, : args["k"]])


def rotary_embedding(t, out, args):
    heads = slice(args["q_head_num"] + args["kv_head_num"])
    columns = slice(args["rope_offset"], args["rope_offset"] + args["rope_dim"])
    x = t["packed_qkv"][:, heads, columns].float()
    cos, sin = (t[name][positions(t)].repeat(1, 2)[:, None] for name in ("cos", "sin"))
    first, second = x.chunk(2, -1)
    out["y"][:, heads, columns] = x * cos + torch.cat([-second, first], -1) * sin


def head_rms_norm(t, out, args):
    heads = slice(args["norm_head_start"], args["norm_head_start"] + args["norm_head_num"])
    x = t["token_data"][:, heads].float()
    out["y"][:, heads] = F.rms_norm(x, x.shape[-1:], eps=1e-5) * t["weight"]


def store_kv_cache(t, out, args):
    slots = t["cache_slot_ids"].repeat_interleave(t["q_lens"].long())
    for name, x in zip("kv", t["packed_qkv"][:, args["q_head_num"] :].chunk(2, 1), strict=True):
        stored = (x * t[f"{name}_scale"]).round().clamp(-127, 127).nan_to_num(0)
        out[f"{name}_cache"][slots, :, positions(t)] = stored.to(torch.int8)


def moe_scatter_dynamic_quant(t, out, args):
    each, block = args["num_experts"] // args["ep_size"], args["num_tokens"] // args["sp_size"]
    shared = torch.arange(block) + args["rank"] % args["sp_size"] * block
    groups = [(shared, torch.ones(block))] * args["num_shared_experts"]
    for expert in range(args["rank"] * each, (args["rank"] + 1) * each):
        chosen = t["selected_experts"] == expert
        groups.append((chosen.nonzero()[:, 0], t["moe_weights"][chosen]))
    tokens, weights = map(torch.cat, zip(*groups, strict=True))
    counts = torch.tensor([len(group[0]) for group in groups])
    out["experts_token_count"].copy_(counts)
    out["experts_token_start"].copy_(counts.cumsum(0) - counts)
    out["scatter_tokens_offset"].copy_(tokens)
    rows = t["hidden_states"][tokens] * weights[:, None] * t["smooth_scale"][owners(out)]
    quantize(rows, out["scatter_tokens"], out["scatter_per_token_scale"])


def moe_swiglu_dynamic_quant(t, out, _):
    gate, up = t["scatter_tokens"].float().chunk(2, -1)
    rows = F.silu(gate) * up * t["smooth_scale"][owners(t)]
    quantize(rows, out["quant_tokens"], out["per_token_scale"])


def moe_quant_group_gemm(t, out, _):
    sums = t["scatter_tokens"].double()[:, None] @ t["experts_weight"][owners(t)].double()
    out["y"].copy_(sums[:, 0] * t["per_token_scale"][:, None] * t["experts_scale"][owners(t)])


ONE_CALL = {
    "cos": lambda t: t["src"].cos(),
    "sin": lambda t: t["src"].sin(),
    "exp": lambda t: t["src"].exp(),
    "softmax": lambda t: t["src"].softmax(-1),
    "gather": lambda t: t["src"].index_select(0, t["index"]),
}


def compare(op, ours, theirs):
    if ours.dtype == torch.int8:
        difference = (ours.int() - theirs.int()).abs()
        assert difference.max() <= 1 and difference.sum() <= 1 + ours.numel() // 1000
    elif not ours.is_floating_point() or op in ("gather", "scatter", "index_add", "topk"):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
    else:
        info = torch.finfo(ours.dtype)
        # Only in a rotation do terms cancel.
        atol = 1e-6 if op == "rotary_embedding" else max(info.tiny * info.eps, 2e-38)
        rtol = max(info.eps, 1e-5)
        torch.testing.assert_close(ours, theirs, rtol=rtol, atol=atol, equal_nan=True)


agreeing = 0
for run in json.loads(Path("runs.json").read_text()):
    op, inputs, expected = run["op"], load(run["inputs"]), load(run["before"])
    if op in ONE_CALL:
        expected["dst"] = ONE_CALL[op](inputs)
    else:
        globals()[op](inputs, expected, run["args"])
    for results in run["results"]:
        for name, ours in load(results).items():
            try:
                compare(op, ours, expected[name])
            except AssertionError as error:
                raise SystemExit(f"{op} {run['args']}: {name} differs: {error}") from error
        agreeing += 1
print(agreeing, "agree")
