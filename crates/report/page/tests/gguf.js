// Writes a GGUF header. The weights are a hole in the file, so a large model costs no disk.

import { truncateSync, writeFileSync } from "node:fs";

const TYPES = { F32: { id: 0, bytes: 4 }, F16: { id: 1, bytes: 2 } };
const [UINT32, STRING] = [4, 8];
const ALIGNMENT = 32;

const u32 = (number) => Buffer.from(Uint32Array.of(number).buffer);
const u64 = (number) => Buffer.from(BigUint64Array.of(BigInt(number)).buffer);
const text = (string) => Buffer.concat([u64(Buffer.byteLength(string)), Buffer.from(string)]);

/** A mixture of experts, with one more tensor named `name`. */
export function writeModel(path, { name, layers, experts, type = "F16" }) {
  const keys = Object.entries({
    "general.architecture": "llama",
    "general.name": name,
    "general.description": type,
    "general.file_type": TYPES[type].id,
    "llama.block_count": layers,
    "llama.embedding_length": 256,
    "llama.attention.head_count": 4,
    "llama.expert_count": experts,
    "llama.expert_used_count": 2,
  });
  const tensors = [
    ["token_embd.weight", 256, 1024],
    [name, 256, 64],
  ];
  for (let layer = 0; layer < layers; layer++) {
    tensors.push([`blk.${layer}.attn_q.weight`, 256, 256 + layer]);
    for (const part of ["gate", "up", "down"])
      tensors.push([`blk.${layer}.ffn_${part}_exps.weight`, 256, 32, experts]);
  }
  const parts = [Buffer.from("GGUF"), u32(3), u64(tensors.length), u64(keys.length)];
  for (const [key, value] of keys) {
    parts.push(
      text(key),
      ...(typeof value === "string" ? [u32(STRING), text(value)] : [u32(UINT32), u32(value)]),
    );
  }
  let offset = 0;
  for (const [tensor, ...dims] of tensors) {
    parts.push(text(tensor), u32(dims.length), ...dims.map(u64), u32(TYPES[type].id), u64(offset));
    offset += dims.reduce((size, dim) => size * dim, TYPES[type].bytes);
  }
  const header = Buffer.concat(parts);
  writeFileSync(path, header);
  truncateSync(path, Math.ceil(header.length / ALIGNMENT) * ALIGNMENT + offset);
  return path;
}
