//! The operators on elements and on rows.

use tokenroof_kernels::{Arithmetic, Cpu, Error, Float, QuantizedRows};
use tokenroof_ops::case::Case;
use tokenroof_ops::operators::NORM_EPSILON;

use crate::backend::cpu::operands::Kernel;

const EPSILON: f32 = NORM_EPSILON as f32;

type Ran = Result<(), Error>;

pub(super) fn elementwise<T: Float, U: Float>(
    kernel: impl Fn(&Cpu, &[T], &mut [U]) -> Ran + 'static,
) -> Kernel {
    Box::new(move |cpu, io| kernel(cpu, io.input("src"), io.output("dst")))
}

pub(super) fn arithmetic<T: Float>(operation: Arithmetic) -> Kernel {
    Box::new(move |cpu, io| {
        cpu.arithmetic::<T>(operation, io.input("a"), io.input("b"), io.output("c"))
    })
}

pub(super) fn each<T: Float>(
    width: usize,
    output: &'static str,
    kernel: impl Fn(&Cpu, &[T], &mut [T], usize) -> Ran + 'static,
) -> Kernel {
    Box::new(move |cpu, io| kernel(cpu, io.input("src"), io.output(output), width))
}

pub(super) fn indexed<T: Float>(
    case: &Case,
    kernel: impl Fn(&Cpu, &[T], &[i64], &mut [T], usize) -> Ran + 'static,
) -> Kernel {
    let width = case.args().count("dim_size");
    Box::new(move |cpu, io| {
        let (src, index) = (io.input("src"), io.input("index"));
        kernel(cpu, src, index, io.output("dst"), width)
    })
}

pub(super) fn extreme<T: Float>(
    case: &Case,
    kernel: impl Fn(&Cpu, &[T], &mut [T], &mut [i64], usize) -> Ran + 'static,
) -> Kernel {
    let width = case.args().count("dim_size");
    Box::new(move |cpu, io| {
        let (values, indices) = (io.output("value"), io.output("indices"));
        kernel(cpu, io.input("src"), values, indices, width)
    })
}

pub(super) fn topk<T: Float>(case: &Case) -> Kernel {
    let k = case.args().count("k");
    extreme::<T>(case, move |cpu, src, values, indices, width| {
        cpu.topk(src, values, indices, width, k)
    })
}

pub(super) fn rms_norm<T: Float>(case: &Case) -> Kernel {
    let keeps_sums = case.outputs().len() > 1;
    let adds = keeps_sums || case.args().is("add_residual", "true");
    Box::new(move |cpu, io| {
        let (src, weight, dst) = (io.input("src"), io.input("weight"), io.output("dst"));
        let sums = keeps_sums.then(|| io.output("after_res"));
        if adds {
            cpu.add_rms_norm(src, io.input("residual"), weight, sums, dst, EPSILON)
        } else {
            cpu.rms_norm::<T>(src, weight, dst, EPSILON)
        }
    })
}

pub(super) fn layer_norm<T: Float>() -> Kernel {
    Box::new(|cpu, io| {
        let (src, weight, bias) = (io.input("src"), io.input("weight"), io.input("bias"));
        cpu.layer_norm::<T>(src, weight, bias, io.output("dst"), EPSILON)
    })
}

pub(super) fn dynamic_quant<T: Float>() -> Kernel {
    Box::new(|cpu, io| {
        let (src, smooth) = (io.input("hidden_states"), io.input("smooth_scale"));
        let mut dst = QuantizedRows::new(io.output("quant_tokens"), io.output("per_token_scale"));
        cpu.scale_dynamic_quant::<T>(src, smooth, &mut dst)
    })
}
