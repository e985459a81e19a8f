//! Rotates the Q and K heads by their position, in the half-split (NeoX) style.

use super::prelude::*;
use super::qkv::{self, Batch};

const BASE: f64 = 10_000.0;

pub(super) const ROTARY_EMBEDDING: Operator = Operator {
    name: "rotary_embedding",
    group: Group::Model,
    params: &[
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
    ],
    define: |args| {
        let (batch, offset, dim) = (
            Batch::new(args)?,
            args.count("rope_offset"),
            args.count("rope_dim"),
        );
        require(dim.is_multiple_of(2), "rope_dim must be even")?;
        require(
            offset + dim <= batch.head_dim,
            "rope_offset + rope_dim must be at most head_dim",
        )?;
        Ok(Box::new(Rotary {
            batch,
            offset,
            half: dim / 2,
        }))
    },
};

struct Rotary {
    batch: Batch,
    offset: usize,
    half: usize,
}

impl Problem for Rotary {
    fn inputs(&self) -> Vec<Spec> {
        let half = self.half;
        let table = |name, function: fn(f64) -> f64| {
            let angle = move |at: usize| {
                (at / half) as f64 * BASE.powf(-((at % half) as f64) / half as f64)
            };
            Spec::new(
                name,
                Dtype::Float32,
                &[self.batch.positions(), half],
                Fill::computed(move |at| function(angle(at))),
            )
        };
        let mut inputs = self.batch.inputs();
        inputs.extend([table("cos", f64::cos), table("sin", f64::sin)]);
        inputs
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "y",
            self.batch.dtype,
            &self.batch.shape(),
            Fill::Unwritten,
        )]
    }

    fn work(&self) -> Work {
        let batch = self.batch;
        let rotated = bytes(
            batch.dtype,
            &[
                batch.tokens(),
                batch.q_heads + batch.kv_heads,
                2 * self.half,
            ],
        );
        let table_rows_in_use = bytes(Dtype::Float32, &[2, batch.q_len, self.half]);
        Work {
            read_bytes: rotated + table_rows_in_use + batch.length_bytes(),
            write_bytes: rotated,
            operations: 0.0,
        }
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (x, cos, sin) = (&inputs["packed_qkv"], &inputs["cos"], &inputs["sin"]);
        let (batch, half, places) = (self.batch, self.half, qkv::places(inputs));
        let sum = |a: f64, b: f64| Expected::Computed {
            value: a + b,
            magnitude: a.abs() + b.abs(),
        };
        checker.rows("y", batch.head_dim, |row, expected| {
            if row % batch.heads() >= batch.q_heads + batch.kv_heads {
                return;
            }
            let (_, position) = places[row / batch.heads()];
            for pair in 0..half {
                let (first, second) = (self.offset + pair, self.offset + pair + half);
                let (a, b) = (
                    x.at(row * batch.head_dim + first),
                    x.at(row * batch.head_dim + second),
                );
                let (cos, sin) = (
                    cos.at(position * half + pair),
                    sin.at(position * half + pair),
                );
                expected[first] = sum(a * cos, -b * sin);
                expected[second] = sum(a * sin, b * cos);
            }
        })
    }
}
