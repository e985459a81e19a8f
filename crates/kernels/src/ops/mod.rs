//! The kernels, and the argument types that several share.

pub(crate) mod arithmetic;
pub(crate) mod attention;
mod cast;
mod dense;
#[cfg(target_arch = "x86_64")]
pub(crate) mod dense_avx512;
mod dynamic_quant;
mod elementwise;
pub(crate) mod experts;
pub(crate) mod gemm;
pub(crate) mod head_rms_norm;
mod indexed_rows;
pub(crate) mod kv_cache;
pub(crate) mod matmul;
mod moe_gather;
pub(crate) mod moe_scatter;
mod moe_swiglu;
mod norm;
pub(crate) mod qkv;
pub(crate) mod quantize;
mod reduce;
pub(crate) mod rotary;
mod row_index;
mod softmax;
mod softmax_topk;
mod topk;
