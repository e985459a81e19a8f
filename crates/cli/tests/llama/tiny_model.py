"""Writes a tiny model with random weights that llama.cpp can run. It prints only letters.

Usage: tiny_model.py PATH [--layers N] [--experts N] [--width N] [--tensors-a-shard N] [--seed N]
"""

import argparse
import string

import gguf
import numpy as np

HEADS = 2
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


def write(
    path: str, layers: int, experts: int, width: int, tensors_a_shard: int, seed: int
) -> None:
    writer = gguf.GGUFWriter(path, "llama", split_max_tensors=tensors_a_shard)
    writer.add_name("tiny")
    writer.add_context_length(4096)
    writer.add_block_count(layers)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(2 * width)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(EXPERTS_A_TOKEN)
    tokens, first_piece = add_vocabulary(writer)
    random = np.random.default_rng(seed)

    def matrix(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)

    def add_norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))

    def add_half(name: str, values: np.ndarray) -> None:
        writer.add_tensor(f"{name}.weight", values.astype(np.float16))

    add_half("token_embd", matrix(tokens, width) * width**0.5)
    for layer in range(layers):
        add_norm(f"blk.{layer}.attn_norm")
        for name in ["q", "k", "v", "output"]:
            add_half(f"blk.{layer}.attn_{name}", matrix(width, width))
        add_norm(f"blk.{layer}.ffn_norm")
        if experts:
            writer.add_tensor(f"blk.{layer}.ffn_gate_inp.weight", matrix(experts, width))
        suffix, count = ("_exps", [experts]) if experts else ("", [])
        add_half(f"blk.{layer}.ffn_gate{suffix}", matrix(*count, 2 * width, width))
        add_half(f"blk.{layer}.ffn_up{suffix}", matrix(*count, 2 * width, width))
        add_half(f"blk.{layer}.ffn_down{suffix}", matrix(*count, width, 2 * width))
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
    write(**vars(parser.parse_args()))
