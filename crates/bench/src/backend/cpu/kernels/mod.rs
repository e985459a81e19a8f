//! The call to our own kernel for each operator. Only what a [`Kernel`] does is timed.

mod heads;
mod moe;
mod products;
mod rows;

use tokenroof_kernels::{Arithmetic, Cpu, Float, bf16, f16};
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;

pub(super) use self::products::pack;
use super::operands::Kernel;

/// `None` for an operator that we lack, and for the types that exist only on accelerators.
pub(super) fn find(case: &Case) -> Option<Kernel> {
    let float = match case.inputs().first()?.dtype {
        Dtype::Int8 => case.outputs().first()?.dtype,
        other => other,
    };
    match float {
        Dtype::Float32 => typed::<f32>(case),
        Dtype::Float16 => typed::<f16>(case),
        Dtype::Bfloat16 => typed::<bf16>(case),
        _ => None,
    }
}

fn typed<T: Float>(case: &Case) -> Option<Kernel> {
    let count = |name| case.args().count(name);
    Some(match case.operator.name {
        "cos" => rows::elementwise(Cpu::cos::<T>),
        "sin" => rows::elementwise(Cpu::sin::<T>),
        "exp" => rows::elementwise(Cpu::exp::<T>),
        "log" => rows::elementwise(Cpu::log::<T>),
        "sqrt" => rows::elementwise(Cpu::sqrt::<T>),
        "silu" => rows::elementwise(Cpu::silu::<T>),
        "gelu" => rows::elementwise(Cpu::gelu::<T>),
        "cast" if size_of::<T>() == size_of::<f32>() => rows::elementwise(Cpu::cast::<f32, bf16>),
        "cast" => rows::elementwise(Cpu::cast::<T, f32>),
        "add" => rows::arithmetic::<T>(Arithmetic::Add),
        "sub" => rows::arithmetic::<T>(Arithmetic::Sub),
        "mul" => rows::arithmetic::<T>(Arithmetic::Mul),
        "div" => rows::arithmetic::<T>(Arithmetic::Div),
        "gather" | "embedding" | "index_select" => rows::indexed(case, Cpu::gather::<T>),
        "scatter" => rows::indexed(case, Cpu::scatter::<T>),
        "index_add" => rows::indexed(case, Cpu::index_add::<T>),
        "softmax" => rows::each(count("dim_size"), "dst", Cpu::softmax::<T>),
        "swiglu" => rows::each(count("hidden_size"), "dst", Cpu::swiglu::<T>),
        "reduce_sum" => rows::each(count("dim_size"), "value", Cpu::reduce_sum::<T>),
        "reduce_max" => rows::extreme(case, Cpu::reduce_max::<T>),
        "reduce_min" => rows::extreme(case, Cpu::reduce_min::<T>),
        "topk" => rows::topk::<T>(case),
        "rms_norm" | "add_rms_norm" => rows::rms_norm::<T>(case),
        "layer_norm" => rows::layer_norm::<T>(),
        "scale_dynamic_quant" => rows::dynamic_quant::<T>(),
        "head_rms_norm" => heads::rms_norm::<T>(case),
        "rotary_embedding" => heads::rotary_embedding::<T>(case),
        "store_kv_cache" => heads::store_kv_cache::<T>(case),
        "flash_attention" => heads::attention::<T>(case),
        "gemm" | "quant_matmul" if case.args().is("dtype", "int8") => products::int8::<T>(case),
        "gemm" => products::float::<T, T>(case, case.args().is("transpose_b", "true")),
        "moe_gating_gemm" => products::float::<T, f32>(case, true),
        "moe_quant_group_gemm" => products::grouped::<T>(),
        "moe_softmax_topk" => moe::softmax_topk(case),
        "moe_scatter_dynamic_quant" => moe::scatter::<T>(case),
        "moe_swiglu_dynamic_quant" => moe::swiglu::<T>(case),
        "moe_gather" => moe::gather::<T>(case),
        _ => return None,
    })
}
