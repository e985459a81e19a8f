//! Stores a batch's keys and values in a linear cache.

mod encoding;
mod writer;

use self::encoding::{Int8, Unchanged};
use self::writer::Writer;
use super::qkv::PackedQkv;
use crate::Cpu;
use crate::cpu::ranges;
use crate::error::{Result, require_shape};
use crate::isa::vectorized;
use crate::simd::{BLOCK, Float};

/// Keys and values of type `C`, each `[slots, kv_heads, positions, head_dim]`.
#[derive(Debug)]
pub struct KvCache<'a, C> {
    keys: &'a mut [C],
    values: &'a mut [C],
    positions: usize,
    slots: &'a [i32],
}

impl<'a, C> KvCache<'a, C> {
    /// Sequence `s` of a batch is stored in slot `slots[s]`. No two may share one.
    pub fn new(keys: &'a mut [C], values: &'a mut [C], positions: usize, slots: &'a [i32]) -> Self {
        Self {
            keys,
            values,
            positions,
            slots,
        }
    }
}

impl Cpu {
    /// Copies each token's K and V heads to its position in the cache.
    #[inline(never)]
    pub fn store_kv_cache<T: Float>(&self, qkv: &PackedQkv<T>, cache: &mut KvCache<T>) -> Result {
        let writer = Writer::new(self, qkv, cache)?;
        self.share(
            writer.split.threads,
            ranges(qkv.token_count(), writer.split.rows),
            |tasks| {
                vectorized!(self, simd => writer.write(simd, tasks, &Unchanged));
            },
        );
        Ok(())
    }

    /// Like [`store_kv_cache`](Self::store_kv_cache), but stores `round(x * scale)`, within ±127.
    ///
    /// The scales are `[kv_heads, head_dim]`. NaN is stored as 0.
    #[inline(never)]
    pub fn store_kv_cache_int8<T: Float>(
        &self,
        qkv: &PackedQkv<T>,
        k_scale: &[f32],
        v_scale: &[f32],
        cache: &mut KvCache<i8>,
    ) -> Result {
        require_shape("k_scale", k_scale, &[qkv.kv_heads, qkv.head_dim])?;
        require_shape("v_scale", v_scale, &[qkv.kv_heads, qkv.head_dim])?;
        let writer = Writer::new(self, qkv, cache)?;
        let scales = [k_scale, v_scale, &[0.0; BLOCK]].concat();
        self.share(writer.split.threads, ranges(qkv.token_count(), writer.split.rows), |tasks| {
            vectorized!(self, simd => writer.write(simd, tasks, &Int8::new::<T>(simd, &scales)));
        });
        Ok(())
    }
}
