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

pub enum Fill {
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
    Computed(Box<dyn Fn(usize) -> f64 + Send + Sync>),
}

impl Fill {
    pub fn computed(value_at: impl Fn(usize) -> f64 + Send + Sync + 'static) -> Self {
        Self::Computed(Box::new(value_at))
    }

    pub fn apply(&self, dtype: Dtype, bytes: &mut [u8], seed: u64) {
        let generator =
            |stream: usize| Xoshiro256PlusPlus::seed_from_u64(seed << 32 | stream as u64);
        bytes
            .par_chunks_mut(PIECE * dtype.size())
            .enumerate()
            .for_each(|(piece, bytes)| {
                let (mut random, first) = (generator(piece), piece * PIECE);
                match self {
                    Self::Normal => write_each(dtype, bytes, |_| random.sample(StandardNormal)),
                    Self::Uniform(low, high) => {
                        write_each(dtype, bytes, |_| random.random_range(*low..*high))
                    }
                    Self::Signs(share) => {
                        write_each(dtype, bytes, |_| match random.random_range(-1.0..1.0_f64) {
                            draw if draw.abs() <= *share => draw.signum(),
                            _ => 0.0,
                        })
                    }
                    Self::AnyInt8 => random.fill(bytes),
                    Self::Unwritten => write_each(dtype, bytes, |_| -128.0),
                    Self::ShuffledBelow(end) => {
                        write_each(dtype, bytes, |at| ((first + at) % end) as f64)
                    }
                    Self::Computed(value_at) => write_each(dtype, bytes, |at| value_at(first + at)),
                }
            });
        if let Self::ShuffledBelow(_) = self {
            bytemuck::cast_slice_mut::<u8, i64>(bytes).shuffle(&mut generator(0));
        }
    }
}

pub(crate) fn write_each(dtype: Dtype, bytes: &mut [u8], value_at: impl FnMut(usize) -> f64) {
    fn write<T: bytemuck::Pod>(
        bytes: &mut [u8],
        mut value_at: impl FnMut(usize) -> f64,
        convert: impl Fn(f64) -> T,
    ) {
        for (at, element) in bytemuck::cast_slice_mut(bytes).iter_mut().enumerate() {
            *element = convert(value_at(at));
        }
    }

    match dtype {
        Dtype::Float8 => write(bytes, value_at, crate::float8::encode),
        Dtype::Float32 | Dtype::Tfloat32 => write(bytes, value_at, |value| value as f32),
        Dtype::Float16 => write(bytes, value_at, |value| f16::from_f32(value as f32)),
        Dtype::Bfloat16 => write(bytes, value_at, |value| bf16::from_f32(value as f32)),
        Dtype::Int8 => write(bytes, value_at, |value| value as i8),
        Dtype::Int32 => write(bytes, value_at, |value| value as i32),
        Dtype::Int64 => write(bytes, value_at, |value| value as i64),
    }
}
