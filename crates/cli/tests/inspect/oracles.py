"""What the safetensors library and gguf-py say, for safetensors.rs."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
from safetensors.numpy import save_file


def tensors():
    """Writes a model in two shards, and prints what the library reads back."""
    random = np.random.default_rng(0)
    types = ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?", "c8"]
    shapes = [(), (0, 3), (7,), (3, 5), (2, 3, 4, 5, 6)]
    weight_map, found = {}, {}
    for number, half in enumerate([types[:6], types[6:]], 1):
        path = Path(f"model-{number:05}-of-00002.safetensors")
        arrays = {
            f"é.{kind}.{len(shape)}.{shape}": np.asarray(random.integers(0, 99, shape), kind)
            for kind in half
            for shape in shapes
        }
        save_file(arrays, path, {"format": "np"})
        weight_map |= dict.fromkeys(arrays, path.name)
        for name, tensor in safetensors.deserialize(path.read_bytes()):
            found[name] = [path.name, tensor["dtype"], tensor["shape"][::-1], list(tensor["data"])]
    Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    print(json.dumps(found))


NAMES = """
llama model.embed_tokens model.norm lm_head tok_embeddings norm output
llama model.layers.3.self_attn.{q_proj,k_proj,v_proj,o_proj,rotary_emb.inv_freq}
llama model.layers.3.{input_layernorm,post_attention_layernorm,block_sparse_moe.gate}
llama model.layers.3.mlp.{gate_proj,up_proj,down_proj}
llama layers.3.{attention.wq,attention.wo,feed_forward.w1,feed_forward.w2,feed_forward.w3,ffn_norm}
phi3 model.layers.3.{self_attn.qkv_proj,mlp.gate_up_proj}
qwen3moe model.layers.3.{self_attn.q_norm,self_attn.k_norm,mlp.gate,mlp.experts.down_proj}
qwen2moe model.layers.3.mlp.{shared_expert.up_proj,shared_expert.down_proj,shared_expert_gate}
deepseek2 model.layers.3.self_attn.{q_a_proj,q_b_proj,kv_a_proj_with_mqa,kv_b_proj,kv_a_layernorm}
gpt-oss model.layers.3.{self_attn.sinks,mlp.router}
gpt2 wte wpe ln_f h.3.{ln_1,ln_2,attn.c_attn,attn.c_proj,mlp.c_fc,mlp.c_proj}
gptneox gpt_neox.layers.3.{attention.query_key_value,attention.dense,mlp.dense_h_to_4h} embed_out
bert embeddings.{word_embeddings,position_embeddings,token_type_embeddings,LayerNorm}
bert encoder.layer.3.{attention.self.query,attention.output.dense,attention.output.LayerNorm}
bert encoder.layer.3.{intermediate.dense,output.dense,output.LayerNorm}
mamba backbone.layers.3.mixer.{in_proj,conv1d,x_proj,dt_proj,A_log,D,out_proj} backbone.norm_f
t5 decoder.block.3.layer.{0.SelfAttention.q,1.EncDecAttention.k,2.DenseReluDense.wo}
t5 encoder.block.3.layer.{0.SelfAttention.o,1.DenseReluDense.wi_0} encoder.final_layer_norm
"""


def names():
    """Prints PyTorch's names of common tensors, each with the name that gguf-py converts it to."""
    architectures = {name: key for key, name in gguf.MODEL_ARCH_NAMES.items()}
    for architecture, *patterns in map(str.split, NAMES.strip().splitlines()):
        converter = gguf.get_tensor_name_map(architectures[architecture], 4)
        for pattern in patterns:
            start, _, ends = pattern.rstrip("}").partition("{")
            for end in ends.split(","):
                print(f"{start}{end}.weight {converter[start + end]}.weight")


{"tensors": tensors, "names": names}[sys.argv[1]]()
