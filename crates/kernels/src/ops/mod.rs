//! The kernels, and the argument types that several share.

mod elementwise;
pub(crate) mod experts;
pub(crate) mod gemm;
pub(crate) mod head_rms_norm;
mod indexed_rows;
pub(crate) mod kv_cache;
pub(crate) mod moe_scatter;
mod moe_swiglu;
pub(crate) mod qkv;
pub(crate) mod quantize;
pub(crate) mod rotary;
mod row_index;
mod softmax;
mod topk;
