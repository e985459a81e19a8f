//! What to launch for each operator. A plan is plain data, made without a GPU.

mod basic;
mod gemm;
mod grids;
mod heads;
pub(super) mod limits;
mod moe;

use tokenroof_ops::case::Case;

use super::device::Device;
use super::nvrtc::Target;
use super::program::Launch;
use crate::backend::Failure;

/// As in tile.cuh: the depth of a stage of the int8 product, and the room for aligning the first.
const SLICE: usize = 128;
const SWIZZLE_BYTES: usize = 8 * SLICE;

/// What plans need to know of the GPU.
pub(crate) struct Hardware {
    multiprocessors: usize,
    clock_khz: usize,
    shared_bytes: usize,
    has_wgmma: bool,
    can_start_early: bool,
}

impl Hardware {
    pub(super) fn new(device: &Device, target: Target) -> Self {
        Self {
            multiprocessors: device.multiprocessors,
            clock_khz: device.clock_khz,
            shared_bytes: device.shared_bytes,
            has_wgmma: target.has_wgmma(),
            can_start_early: matches!(target, Target::Native(90..) | Target::Portable(90..)),
        }
    }
}

pub(super) struct LaunchPlan {
    /// Names and sizes of buffers besides the tensors. They start as zeros.
    pub(super) scratch: Vec<(&'static str, usize)>,
    /// Run once, outside the timed region.
    pub(super) setup: Vec<Launch>,
    /// The runner checks each and times the fastest, which tunes the kernel for the GPU at hand.
    pub(super) variants: Vec<Variant>,
}

/// One way to run an operator.
pub(super) struct Variant {
    pub(super) name: String,
    pub(super) launches: Vec<Launch>,
}

impl LaunchPlan {
    /// Neighbours that come to the same launches, as they do on a small shape, count once.
    fn new(variants: impl IntoIterator<Item = Variant>) -> Self {
        let mut variants: Vec<Variant> = variants.into_iter().collect();
        variants.dedup_by(|a, b| a.launches == b.launches);
        Self {
            scratch: Vec::new(),
            setup: Vec::new(),
            variants,
        }
    }

    fn with_scratch(mut self, name: &'static str, bytes: usize) -> Self {
        self.scratch.push((name, bytes));
        self
    }

    /// Starts every variant with `launch`.
    fn after(mut self, launch: &Launch, hardware: &Hardware) -> Self {
        for variant in &mut self.variants {
            variant.launches[0].starts_early = hardware.can_start_early;
            variant.launches.insert(0, launch.clone());
        }
        self
    }
}

/// `None` if we have no kernel for the case's operator.
pub(super) fn find(case: &Case) -> Option<fn(&Case, &Hardware) -> LaunchPlan> {
    Some(match case.operator.name {
        "cos" | "sin" | "exp" => basic::elementwise,
        "gather" => basic::gather,
        "scatter" => basic::scatter,
        "index_add" => basic::index_add,
        "softmax" => basic::softmax,
        "topk" => basic::topk,
        "head_rms_norm" => heads::head_rms_norm,
        "rotary_embedding" => heads::rotary_embedding,
        "store_kv_cache" => heads::store_kv_cache,
        "moe_quant_group_gemm" => gemm::group_gemm,
        "moe_scatter_dynamic_quant" => moe::scatter,
        "moe_swiglu_dynamic_quant" => moe::swiglu,
        _ => return None,
    })
}

pub(super) fn plan(case: &Case, hardware: &Hardware) -> Result<LaunchPlan, Failure> {
    let name = case.operator.name;
    let lacking = format!("the cuda back end has no kernel for {name}; use another back end");
    Ok(find(case).ok_or(Failure(lacking))?(case, hardware))
}
