//! The operators. Each is defined in one file: its parameters, tensors, least work, reference and
//! tolerance. None knows a back end.

pub mod collectives;
mod dynamic_quant;
mod elementwise;
mod flash_attention;
mod gemm;
pub mod ggml;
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
use crate::params::{Args, Arguments, Param, ParamError, unknown};
use crate::problem::Problem;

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
    &elementwise::ADD,
    &elementwise::SUB,
    &elementwise::MUL,
    &elementwise::DIV,
    &elementwise::LOG,
    &elementwise::SQRT,
    &reduce::REDUCE_SUM,
    &reduce::REDUCE_MAX,
    &reduce::REDUCE_MIN,
    &elementwise::CAST,
    &indexed_rows::EMBEDDING,
    &indexed_rows::INDEX_SELECT,
    &gemm::MOE_GATING_GEMM,
    &moe_softmax_topk::MOE_SOFTMAX_TOPK,
    &moe_gather::MOE_GATHER,
    &dynamic_quant::SCALE_DYNAMIC_QUANT,
    &quant_matmul::QUANT_MATMUL,
];

/// With the collectives and ggml's own.
pub fn every() -> impl Iterator<Item = &'static Operator> {
    ALL.iter().chain(COLLECTIVES).chain(ggml::GGML).copied()
}

pub fn find(name: &str) -> Option<&'static Operator> {
    every().find(|operator| operator.name.eq_ignore_ascii_case(own_name(name)))
}

/// Ours for an operator that xpu-perf also knows by another.
pub(crate) fn own_name(name: &str) -> &str {
    if name.eq_ignore_ascii_case("moe_quant_matmul") {
        quant_matmul::QUANT_MATMUL.name
    } else {
        name
    }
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

type Definition = Result<Problem, ParamError>;
type Definer = fn(Args) -> Definition;

#[derive(Debug)]
pub struct Operator {
    pub name: &'static str,
    pub group: Group,
    /// In the order of the published comparison's columns.
    pub params: &'static [Param],
    /// Checks how the parameters fit together. It allocates nothing that grows with them.
    pub(crate) define: Definer,
}

impl Operator {
    const fn basic(name: &'static str, params: &'static [Param], define: Definer) -> Self {
        Self {
            name,
            group: Group::Basic,
            params,
            define,
        }
    }

    const fn model(name: &'static str, params: &'static [Param], define: Definer) -> Self {
        Self {
            group: Group::Model,
            ..Self::basic(name, params, define)
        }
    }

    pub fn param_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.params.iter().map(|param| param.name)
    }

    pub fn has(&self, param: &str) -> bool {
        self.param_names().any(|name| name == param)
    }

    pub(crate) fn refusal(&self, cause: impl std::fmt::Display) -> ParamError {
        ParamError(format!("{}: {cause}", self.name))
    }

    /// The one spelling of a case: every parameter in order, defaults filled in, no `arg_type`.
    /// Values need not be ones that our back ends can run.
    pub fn canonical(&self, arguments: &Arguments) -> Result<Arguments, ParamError> {
        let (name, mut keys) = (self.name, arguments.keys());
        if let Some(key) = keys.find(|key| *key != "arg_type" && !self.has(key)) {
            let what = format!("{name} parameter");
            return Err(unknown(&what, key, self.param_names()));
        }
        let entry = |param: &Param| {
            let given = arguments.get(param.name).map(|it| param.normalise(it));
            let missing = || ParamError(format!("{name} needs the parameter `{}`", param.name));
            let value = given.or_else(|| param.default()).ok_or_else(missing)?;
            Ok((!param.is_implied(&value)).then(|| (param.name.to_owned(), value)))
        };
        let entries = self.params.iter().map(entry);
        entries.filter_map(Result::transpose).collect()
    }
}

/// What every operator's file uses.
mod prelude {
    pub(super) use super::{Definition, Group, Operator};
    pub(super) use crate::check::{CHECKED_AT_ONCE, Checker, Expected, Verdict};
    pub(super) use crate::dtype::Dtype;
    pub(super) use crate::fill::Fill;
    pub(super) use crate::params::{Args, FLAG, FLOATS, Param, require};
    pub(super) use crate::problem::{EXP_MULTIPLICATIONS, Problem};
    pub(super) use crate::tensor::{Spec, Tensor, Tensors, bytes, elements, total_bytes};
}
