"""Writes a tiny model with random weights that llama.cpp can run. It prints only letters.

Usage: tiny_model.py PATH [--layers N] [--experts N] [--width N] [--tensors-a-shard N] [--seed N]
                          [--mtp]
"""

import argparse
import string

import gguf
import numpy as np

HEADS = 2
CONVOLUTION = 4
EXPERTS_A_TOKEN = 2


def add_vocabulary(writer: gguf.GGUFWriter) -> tuple[int, int]:
    """Gives the number of tokens, and the first that is a piece of text."""
    special = ["<unk>", "<s>", "</s>"]
    single_bytes = [f"<0x{byte:02X}>" for byte in range(256)]
    pieces = ["\u2581", *string.ascii_letters]
    kinds = [gguf.TokenType.UNKNOWN, gguf.TokenType.CONTROL, gguf.TokenType.CONTROL]
    kinds += [gguf.TokenType.BYTE] * len(single_bytes) + [gguf.TokenType.NORMAL] * len(pieces)
    tokens = special + single_bytes + pieces
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types(kinds)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    return len(tokens), len(tokens) - len(pieces)


def add_hybrid_keys(writer: gguf.GGUFWriter, width: int) -> None:
    head = width // HEADS
    writer.add_nextn_predict_layers(1)
    writer.add_full_attention_interval(2)
    writer.add_rope_dimension_sections([head // 4, head // 8, head // 8, 0])
    writer.add_ssm_conv_kernel(CONVOLUTION)
    writer.add_ssm_inner_size(width)
    writer.add_ssm_state_size(head)
    writer.add_ssm_time_step_rank(HEADS)
    writer.add_ssm_group_count(HEADS)


def write(
    path: str, layers: int, experts: int, width: int, tensors_a_shard: int, seed: int, mtp: bool
) -> None:
    writer = gguf.GGUFWriter(path, "qwen35" if mtp else "llama", split_max_tensors=tensors_a_shard)
    writer.add_name("tiny")
    writer.add_context_length(4096)
    writer.add_block_count(layers)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(2 * width)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(EXPERTS_A_TOKEN)
    if mtp:
        add_hybrid_keys(writer, width)
    tokens, first_piece = add_vocabulary(writer)
    random = np.random.default_rng(seed)

    def matrix(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)

    def add_norm(name: str, length: int = width) -> None:
        writer.add_tensor(f"{name}.weight", np.ones(length, np.float32))

    def add_half(name: str, values: np.ndarray) -> None:
        writer.add_tensor(f"{name}.weight", values.astype(np.float16))

    def add_hybrid_mixer(block: str) -> None:
        head = width // HEADS
        if block == "blk.0":
            for name, rows in [("attn_qkv", 3 * width), ("attn_gate", width), ("ssm_out", width)]:
                add_half(f"{block}.{name}", matrix(rows, width))
            for name in ["ssm_alpha", "ssm_beta"]:
                add_half(f"{block}.{name}", matrix(HEADS, width))
            writer.add_tensor(f"{block}.ssm_conv1d.weight", matrix(3 * width, CONVOLUTION))
            writer.add_tensor(f"{block}.ssm_dt.bias", matrix(HEADS))
            writer.add_tensor(f"{block}.ssm_a", -np.ones(HEADS, np.float32))
            add_norm(f"{block}.ssm_norm", head)
            return
        for name, rows in [("q", 2 * width), ("k", width), ("v", width), ("output", width)]:
            add_half(f"{block}.attn_{name}", matrix(rows, width))
        for name in ["q", "k"]:
            add_norm(f"{block}.attn_{name}_norm", head)

    add_half("token_embd", matrix(tokens, width) * width**0.5)
    for layer in range(layers):
        add_norm(f"blk.{layer}.attn_norm")
        if mtp:
            add_hybrid_mixer(f"blk.{layer}")
        else:
            for name in ["q", "k", "v", "output"]:
                add_half(f"blk.{layer}.attn_{name}", matrix(width, width))
        add_norm(f"blk.{layer}.{'post_attention' if mtp else 'ffn'}_norm")
        if experts:
            writer.add_tensor(f"blk.{layer}.ffn_gate_inp.weight", matrix(experts, width))
        suffix, count = ("_exps", [experts]) if experts else ("", [])
        add_half(f"blk.{layer}.ffn_gate{suffix}", matrix(*count, 2 * width, width))
        add_half(f"blk.{layer}.ffn_up{suffix}", matrix(*count, 2 * width, width))
        add_half(f"blk.{layer}.ffn_down{suffix}", matrix(*count, width, 2 * width))
    if mtp:
        # It goes by the token alone, and so guesses right now and then.
        add_half(f"blk.{layers - 1}.nextn.eh_proj", np.eye(width, 2 * width))
        for name in ["enorm", "hnorm"]:
            add_norm(f"blk.{layers - 1}.nextn.{name}")
    add_norm("output_norm")
    output = matrix(tokens, width)
    output[:first_piece] = 0
    add_half("output", output)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--layers", type=int, default=3)
    parser.add_argument("--experts", type=int, default=8, help="0 makes a dense model")
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--tensors-a-shard", type=int, default=0)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--mtp", action="store_true", help="a recurrent layer, one of attention and one for drafts"
    )
    write(**vars(parser.parse_args()))
