//! A trace's reads of weights, replayed against a policy of ours or one written in Python.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use tokenroof_analysis::cache::{Evictor, Loads, Strategy};
use tokenroof_analysis::plan::Collected;
use tokenroof_api::{Answer, replay};

use crate::call::{self, UsageError};

/// The budget; then the misses and their bytes in all steps, and for one generated token.
type Counts = (u64, u64, f64, f64, f64);

#[pyclass(frozen)]
pub(crate) struct Accesses(Arc<Collected>);

#[pymethods]
impl Accesses {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, model: Option<PathBuf>) -> PyResult<Self> {
        let collected = call::aside(py, move |warn, is_abandoned| {
            replay::accesses(&path, model.as_deref(), is_abandoned, warn)
        })?;
        Ok(Self(Arc::new(collected)))
    }

    /// By number: the tensor's name, the layer, the expert and the bytes.
    fn items(&self) -> Vec<(&str, Option<u32>, Option<u32>, u64)> {
        let described = self.0.items().each().map(|(tensor, expert, bytes)| {
            let tensor = &self.0.model().tensors[tensor as usize];
            (tensor.name.as_str(), tensor.layer, expert, bytes)
        });
        described.collect()
    }

    fn replay(&self, py: Python<'_>, policy: &str, ram: &str) -> PyResult<Counts> {
        let Some(strategy) = Strategy::all().find(|it| it.name().eq_ignore_ascii_case(policy))
        else {
            let names = Vec::from_iter(Strategy::all().map(Strategy::name)).join(", ");
            return Err(UsageError::new_err(format!(
                "there is no policy {policy:?}; give one of {names}, or an object of your own"
            )));
        };
        let (collected, budget) = (Arc::clone(&self.0), self.budget(ram)?);
        call::aside(py, move |_, _| {
            let steps = collected.simulator().replay(strategy, budget).concat();
            Ok(Answer::new(counts(budget, &steps)))
        })
    }

    fn replay_with(&self, evictor: Bound<'_, PyAny>, ram: &str) -> PyResult<Counts> {
        let budget = self.budget(ram)?;
        let steps = self
            .0
            .simulator()
            .replay_with(&mut InPython(evictor), budget)?;
        Ok(counts(budget, &steps))
    }
}

impl Accesses {
    fn budget(&self, ram: &str) -> PyResult<u64> {
        let refuse =
            |advice| UsageError::new_err(format!("invalid value {ram:?} for ram: {advice}"));
        Ok(tokenroof::values::amount(ram)
            .map_err(refuse)?
            .of(self.0.model()))
    }
}

fn counts(budget: u64, steps: &[Loads]) -> Counts {
    let all: Loads = steps.iter().sum();
    let generating: Loads = steps.iter().filter(|it| it.generated_tokens > 0).sum();
    let tokens = generating.generated_tokens as f64;
    (
        budget,
        all.misses,
        all.bytes,
        generating.misses as f64 / tokens,
        generating.bytes / tokens,
    )
}

/// The package's own adapter, which speaks in items' numbers.
struct InPython<'py>(Bound<'py, PyAny>);

impl Evictor for InPython<'_> {
    type Error = PyErr;

    fn begin_step(&mut self, tokens: u32) -> PyResult<()> {
        self.0
            .call_method1(intern!(self.0.py(), "begin_step"), (tokens,))
            .map(drop)
    }

    fn request(&mut self, uses: &[(u32, u32)]) -> PyResult<()> {
        self.0
            .call_method1(intern!(self.0.py(), "request"), (uses,))
            .map(drop)
    }

    fn victim(&mut self) -> PyResult<u32> {
        self.0
            .call_method0(intern!(self.0.py(), "victim"))?
            .extract()
    }

    fn wrong_victim(&mut self, item: u32) -> PyErr {
        let error = self.0.call_method1("wrong_victim", (item,));
        error.map_or_else(|failure| failure, PyErr::from_value)
    }
}
