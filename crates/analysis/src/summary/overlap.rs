//! Whether the experts that are hot in one trace are hot in another.

use std::collections::HashSet;

use serde::Serialize;

use super::{Experts, ModelSummary, Router, Summary, ratio};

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
    let routed = summaries.iter().enumerate().filter_map(|(index, summary)| {
        let model = summary.models.first()?;
        let experts = model.experts.as_ref().filter(|it| it.choices > 0)?;
        Some((index, (model, experts)))
    });
    let mut overlaps = Vec::new();
    for (chosen_on, first) in routed.clone() {
        for (scored_on, second) in routed.clone().filter(|it| is_same_model(first, it.1)) {
            overlaps.extend(score((chosen_on, first.1), (scored_on, second.1)));
        }
    }
    overlaps
}

fn score(
    (chosen_on, chosen): (usize, &Experts),
    (scored_on, scored): (usize, &Experts),
) -> Option<Overlap> {
    let (mut picked, mut shared, mut covered) = (0, 0, 0);
    for (own, other) in chosen.routers.iter().zip(&scored.routers) {
        let (hot, other_hot) = (own.hot(), HashSet::<_>::from_iter(other.hot()));
        picked += hot.len() as u64;
        shared += hot.iter().filter(|it| other_hot.contains(it)).count() as u64;
        covered += other.choices_of(&hot);
    }
    Some(Overlap {
        chosen_on,
        scored_on,
        shared: ratio(shared, picked)?,
        coverage: ratio(covered, scored.choices)?,
        chance: chosen.even_share?,
    })
}

/// Quantisations of one model pass. The fork's CSV names no model.
fn is_same_model(first: (&ModelSummary, &Experts), second: (&ModelSummary, &Experts)) -> bool {
    let shape = |router: &Router| (router.layer, router.counts.len());
    let [own, other] = [first, second].map(|it| it.1.routers.iter().map(shape));
    let names = first.0.name.as_ref().zip(second.0.name.as_ref());
    names.is_none_or(|(name, other)| name == other) && own.eq(other)
}
