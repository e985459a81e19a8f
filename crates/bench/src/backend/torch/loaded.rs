//! A case in the worker. A provider that takes the worker down fails; the others go on in a new one.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::params::Arguments;
use tokenroof_ops::tensor::{Data, Tensor, Tensors};
use tokenroof_results::record::Bound;

use super::TorchBackend;
use super::limits::probe_in_torch;
use super::worker::Worker;
use crate::backend::limit::Limit;
use crate::backend::{Backend, Failure, Form, Loaded};

#[derive(Default, Deserialize)]
struct Offered {
    name: Option<String>,
    precision: String,
    mode: String,
}

pub(super) struct LoadedCase<'a> {
    backend: &'a mut TorchBackend,
    case: &'a Case,
    data: &'a Data,
    /// Whether the present worker holds the case.
    sent: bool,
    forms: Vec<Form>,
    /// Providers that get no further request.
    failed: HashMap<String, Failure>,
}

impl<'a> LoadedCase<'a> {
    pub(super) fn new(
        backend: &'a mut TorchBackend,
        case: &'a Case,
        data: &'a Data,
    ) -> Result<Self, Failure> {
        let providers = backend.providers(case);
        let mut loaded = Self {
            backend,
            case,
            data,
            sent: false,
            forms: Vec::new(),
            failed: HashMap::new(),
        };
        for provider in providers {
            loaded.worker()?;
            let request = json!({ "command": "forms", "provider": provider });
            let answer = loaded.ask(&provider, request, &[], &mut []);
            let offered = answer.unwrap_or_else(|failure| {
                loaded.failed.insert(provider.clone(), failure);
                // Running this form reports the failure.
                vec![Offered::default()]
            });
            loaded.forms.extend(offered.into_iter().map(|form| Form {
                provider: provider.clone(),
                name: form.name,
                precision: Dtype::from_name(&form.precision).unwrap_or(Dtype::Float32),
                timer: loaded.backend.facts.timer.clone(),
                mode: form.mode,
            }));
        }
        Ok(loaded)
    }

    /// A live worker that holds the case.
    fn worker(&mut self) -> Result<&mut Worker, Failure> {
        if !self.backend.worker.is_alive() {
            self.sent = false;
            self.backend.restart()?;
        }
        if !self.sent {
            let (Data { inputs, outputs }, rotation) =
                (self.data, self.backend.rotation(self.case));
            let request = json!({
                "command": "load",
                "operator": self.case.operator.name,
                "arguments": arguments(self.case),
                "inputs": specs(inputs),
                "outputs": specs(outputs),
                "copies": rotation.copies,
                "lead_in": rotation.lead_in,
            });
            let tensors: Vec<&Tensor> = inputs.0.iter().chain(&outputs.0).collect();
            self.backend
                .worker
                .exchange::<()>(request, &tensors, &mut [])?;
            self.sent = true;
        }
        Ok(&mut self.backend.worker)
    }

    fn ask<T: DeserializeOwned>(
        &mut self,
        provider: &str,
        request: Value,
        sent: &[&Tensor],
        received: &mut [Tensor],
    ) -> Result<T, Failure> {
        if let Some(failure) = self.failed.get(provider) {
            return Err(failure.clone());
        }
        let answer = self.worker()?.exchange(request, sent, received);
        // The runner passes over a form that cannot run, but a crash must be reported.
        if let Err(failure) = &answer
            && !self.backend.worker.is_alive()
        {
            self.failed.insert(provider.to_owned(), failure.clone());
        }
        answer
    }

    fn run<T: DeserializeOwned>(
        &mut self,
        command: &str,
        form: usize,
        sent: &[&Tensor],
        received: &mut [Tensor],
    ) -> Result<T, Failure> {
        let Form { provider, name, .. } = self.forms[form].clone();
        let request = json!({ "command": command, "provider": provider, "form": name });
        self.ask(&provider, request, sent, received)
    }
}

impl Loaded for LoadedCase<'_> {
    fn forms(&self) -> Vec<Form> {
        self.forms.clone()
    }

    fn outputs(&mut self, form: usize) -> Result<Tensors, Failure> {
        let before: Vec<&Tensor> = self.data.outputs.0.iter().collect();
        let results: Result<Vec<_>, _> = before.iter().map(|tensor| tensor.blank()).collect();
        let mut results = results.map_err(Failure::no_memory)?;
        self.run::<()>("outputs", form, &before, &mut results)?;
        Ok(Tensors(results))
    }

    fn sample(&mut self, form: usize) -> Result<Duration, Failure> {
        let (seconds, timer): (f64, String) = self.run("sample", form, &[], &mut [])?;
        self.forms[form].timer = timer;
        let time = Duration::try_from_secs_f64(seconds)
            .ok()
            .filter(|time| !time.is_zero());
        time.ok_or_else(|| {
            Failure(format!(
                "the device's clock read {seconds} s; choose a larger shape with --set"
            ))
        })
    }

    fn probe(&mut self, limit: Bound) -> Result<f64, Failure> {
        // First, so that a new worker's loading does not come between this and a sample.
        self.worker()?;
        let limit = Limit::new(limit, self.case);
        match &mut self.backend.own_loops {
            Some(loops) => loops.probe(&mut self.backend.worker, limit),
            None => probe_in_torch(&mut self.backend.worker, limit),
        }
    }
}

impl Drop for LoadedCase<'_> {
    fn drop(&mut self) {
        // A worker that fails here is replaced before the next case.
        let worker = &mut self.backend.worker;
        let _ = worker.ask::<()>(json!({ "command": "unload" }));
    }
}

fn specs(tensors: &Tensors) -> Value {
    let spec = |tensor: &Tensor| json!({ "name": tensor.name, "dtype": tensor.dtype.name(), "shape": tensor.shape });
    tensors.0.iter().map(spec).collect()
}

/// The case's own, and for the MoE operators the rank's share that follows from them.
fn arguments(case: &Case) -> Arguments {
    let mut arguments = case.arguments.clone();
    if case.operator.has("num_shared_experts") {
        let share = case.share();
        let derived = [
            ("first_expert", share.routed.start),
            ("shared_experts", share.shared_experts),
            ("first_shared_token", share.shared_tokens.start),
            ("shared_tokens", share.shared_tokens.len()),
        ];
        arguments.extend(derived.map(|(name, value)| (name.to_owned(), value.into())));
    }
    arguments
}
