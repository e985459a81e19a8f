//! The operators. Each is defined in one file: its parameters, tensors, least work, reference and
//! tolerance. None knows a back end.

mod arithmetic;
mod cast;
pub mod collectives;
mod dynamic_quant;
mod elementwise;
mod flash_attention;
mod gemm;
mod head_rms_norm;
mod indexed_rows;
pub mod moe;
mod moe_gather;
mod moe_gemm;
mod moe_scatter;
mod moe_softmax_topk;
mod moe_swiglu;
mod norm;
mod qkv;
mod quant_matmul;
mod reduce;
mod repeating;
mod rotary_embedding;
mod softmax;
mod store_kv_cache;
mod swiglu;
mod topk;

pub use self::collectives::COLLECTIVES;
pub use self::norm::EPSILON as NORM_EPSILON;
use crate::case::Problem;
use crate::params::{Args, Arguments, Param, ParamError, unknown};

/// What a bare `bench` runs: those of the published comparison.
pub const STANDARD: &[&Operator] = ALL.split_at(14).0;

/// In the order of the published comparison, and then the rest of a transformer.
pub const ALL: &[&Operator] = &[
    &elementwise::COS,
    &elementwise::SIN,
    &elementwise::EXP,
    &indexed_rows::GATHER,
    &indexed_rows::SCATTER,
    &indexed_rows::INDEX_ADD,
    &softmax::SOFTMAX,
    &topk::TOPK,
    &rotary_embedding::ROTARY_EMBEDDING,
    &moe_gemm::MOE_QUANT_GROUP_GEMM,
    &moe_scatter::MOE_SCATTER_DYNAMIC_QUANT,
    &moe_swiglu::MOE_SWIGLU_DYNAMIC_QUANT,
    &head_rms_norm::HEAD_RMS_NORM,
    &store_kv_cache::STORE_KV_CACHE,
    &gemm::GEMM,
    &flash_attention::FLASH_ATTENTION,
    &norm::RMS_NORM,
    &norm::ADD_RMS_NORM,
    &norm::LAYER_NORM,
    &elementwise::SILU,
    &elementwise::GELU,
    &swiglu::SWIGLU,
    &arithmetic::ADD,
    &arithmetic::SUB,
    &arithmetic::MUL,
    &arithmetic::DIV,
    &elementwise::LOG,
    &elementwise::SQRT,
    &reduce::REDUCE_SUM,
    &reduce::REDUCE_MAX,
    &reduce::REDUCE_MIN,
    &cast::CAST,
    &indexed_rows::EMBEDDING,
    &indexed_rows::INDEX_SELECT,
    &gemm::MOE_GATING_GEMM,
    &moe_softmax_topk::MOE_SOFTMAX_TOPK,
    &moe_gather::MOE_GATHER,
    &dynamic_quant::SCALE_DYNAMIC_QUANT,
    &quant_matmul::QUANT_MATMUL,
];

pub fn find(name: &str) -> Option<&'static Operator> {
    let name = crate::xpu_perf::operator_name(name);
    (ALL.iter().chain(COLLECTIVES).copied())
        .find(|operator| operator.name.eq_ignore_ascii_case(name))
}

/// Whether the ranks of a job run it together, in place of each back end on its own.
pub fn is_collective(name: &str) -> bool {
    COLLECTIVES.iter().any(|operator| operator.name == name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Basic,
    Model,
}

impl Group {
    /// What xpu-perf calls the group's parameter sets.
    pub fn arg_type(self) -> &'static str {
        match self {
            Self::Basic => "default",
            Self::Model => "llm",
        }
    }
}

type Definition = Result<Box<dyn Problem>, ParamError>;

#[derive(Debug)]
pub struct Operator {
    pub name: &'static str,
    pub group: Group,
    /// In the order of the published comparison's columns.
    pub params: &'static [Param],
    /// Checks how the parameters fit together. It allocates nothing that grows with them.
    pub define: fn(Args) -> Definition,
}

impl Operator {
    pub fn param_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.params.iter().map(|param| param.name)
    }

    pub fn has(&self, param: &str) -> bool {
        self.param_names().any(|name| name == param)
    }

    /// The one spelling of a case: every parameter in order, defaults filled in, no `arg_type`.
    /// Values need not be ones that our back ends can run.
    pub fn canonical(&self, arguments: &Arguments) -> Result<Arguments, ParamError> {
        if let Some(key) = arguments
            .keys()
            .find(|key| *key != "arg_type" && !self.has(key))
        {
            return Err(unknown(
                &format!("{} parameter", self.name),
                key,
                self.param_names(),
            ));
        }
        let entry = |param: &Param| {
            let value = arguments
                .get(param.name)
                .map(|value| param.normalise(value))
                .or_else(|| param.default());
            let missing = || {
                ParamError(format!(
                    "{} needs the parameter `{}`",
                    self.name, param.name
                ))
            };
            let value = value.ok_or_else(missing)?;
            Ok((!param.is_implied(&value)).then(|| (param.name.to_owned(), value)))
        };
        let entries = self.params.iter().map(entry);
        entries.filter_map(Result::transpose).collect()
    }
}

/// What every operator's file uses.
mod prelude {

    pub(super) use super::{Definition, Group, Operator};
    pub(super) use crate::case::{Problem, Work};
    pub(super) use crate::check::{CHECKED_AT_ONCE, Checker, Expected, Verdict};
    pub(super) use crate::dtype::Dtype;
    pub(super) use crate::params::{Args, FLAG, FLOATS, Param, require};
    pub(super) use crate::tensor::{Fill, Spec, Tensors, bytes};
}
