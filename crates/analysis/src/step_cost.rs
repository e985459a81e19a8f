//! What one step of a model costs on each back end: its cases' times, each as often as it runs.

use serde::Serialize;
use tokenroof_ops::case::Case;
use tokenroof_ops::params::Arguments;
use tokenroof_results::compare::Timing;
use tokenroof_results::record::{REPACKED_FORM, Record};

use crate::model::CountedCase;
use crate::model_cases::{ModelCases, StepCases, Unreplayed};

#[derive(Debug, Serialize)]
pub struct StepCost {
    pub step: &'static str,
    pub tokens: u64,
    /// The tokens before them, which are in the KV cache.
    pub cached_tokens: u64,
    pub operators: Vec<Line>,
    pub totals: Vec<Total>,
    /// This and the rest are for a traced step. It is the time that `operators` took there.
    #[serde(rename = "traced(us)", skip_serializing_if = "Option::is_none")]
    pub traced_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_of_phase: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreplayed: Vec<Unreplayed>,
}

#[derive(Debug, Serialize)]
pub struct Line {
    pub parts: Vec<String>,
    pub op_name: &'static str,
    pub arguments: Arguments,
    pub count: u64,
    /// For each back end, unless it did not run the case rightly.
    pub costs: Vec<Option<Cost>>,
    #[serde(rename = "traced(us)", skip_serializing_if = "Option::is_none")]
    pub traced_us: Option<f64>,
    /// The traced time, or else the first back end's, less that back end's roofline.
    #[serde(rename = "savable(us)")]
    pub savable_us: Option<f64>,
}

/// By the back end's fastest provider.
#[derive(Debug, Serialize)]
pub struct Cost {
    pub backend: String,
    pub provider: String,
    pub is_repacked: bool,
    /// Of one call.
    #[serde(rename = "latency(us)")]
    pub latency_us: f64,
    /// Of all the step's calls.
    #[serde(rename = "total(us)")]
    pub total_us: f64,
    #[serde(rename = "roofline(us)")]
    pub roofline_us: Option<f64>,
    /// Of the step. Unknown unless every operator ran.
    pub share: Option<f64>,
    pub stable: bool,
}

#[derive(Debug, Serialize)]
pub struct Total {
    pub backend: String,
    /// Unknown unless every operator ran.
    #[serde(rename = "total(us)")]
    pub total_us: Option<f64>,
    /// The same, though some of a trace's operators have no case.
    #[serde(rename = "replayed(us)")]
    pub replayed_us: Option<f64>,
    pub tokens_per_second: Option<f64>,
}

/// `results` has the records of each of the cases.
pub fn step_costs(
    model: &ModelCases,
    results: &[Vec<Record>],
    backends: &[String],
) -> Vec<StepCost> {
    let cost = |step: &StepCases| {
        let line = |&(ref call, at): &(_, usize)| {
            Line::new(call, &model.cases[at], &results[at], backends)
        };
        StepCost::new(step, step.calls.iter().map(line).collect(), backends)
    };
    model.steps.iter().map(cost).collect()
}

impl Line {
    fn new(call: &CountedCase, case: &Case, records: &[Record], backends: &[String]) -> Self {
        let cost = |backend: &String| {
            let of_it = records.iter().filter(|record| record.runner() == *backend);
            let timed = of_it.filter_map(|record| Some((record, Timing::of(record)?)));
            let (record, timing) = Timing::fastest(timed, |it| Some(it.1))?;
            let latency_us = timing.median_us;
            Some(Cost {
                backend: backend.clone(),
                provider: record.provider.clone(),
                is_repacked: record
                    .method
                    .as_ref()
                    .is_some_and(|it| it.form.as_deref() == Some(REPACKED_FORM)),
                latency_us,
                total_us: latency_us * call.count as f64,
                roofline_us: (record.roofline.as_ref()).map(|it| it.latency_us * call.count as f64),
                share: None,
                stable: record.spread.as_ref().is_some_and(|spread| spread.stable),
            })
        };
        let costs: Vec<_> = backends.iter().map(cost).collect();
        let traced_us = call.traced_ns.map(|time_ns| time_ns as f64 / 1e3);
        let savable =
            |cost: &Cost| Some((traced_us.unwrap_or(cost.total_us) - cost.roofline_us?).max(0.0));
        Self {
            traced_us,
            savable_us: costs.first().and_then(|cost| savable(cost.as_ref()?)),
            parts: call.parts.clone(),
            op_name: case.operator.name,
            arguments: case.arguments.clone(),
            count: call.count,
            costs,
        }
    }
}

impl StepCost {
    fn new(step: &StepCases, mut operators: Vec<Line>, backends: &[String]) -> Self {
        let mut totals = Vec::new();
        for (column, backend) in backends.iter().enumerate() {
            let times = operators
                .iter()
                .map(|line| Some(line.costs[column].as_ref()?.total_us));
            let replayed_us: Option<f64> = times.sum();
            let total_us = replayed_us.filter(|_| step.unreplayed.is_empty());
            for line in &mut operators {
                if let Some(cost) = &mut line.costs[column] {
                    cost.share = total_us.map(|total_us| cost.total_us / total_us);
                }
            }
            totals.push(Total {
                backend: backend.clone(),
                total_us,
                replayed_us,
                tokens_per_second: total_us.map(|total_us| step.tokens as f64 * 1e6 / total_us),
            });
        }
        let first_time = |line: &Line| {
            let first = line.costs.iter().flatten().next();
            first.map_or(0.0, |cost| cost.total_us)
        };
        operators.sort_by(|a, b| first_time(b).total_cmp(&first_time(a)));
        Self {
            step: step.name,
            tokens: step.tokens,
            cached_tokens: step.cached_tokens,
            traced_us: operators.iter().map(|line| line.traced_us).sum(),
            share_of_phase: step.share_of_phase,
            unreplayed: step.unreplayed.clone(),
            operators,
            totals,
        }
    }
}
