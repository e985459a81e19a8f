//! A model's prompt and generation steps as cases for `bench`, each with how often it runs.

use indexmap::IndexMap;
use tokenroof_model::Model;
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::operators;
use tokenroof_ops::params::ParamError;

use crate::model::{CountedCase, Omission, Underivable, steps};

pub struct ModelCases {
    /// Of weights and activations.
    pub dtype: Dtype,
    /// Each once.
    pub cases: Vec<Case>,
    pub steps: [StepCases; 2],
    /// What is left out, or stood in for.
    pub omissions: Vec<Omission>,
}

pub struct StepCases {
    pub name: &'static str,
    pub tokens: u64,
    /// The tokens before them, which are in the KV cache.
    pub cached_tokens: u64,
    /// Each with its place among the cases.
    pub calls: Vec<(CountedCase, usize)>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Underivable(#[from] Underivable),
    #[error("{0} cannot run")]
    Part(String, #[source] ParamError),
}

impl ModelCases {
    pub fn new(model: &Model, tokens: u64, dtype: Dtype) -> Result<Self, Error> {
        let derived = steps(model, tokens)?;
        let mut cases = IndexMap::new();
        let mut step = |name, tokens, cached_tokens, calls: Vec<CountedCase>| {
            let placed = calls.into_iter().map(|call| {
                let cannot_run = |cause| Error::Part(call.parts[0].to_string(), cause);
                let case = case_of(&call, dtype).map_err(cannot_run)?;
                let (place, _) =
                    cases.insert_full((case.operator.name, case.arguments.clone()), case);
                Ok((call, place))
            });
            let calls = placed.collect::<Result<_, Error>>()?;
            Ok::<_, Error>(StepCases {
                name,
                tokens,
                cached_tokens,
                calls,
            })
        };
        let steps = [
            step("prompt", tokens, 0, derived.prompt)?,
            step("generation", 1, tokens, derived.generation)?,
        ];
        Ok(Self {
            dtype,
            cases: cases.into_values().collect(),
            steps,
            omissions: Vec::from_iter(derived.omissions),
        })
    }
}

/// Most processors have no 16-bit products, and every accelerator does.
pub fn usual_dtype(model: &Model, only_on_host: bool) -> Dtype {
    let largest = model.tensors().iter().max_by_key(|tensor| tensor.size);
    match largest.and_then(|tensor| Dtype::from_name(&tensor.data_type.to_string())) {
        _ if only_on_host => Dtype::Float32,
        Some(Dtype::Float16) => Dtype::Float16,
        _ => Dtype::Bfloat16,
    }
}

fn case_of(call: &CountedCase, dtype: Dtype) -> Result<Case, ParamError> {
    let operator = operators::find(call.operator).expect("steps call only our operators");
    let typed: &[&str] = match call.operator {
        "moe_softmax_topk" => &[],
        "store_kv_cache" => &["dtype", "dst_dtype"],
        _ => &["dtype"],
    };
    let types = typed.iter().map(|name| (*name, dtype.to_string()));
    let arguments = call.arguments.iter().cloned().chain(types);
    let arguments = arguments.map(|(name, value)| (name.to_owned(), value.into()));
    Case::new(operator, &arguments.collect())
}
