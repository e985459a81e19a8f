//! Reproducible contents for tensors: the same on any machine and at any thread count.

use half::{bf16, f16};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rayon::prelude::*;

use crate::dtype::Dtype;

/// Elements that share a generator.
const PIECE: usize = 1 << 16;

type Settle = dyn Fn(&mut [u8]) + Send + Sync;

pub(crate) enum Fill {
    Normal,
    Uniform(f64, f64),
    /// 1 or -1 with this probability, else 0.
    Signs(f64),
    /// Every value from -128 to 127: a narrower range would hide saturating arithmetic.
    AnyInt8,
    /// A value that results hardly ever take, so that an element left unwritten shows.
    Unwritten,
    /// `i mod n` for each place `i`, shuffled. For `int64`.
    ShuffledBelow(usize),
    /// Random bytes, which the function then makes valid.
    Settled(Box<Settle>),
    Computed(Box<dyn Fn(usize) -> f64 + Send + Sync>),
}

impl Fill {
    pub(crate) fn computed(value_at: impl Fn(usize) -> f64 + Send + Sync + 'static) -> Self {
        Self::Computed(Box::new(value_at))
    }

    pub(crate) fn apply(&self, dtype: Dtype, bytes: &mut [u8], seed: u64) {
        let generator =
            |stream: usize| Xoshiro256PlusPlus::seed_from_u64(seed << 32 | stream as u64);
        let pieces = bytes.par_chunks_mut(PIECE * dtype.size()).enumerate();
        pieces.for_each(|(piece, bytes)| {
            let mut random = generator(piece);
            let places = piece * PIECE..piece * PIECE + bytes.len() / dtype.size();
            let values: Vec<f64> = match self {
                Self::Normal => places.map(|_| random.sample(StandardNormal)).collect(),
                &Self::Uniform(low, high) => {
                    places.map(|_| random.random_range(low..high)).collect()
                }
                &Self::Signs(share) => places
                    .map(|_| match random.random_range(-1.0..1.0_f64) {
                        draw if draw.abs() <= share => draw.signum(),
                        _ => 0.0,
                    })
                    .collect(),
                Self::AnyInt8 | Self::Settled(_) => return random.fill(bytes),
                Self::Unwritten => vec![-128.0; places.len()],
                Self::ShuffledBelow(end) => places.map(|at| (at % end) as f64).collect(),
                Self::Computed(value_at) => places.map(value_at).collect(),
            };
            store(dtype, bytes, &values);
        });
        if let Self::Settled(settle) = self {
            settle(bytes);
        } else if let Self::ShuffledBelow(_) = self {
            bytemuck::cast_slice_mut::<u8, i64>(bytes).shuffle(&mut generator(0));
        }
    }
}

/// Writes `values` at the start of `bytes`.
pub(crate) fn store(dtype: Dtype, bytes: &mut [u8], values: &[f64]) {
    fn write<T: bytemuck::Pod>(bytes: &mut [u8], values: &[f64], convert: impl Fn(f64) -> T) {
        for (element, &value) in bytemuck::cast_slice_mut(bytes).iter_mut().zip(values) {
            *element = convert(value);
        }
    }

    match dtype {
        Dtype::Float8 => write(bytes, values, crate::float8::encode),
        Dtype::Float32 | Dtype::Tfloat32 => write(bytes, values, |value| value as f32),
        Dtype::Float16 => write(bytes, values, |value| f16::from_f32(value as f32)),
        Dtype::Bfloat16 => write(bytes, values, |value| bf16::from_f32(value as f32)),
        Dtype::Int8 => write(bytes, values, |value| value as i8),
        Dtype::Int32 => write(bytes, values, |value| value as i32),
        Dtype::Int64 => write(bytes, values, |value| value as i64),
    }
}
