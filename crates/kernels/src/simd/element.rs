//! Reading any stored type in the order of its elements, for kernels that mix types.

use bytemuck::{Pod, cast};
use fearless_simd::{Simd, i8x32, prelude::*, u16x32};

use super::{BLOCK, Block, Float, outline};

pub(crate) trait Element: Pod + Send + Sync {
    fn in_order<S: Simd>(simd: S, values: [Self; BLOCK]) -> Block<S>;
}

impl<T: Float> Element for T {
    #[inline(always)]
    fn in_order<S: Simd>(simd: S, values: [Self; BLOCK]) -> Block<S> {
        outline! {
            if !T::INTERLEAVED {
                return T::unpack(simd, values);
            }
            let (low, high) = u16x32::load_array(simd, cast(values)).widen();
            Block((low << 16).bitcast(), (high << 16).bitcast())
        }
    }
}

impl Element for i8 {
    #[inline(always)]
    fn in_order<S: Simd>(simd: S, values: [Self; BLOCK]) -> Block<S> {
        outline! {
            let (low, high) = i8x32::load_array(simd, values).widen();
            let (low, high) = low.combine(high).widen();
            Block(low.to_float(), high.to_float())
        }
    }
}
