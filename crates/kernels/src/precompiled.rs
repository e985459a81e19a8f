//! Compiles every generic kernel here, once.
//!
//! Otherwise each crate and test that calls them spends minutes on copies of its own. rustc reuses
//! an upstream copy of a generic function that is `#[inline(never)]`, so each kernel is.

use crate::{Cpu, Float, bf16, f16};

fn kernels<T: Float>() -> Vec<*const ()> {
    macro_rules! addresses {
        ($($kernel:ident)*) => { vec![$(Cpu::$kernel::<T> as *const ()),*] };
    }
    let mut kernels = addresses!(
        arithmetic swiglu attention attention_int8 scale_dynamic_quant cos
        sin exp log sqrt silu gelu
        moe_quant_group_gemm head_rms_norm gather scatter index_add store_kv_cache
        store_kv_cache_int8 moe_gather moe_scatter_dynamic_quant moe_swiglu_dynamic_quant rms_norm add_rms_norm
        layer_norm reduce_sum reduce_max reduce_min rotary_embedding softmax
        topk
    );
    kernels.extend([
        Cpu::cast::<T, f32> as *const (),
        Cpu::cast::<f32, T> as *const (),
        Cpu::matmul::<T, T> as *const (),
        Cpu::matmul::<T, f32> as *const (),
    ]);
    kernels
}

#[inline(never)]
pub fn all() -> [Vec<*const ()>; 3] {
    [kernels::<f32>(), kernels::<f16>(), kernels::<bf16>()]
}
