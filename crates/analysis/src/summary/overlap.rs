//! Whether the experts that are hot in one trace are hot in another.

use std::collections::HashSet;

use serde::Serialize;

use super::experts::even_share;
use super::{Experts, ModelSummary, Summary, ratio};

/// One trace's hottest quarter of each router's experts, scored on another trace.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Overlap {
    /// Indexes into the list of traces.
    pub chosen_on: usize,
    pub scored_on: usize,
    /// The part of those experts that is hot in both.
    pub shared: f64,
    /// The part of the second trace's choices that went to them.
    pub coverage: f64,
    /// What either would be for experts picked at random.
    pub chance: f64,
}

/// Every ordered pair of traces whose main models have the same experts, each with itself too.
pub fn overlaps(summaries: &[&Summary]) -> Vec<Overlap> {
    let routed: Vec<_> = (summaries.iter().enumerate())
        .filter_map(|(index, summary)| {
            let model = summary.models.first()?;
            let experts = (model.experts.as_ref()).filter(|experts| experts.choices > 0)?;
            let hot: Vec<_> = experts.routers.iter().map(|router| router.hot()).collect();
            Some((index, model, experts, hot))
        })
        .collect();
    let pairs = (routed.iter()).flat_map(|first| routed.iter().map(move |second| (first, second)));
    let overlaps = pairs.filter_map(|(first, second)| {
        let (&(chosen_on, model, experts, ref hot), (scored_on, other, scored, other_hot)) =
            (first, second);
        if !is_same_model((model, experts), (other, scored)) {
            return None;
        }
        let (mut picked, mut shared, mut covered) = (0, 0, 0);
        for ((hot, other_hot), router) in hot.iter().zip(other_hot).zip(&scored.routers) {
            let other_hot: HashSet<_> = other_hot.iter().collect();
            picked += hot.len() as u64;
            shared += (hot.iter().filter(|expert| other_hot.contains(expert))).count() as u64;
            covered += router.choices_of(hot);
        }
        Some(Overlap {
            chosen_on,
            scored_on: *scored_on,
            shared: ratio(shared, picked)?,
            coverage: ratio(covered, scored.choices)?,
            chance: even_share(&experts.routers)?,
        })
    });
    overlaps.collect()
}

/// Quantisations of one model pass. The fork's CSV names no model.
fn is_same_model(first: (&ModelSummary, &Experts), second: (&ModelSummary, &Experts)) -> bool {
    let shape = |experts: &Experts| -> Vec<_> {
        let routers = experts.routers.iter();
        (routers.map(|router| (router.layer, router.counts.len()))).collect()
    };
    let names = first.0.name.as_ref().zip(second.0.name.as_ref());
    names.is_none_or(|(name, other)| name == other) && shape(first.1) == shape(second.1)
}
