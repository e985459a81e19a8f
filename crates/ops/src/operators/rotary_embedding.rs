//! Rotates the Q and K heads by their position, in the half-split (NeoX) style.

use super::prelude::*;
use super::qkv::{self, Batch};

pub(super) const ROTARY_EMBEDDING: Operator = Operator::model("rotary_embedding", PARAMS, define);

const PARAMS: &[Param] = &[
    qkv::DTYPE,
    qkv::MODE,
    qkv::BATCH_SIZE,
    Param::size("q_seq_len", 8192),
    qkv::CACHE_LEN,
    qkv::Q_HEAD_NUM,
    qkv::KV_HEAD_NUM,
    qkv::HEAD_DIM,
    Param::optional("rope_offset", 0, 0),
    Param::size("rope_dim", 128),
];

const BASE: f64 = 10_000.0;

fn define(args: Args) -> Definition {
    let batch = Batch::new(args)?;
    let [offset, dim] = args.counts(["rope_offset", "rope_dim"]);
    require(dim.is_multiple_of(2), "rope_dim must be even")?;
    require(
        offset + dim <= batch.head_dim,
        "rope_offset + rope_dim must be at most head_dim",
    )?;
    let half = dim / 2;
    let angle =
        move |at: usize| (at / half) as f64 * BASE.powf(-((at % half) as f64) / half as f64);
    let table = |name, function: fn(f64) -> f64| {
        let fill = Fill::computed(move |at| function(angle(at)));
        Spec::new(name, Dtype::Float32, &[batch.positions(), half], fill)
    };
    let mut inputs = batch.inputs();
    inputs.extend([table("cos", f64::cos), table("sin", f64::sin)]);
    let outputs = vec![Spec::unwritten("y", batch.dtype, &batch.shape())];
    let heads = batch.q_heads + batch.kv_heads;
    let rotated = bytes(batch.dtype, &[batch.tokens(), heads, dim]);
    let table_rows_in_use = bytes(Dtype::Float32, &[2, batch.q_len, half]);
    let reference = move |inputs: &_, checker: &Checker| verify(batch, offset, inputs, checker);
    Ok(Problem::new(inputs, outputs, reference)
        .reading(rotated + table_rows_in_use + batch.length_bytes())
        .writing(rotated))
}

fn verify(batch: Batch, offset: usize, inputs: &Tensors, checker: &Checker) -> Verdict {
    let (x, cos, sin) = (&inputs["packed_qkv"], &inputs["cos"], &inputs["sin"]);
    let (half, places) = (cos.width(), qkv::places(inputs));
    checker.rows("y", |row, expected| {
        if row % batch.heads() >= batch.q_heads + batch.kv_heads {
            return;
        }
        let (_, position) = places[row / batch.heads()];
        for (first, (cos, sin)) in (offset..).zip(cos.row(position).zip(sin.row(position))) {
            let [a, b] = [first, first + half].map(|column| x.at(row * batch.head_dim + column));
            expected[first] = Expected::sum([a * cos, -b * sin]);
            expected[first + half] = Expected::sum([a * sin, b * cos]);
        }
    })
}
