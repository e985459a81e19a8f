//! Sorts each run's results by the device that they were measured on.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use super::{
    Case, CaseId, CompareError, Fleet, IMPLAUSIBLE_FRACTION, MAX_DEVICES, MAX_PROVIDERS, Outcome,
    Peak,
};
use crate::read::{Kind, Run};
use crate::record::Record;

/// One device in one run.
#[derive(Clone, Debug)]
pub struct Device {
    /// Unique, and the hardware's own name where that is.
    pub name: String,
    /// Unique and short.
    pub label: String,
    pub sku_name: String,
    pub path: PathBuf,
    pub kind: Kind,
    /// In the order of the file. A table's one provider has an empty name.
    pub providers: Vec<String>,
    /// For each case, an outcome from each provider that tried it.
    pub outcomes: BTreeMap<CaseId, Vec<Rc<Outcome>>>,
    pub peak: Option<Peak>,
    /// If it stands for the ranks of a job.
    pub fleet: Option<Fleet>,
    pub(super) run: usize,
    /// Tells apart two cards of one model: the 1 of `cuda:1`.
    pub(super) ordinal: u32,
}

pub(super) fn collect(
    runs: &[Run],
    case_ids: &[Vec<CaseId>],
    warnings: &mut Vec<String>,
) -> Result<Vec<Device>, CompareError> {
    let mut devices: Vec<Device> = Vec::new();
    let mut providers = HashSet::new();
    for (run_index, (run, case_ids)) in runs.iter().zip(case_ids).enumerate() {
        let first = devices.len();
        let mut repeats = Vec::new();
        for (entry, &case) in run.entries.iter().zip(case_ids) {
            let record = &entry.record;
            let is_its = |device: &Device| {
                device.sku_name.eq_ignore_ascii_case(record.sku_name.trim())
                    && device.ordinal == ordinal(record)
            };
            let index = devices[first..].iter().position(is_its).unwrap_or_else(|| {
                devices.push(Device::new(run, run_index, record));
                devices.len() - first - 1
            });
            providers.insert(&record.provider);
            if devices.len() > MAX_DEVICES {
                return Err(CompareError::TooManyDevices);
            }
            if providers.len() > MAX_PROVIDERS {
                return Err(CompareError::TooManyProviders);
            }
            if devices[first + index].add(case, Outcome::of(entry)) {
                repeats.push(&record.op_name);
            }
        }
        if let Some(operator) = repeats.first() {
            warnings.push(format!(
                "{}: a device and provider have the same case again ({} in all, first {operator}); \
                 the last result of each is used",
                run.path.display(),
                repeats.len()
            ));
        }
    }
    for device in &mut devices {
        device.fleet = Fleet::of(device);
    }
    Ok(devices)
}

fn ordinal(record: &Record) -> u32 {
    let number = record.backend.rsplit(':').next();
    number.and_then(|text| text.parse().ok()).unwrap_or(0)
}

impl Device {
    fn new(run: &Run, run_index: usize, record: &Record) -> Self {
        Self {
            name: String::new(),
            label: String::new(),
            sku_name: record.sku_name.trim().to_owned(),
            path: run.path.clone(),
            kind: run.kind,
            providers: Vec::new(),
            outcomes: BTreeMap::new(),
            peak: None,
            fleet: None,
            run: run_index,
            ordinal: ordinal(record),
        }
    }

    /// Returns whether it replaced an earlier outcome.
    fn add(&mut self, case: CaseId, outcome: Outcome) -> bool {
        let provider = &outcome.record.provider;
        if !self.providers.contains(provider) {
            self.providers.push(provider.clone());
        }
        let outcomes = self.outcomes.entry(case).or_default();
        let earlier = outcomes.len();
        outcomes.retain(|other| other.record.provider != *provider);
        outcomes.push(Rc::new(outcome));
        outcomes.len() == earlier
    }

    pub fn all_outcomes(&self) -> impl Iterator<Item = &Rc<Outcome>> {
        self.outcomes.values().flatten()
    }

    pub(super) fn is_same_hardware(&self, other: &Self) -> bool {
        self.sku_name == other.sku_name && self.ordinal == other.ordinal
    }

    /// Names the operators that ran well above their roofline, whose gaps are then split wrongly.
    pub(super) fn roofline_warning(&self, cases: &[Case]) -> Option<String> {
        let is_above = |outcome: &Rc<Outcome>| {
            outcome
                .floor
                .is_some_and(|floor| floor.fraction > IMPLAUSIBLE_FRACTION)
        };
        let mut operators: Vec<_> = (self.outcomes.iter())
            .filter(|(_, outcomes)| outcomes.iter().any(is_above))
            .map(|(&case, _)| cases[case].operator.as_str())
            .collect();
        operators.dedup();
        (!operators.is_empty()).then(|| {
            format!(
                "{} beats its roofline in {}: the limit is too low or a cache helped, \
                 so do not rely on the split there",
                self.label,
                operators.join(", ")
            )
        })
    }

    pub(super) fn use_datasheet(&mut self, peak: Peak, cases: &[Case], warnings: &mut Vec<String>) {
        self.peak = Some(peak);
        let mut without = Vec::new();
        for (&case, outcomes) in &mut self.outcomes {
            let definition = cases[case].definition();
            for outcome in outcomes.iter_mut().map(Rc::make_mut) {
                outcome.floor = outcome.datasheet_floor(peak, definition.as_ref());
                if outcome.floor.is_none() && outcome.timing.is_ok() {
                    without.push(cases[case].operator.as_str());
                }
            }
        }
        without.dedup();
        if !without.is_empty() {
            warnings.push(format!(
                "--peak gives {} no roofline for {}: that takes one of our operators with its own \
                 parameters, and TOP/s for a matrix product",
                self.label,
                without.join(", ")
            ));
        }
    }
}
