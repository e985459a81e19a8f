"""Writes files with gguf-py into the working directory, for gguf_py.rs."""

import sys
from pathlib import Path

import gguf
import numpy as np


def save(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def types():
    """Prints what gguf-py's reader finds in files that hold a tensor of every type."""
    # gguf-py gives Q8_1 40 bytes a block, where ggml has 36.
    kinds = [kind for kind in gguf.GGMLQuantizationType if kind.name != "Q8_1"]
    variants = {
        "plain": {},
        "big-endian": {"endianess": gguf.GGUFEndian.BIG},
        "aligned": {},
        "split": {"split_max_tensors": -(-len(kinds) // 3), "small_first_shard": True},
    }
    for name, options in variants.items():
        writer = gguf.GGUFWriter(f"{name}.gguf", "llama", **options)
        writer.add_token_list([f"token {index}" for index in range(2000)])
        if name == "aligned":
            writer.add_custom_alignment(1024)
        for kind in kinds:
            _, block_bytes = gguf.GGML_QUANT_SIZES[kind]
            data = np.ones((5, 3 * block_bytes), np.uint8)
            writer.add_tensor(f"blk.{kind.value}.ffn_up.weight", data, raw_dtype=kind)
        save(writer)
        for path in sorted(Path().glob(f"{name}*.gguf")):
            for tensor in gguf.GGUFReader(path).tensors:
                place = tensor.data_offset, tensor.n_bytes
                print(path, tensor.name, *place, tensor.tensor_type.name, *tensor.shape)


def experts():
    """Stacks five experts as llama.cpp's converter does. Expert e is filled with e + 1."""
    writer = gguf.GGUFWriter("experts.gguf", "llama")
    for suffix, shape in {"weight": (3, 7), "bias": (3,), "scale": ()}.items():
        stack = np.stack([np.full(shape, expert + 1, np.float32) for expert in range(5)])
        writer.add_tensor(f"blk.0.ffn_up_exps.{suffix}", stack)
    save(writer)


def names():
    writer = gguf.GGUFWriter("names.gguf", "llama")
    for pattern in dict.fromkeys(gguf.TENSOR_NAMES.values()):
        writer.add_tensor(pattern.format(bid=7, xid=2) + ".weight", np.ones(1, np.float32))
    save(writer)


{"types": types, "experts": experts, "names": names}[sys.argv[1]]()
