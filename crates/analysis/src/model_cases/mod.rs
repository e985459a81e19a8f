//! A model's prompt and generation steps as cases for `bench`, each with how often it runs.

mod ggml;

use serde::Serialize;
use tokenroof_model::Model;
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::operators;
use tokenroof_ops::params::ParamError;
use tokenroof_results::record::InStep;

use crate::model::{CountedCase, Omission, Underivable, steps};

pub struct ModelCases {
    /// Of weights and activations; `None` for ggml's operators on each weight's own type.
    pub dtype: Option<Dtype>,
    /// Each once.
    pub cases: Vec<Case>,
    pub steps: Vec<StepCases>,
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
    /// This and the next are for a traced step.
    pub unreplayed: Vec<Unreplayed>,
    /// Of its phase's time, that of the steps like it.
    pub share_of_phase: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Unreplayed {
    pub name: String,
    /// Why its case cannot run, if there is such an operator.
    pub refusal: Option<String>,
    pub traced_ns: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Underivable(#[from] Underivable),
    #[error("{0} cannot run")]
    Part(String, #[source] ParamError),
}

impl ModelCases {
    pub fn new(model: &Model, tokens: u64, dtype: Option<Dtype>) -> Result<Self, Error> {
        let derived = steps(model, tokens)?;
        let mut cases = Self {
            dtype,
            omissions: Vec::from_iter(derived.omissions),
            ..Self::in_own_types()
        };
        for (name, tokens, cached_tokens, mut calls) in [
            ("prompt", tokens, 0, derived.prompt),
            ("generation", 1, tokens, derived.generation),
        ] {
            if dtype.is_none() {
                calls = ggml::calls(model, tokens, calls);
            }
            for call in &calls {
                case_of(call, dtype).map_err(|cause| Error::Part(call.parts[0].clone(), cause))?;
            }
            cases.add_step(name, tokens, cached_tokens, calls);
        }
        Ok(cases)
    }

    pub(crate) fn in_own_types() -> Self {
        Self {
            dtype: None,
            cases: Vec::new(),
            steps: Vec::new(),
            omissions: Vec::new(),
        }
    }

    /// A call that cannot run is listed as unreplayed.
    pub(crate) fn add_step(
        &mut self,
        name: &'static str,
        tokens: u64,
        cached_tokens: u64,
        calls: Vec<CountedCase>,
    ) -> &mut StepCases {
        let (mut placed, mut unreplayed) = (Vec::new(), Vec::new());
        for call in calls {
            match case_of(&call, self.dtype) {
                Ok(case) => placed.push((call, self.place_of(case))),
                Err(refusal) => unreplayed.push(Unreplayed {
                    name: call.parts.join(", "),
                    refusal: Some(refusal.0),
                    traced_ns: call.traced_ns,
                }),
            }
        }
        self.steps.push(StepCases {
            name,
            tokens,
            cached_tokens,
            calls: placed,
            unreplayed,
            share_of_phase: None,
        });
        self.steps.last_mut().expect("one was just added")
    }

    fn place_of(&mut self, case: Case) -> usize {
        let is_same =
            |it: &Case| (it.operator.name, &it.arguments) == (case.operator.name, &case.arguments);
        self.cases.iter().position(is_same).unwrap_or_else(|| {
            self.cases.push(case);
            self.cases.len() - 1
        })
    }

    /// For each case, the steps that run it.
    pub fn uses(&self) -> Vec<Vec<InStep>> {
        let mut uses = vec![Vec::new(); self.cases.len()];
        for step in &self.steps {
            let replayed: u64 = step.calls.iter().map(|(call, _)| call.count).sum();
            for (call, place) in &step.calls {
                uses[*place].push(InStep {
                    step: step.name.to_owned(),
                    tokens: step.tokens,
                    calls: call.count,
                    of_calls: replayed + step.unreplayed.len() as u64,
                });
            }
        }
        uses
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

fn case_of(call: &CountedCase, dtype: Option<Dtype>) -> Result<Case, ParamError> {
    let operator = operators::find(call.operator).expect("steps call only our operators");
    let typed: &[&str] = match call.operator {
        "moe_softmax_topk" => &[],
        "store_kv_cache" => &["dtype", "dst_dtype"],
        _ => &["dtype"],
    };
    let types = typed
        .iter()
        .filter_map(|name| Some((*name, dtype?.to_string())));
    let arguments = call.arguments.iter().cloned().chain(types);
    let arguments = arguments.map(|(name, value)| (name.to_owned(), value.into()));
    Case::new(operator, &arguments.collect())
}
