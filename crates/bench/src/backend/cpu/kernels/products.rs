//! Matrix products.

use tokenroof_kernels::{Cpu, Error, ExpertRows, Float, Layout, PackedWeights};
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::operators::moe::{COUNT, START};
use tokenroof_ops::tensor::Tensors;

use crate::backend::cpu::operands::Kernel;

/// The weights of an int8 product. A model's are packed once, at loading, so this is not timed.
pub(crate) fn pack(
    cpu: &Cpu,
    case: &Case,
    inputs: &Tensors,
) -> Result<Option<PackedWeights>, Error> {
    let (Some(Dtype::Int8), [rows, _, weights, scales, ..]) = (case.matrix_dtype(), &inputs.0[..])
    else {
        return Ok(None);
    };
    let (depth, width) = (rows.shape[1], case.outputs()[0].shape[1]);
    let packed = cpu.pack_weights(weights.elements(), scales.elements(), depth, width)?;
    Ok(Some(packed))
}

pub(super) fn float<T: Float, U: Float>(case: &Case, transposed: bool) -> Kernel {
    let [_, depth] = case.shape("a");
    let layout = if transposed {
        Layout::Transposed
    } else {
        Layout::RowMajor
    };
    Box::new(move |cpu, io| {
        let (a, b) = (io.input("a"), io.input("weight"));
        cpu.matmul::<T, U>(a, b, layout, io.output("c"), depth)
    })
}

pub(super) fn int8<T: Float>(case: &Case) -> Kernel {
    let [rows, _] = case.shape("a");
    let count = [rows as i32];
    Box::new(move |cpu, io| {
        let one_group = ExpertRows::new(&count, &[0]);
        let (a, scales) = (io.input("a"), io.input("per_token_scale"));
        cpu.moe_quant_group_gemm::<T>(a, scales, io.weights(), &one_group, io.output("c"))
    })
}

pub(super) fn grouped<T: Float>() -> Kernel {
    Box::new(|cpu, io| {
        let groups = ExpertRows::new(io.input(COUNT), io.input(START));
        let (rows, scales) = (io.input("scatter_tokens"), io.input("per_token_scale"));
        cpu.moe_quant_group_gemm::<T>(rows, scales, io.weights(), &groups, io.output("y"))
    })
}
