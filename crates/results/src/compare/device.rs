//! Sorts each run's results by the device that they were measured on.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::{
    Case, CaseId, CompareError, Fleet, MAX_DEVICES, MAX_PROVIDERS, Outcome, Peak, Warning, case,
    ranks,
};
use crate::read::ResultSet;

/// One device in one run.
#[derive(Clone, Debug, Default)]
pub struct Device {
    /// Unique, and the hardware's own name where that is.
    pub name: String,
    /// Unique and short.
    pub label: String,
    pub sku_name: String,
    pub path: PathBuf,
    /// Whether it has bare figures: no provider, check, spread or roofline.
    pub is_table: bool,
    /// In the order of the file. A table's one provider has an empty name.
    pub providers: Vec<String>,
    /// For each case, an outcome from each provider that tried it.
    pub outcomes: BTreeMap<CaseId, Vec<Arc<Outcome>>>,
    pub peak: Option<Peak>,
    pub(super) run: usize,
    /// Tells apart two cards of one model: the 1 of `cuda:1`.
    ordinal: u32,
}

pub(super) fn collect(
    mut runs: Vec<ResultSet>,
    warnings: &mut Vec<Warning>,
) -> Result<(Vec<Case>, Vec<Device>), CompareError> {
    let entries = runs.iter_mut().map(|run| std::mem::take(&mut run.entries));
    let mut outcomes: Vec<_> = entries.map(ranks::outcomes).collect();
    let cases = case::join(outcomes.iter_mut().flatten());
    let (mut devices, mut providers) = (Vec::<Device>::new(), HashSet::new());
    for (index, (run, outcomes)) in runs.into_iter().zip(outcomes).enumerate() {
        let mut repeats = Vec::new();
        for outcome in outcomes {
            let sku_name = outcome.record.sku_name.trim();
            let last_part = outcome.record.backend.rsplit(':').next();
            let ordinal = last_part.and_then(|text| text.parse().ok()).unwrap_or(0);
            let known = devices.iter().position(|device| {
                (device.run, device.ordinal) == (index, ordinal)
                    && device.sku_name.eq_ignore_ascii_case(sku_name)
            });
            let id = known.unwrap_or_else(|| {
                devices.push(Device {
                    sku_name: sku_name.to_owned(),
                    path: run.path.clone(),
                    is_table: run.is_table,
                    run: index,
                    ordinal,
                    ..Device::default()
                });
                devices.len() - 1
            });
            providers.insert(outcome.record.provider.clone());
            if devices.len() > MAX_DEVICES {
                return Err(CompareError::TooManyDevices);
            }
            if providers.len() > MAX_PROVIDERS {
                return Err(CompareError::TooManyProviders);
            }
            // A resumed run tries a failed case again.
            let earlier = devices[id].add(outcome).filter(|it| it.timing.is_some());
            repeats.extend(earlier.map(|earlier| earlier.case));
        }
        warnings.extend((!repeats.is_empty()).then_some(Warning::Repeats(run.path, repeats)));
    }
    Ok((cases, devices))
}

impl Device {
    /// Gives the earlier outcome that this one replaces.
    fn add(&mut self, outcome: Outcome) -> Option<Arc<Outcome>> {
        let provider = &outcome.record.provider;
        if !self.providers.contains(provider) {
            self.providers.push(provider.clone());
        }
        let others = self.outcomes.entry(outcome.case).or_default();
        let earlier = others.iter().position(|it| it.record.provider == *provider);
        others.push(Arc::new(outcome));
        Some(others.remove(earlier?))
    }

    pub fn all_outcomes(&self) -> impl Iterator<Item = &Outcome> + Clone {
        self.outcomes.values().flatten().map(Arc::as_ref)
    }

    /// `None` unless it stands for the ranks of a job.
    pub fn fleet(&self) -> Option<Fleet<'_>> {
        Fleet::of(self.all_outcomes())
    }

    pub(super) fn is_same_hardware(&self, other: &Self) -> bool {
        self.sku_name == other.sku_name && self.ordinal == other.ordinal
    }

    /// `None` if there are none.
    pub(super) fn cases_where(&self, holds: fn(&Outcome) -> bool) -> Option<Vec<CaseId>> {
        let outcomes = self.all_outcomes().filter(|outcome| holds(outcome));
        let cases: Vec<_> = outcomes.map(|outcome| outcome.case).collect();
        (!cases.is_empty()).then_some(cases)
    }

    pub(super) fn use_datasheet(&mut self, peak: Peak, cases: &[Case]) {
        self.peak = Some(peak);
        for (&case, outcomes) in &mut self.outcomes {
            let definition = cases[case].definition();
            for outcome in outcomes.iter_mut().map(Arc::make_mut) {
                outcome.floor = outcome.datasheet_floor(peak, definition.as_ref());
            }
        }
    }
}
