//! A column: at most one of a device's outcomes for each case.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;
use serde::Serialize;

use super::pair::{Cells, Pair, Ratio};
use super::timing::Timing;
use super::{Case, CaseId, CompareError, Device, DeviceId, Outcome, Warning};

/// Which provider fills a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    /// For each case, the first of these that tried it. A failure is shown, not passed over.
    Providers(Vec<String>),
    /// For each case, the fastest that passed.
    Best,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub device: DeviceId,
    pub choice: Choice,
    pub cells: Cells,
    /// In a table, against its baseline, unless it is that.
    pub pair: Option<Pair>,
}

/// The time that an operator's cases spend above their rooflines.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WinBack {
    pub operator: String,
    pub time_us: f64,
    /// Of all that the column could win back.
    pub share: f64,
}

impl Choice {
    /// As `--provider` takes them.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Providers(names) => names.iter().map(String::as_str).collect(),
            Self::Best => vec!["best"],
        }
    }

    pub(super) fn only(provider: &str) -> Self {
        Self::Providers(vec![provider.to_owned()])
    }

    pub(super) fn each_of(device: &Device) -> Vec<Self> {
        Vec::from_iter(device.providers.iter().map(|name| Self::only(name)))
    }

    /// Unfused PyTorch, which the published table timed. The last two are xpu-perf's names for it.
    pub(super) fn plain_pytorch() -> Self {
        Self::Providers(["plain", "eager", "base", "torch"].map(String::from).into())
    }

    pub(super) fn is_offered_by(&self, device: &Device) -> bool {
        match self {
            Self::Providers(names) => names.iter().any(|name| device.providers.contains(name)),
            Self::Best => true,
        }
    }

    fn pick<'a>(&self, outcomes: &'a [Arc<Outcome>]) -> Option<&'a Arc<Outcome>> {
        let by = |name: &String| outcomes.iter().find(|it| it.record.provider == *name);
        match self {
            Self::Providers(names) => names.iter().find_map(by),
            Self::Best => Timing::fastest(outcomes, |it| it.timing),
        }
    }
}

/// The user's choices, spelled as in the files. `best` is [`Choice::Best`] unless it is a provider.
pub(super) fn resolve(
    choices: &[Choice],
    devices: &[Device],
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Choice>, CompareError> {
    let known = named(devices.iter().flat_map(|device| &device.providers));
    let spelled = |name: &String| {
        let exact = known.iter().find(|known| *known == name);
        let found = exact.or_else(|| known.iter().find(|known| known.eq_ignore_ascii_case(name)));
        let unknown = || CompareError::UnknownProvider {
            name: name.clone(),
            known: Vec::from_iter(known.iter().chain(&["best"]).map(ToString::to_string)),
        };
        found.map(ToString::to_string).ok_or_else(unknown)
    };
    let mut resolved = Vec::new();
    for choice in choices {
        let choice = match choice {
            Choice::Providers(names) => match names.iter().map(spelled).collect() {
                Err(_) if names.len() == 1 && names[0].eq_ignore_ascii_case("best") => Choice::Best,
                spelled => Choice::Providers(spelled?),
            },
            Choice::Best => Choice::Best,
        };
        if !resolved.contains(&choice) {
            resolved.push(choice);
        }
    }
    for (id, device) in devices.iter().enumerate() {
        let is_chosen = resolved.iter().any(|choice| choice.is_offered_by(device));
        if !(is_chosen || device.is_table || resolved.is_empty()) {
            warnings.push(Warning::LeftOut(id));
        }
    }
    Ok(resolved)
}

/// Each once, in order, and without the nameless one of a table.
pub(super) fn named<'a>(providers: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let names: IndexSet<_> = providers.filter(|name| !name.is_empty()).collect();
    names.into_iter().map(String::as_str).collect()
}

impl Column {
    /// For each step of a model that has a time for all its calls.
    pub fn tokens_per_second(&self) -> Vec<(&str, f64)> {
        let mut steps = BTreeMap::new();
        for cell in self.cells.values() {
            for (step, time_us) in cell
                .record
                .steps
                .iter()
                .filter_map(|it| Some((it, cell.median_us()?)))
            {
                let sums = steps.entry((step.step.as_str(), step.tokens, step.of_calls));
                let (calls, total_us) = sums.or_insert((0_u64, 0.0));
                *calls = calls.saturating_add(step.calls);
                *total_us += time_us * step.calls as f64;
            }
        }
        steps.retain(|&(.., all), &mut (calls, _)| calls == all && all > 0);
        let speed = |((name, tokens, _), (_, total_us))| (name, tokens as f64 * 1e6 / total_us);
        steps.into_iter().map(speed).collect()
    }

    /// `None` if the device has no such provider. A table's figures suit every choice.
    pub(super) fn of(devices: &[Device], device: DeviceId, choice: &Choice) -> Option<Self> {
        let own = &devices[device];
        let choice = if own.is_table { &Choice::Best } else { choice };
        let picked = own.outcomes.values().filter_map(|all| choice.pick(all));
        let cells: Cells = picked.map(|cell| (cell.case, cell.clone())).collect();
        (!cells.is_empty()).then(|| Self {
            device,
            choice: choice.clone(),
            cells,
            pair: None,
        })
    }

    /// Those that fill a cell.
    pub fn providers(&self) -> Vec<&str> {
        named(self.cells.values().map(|cell| &cell.record.provider))
    }

    pub fn cell(&self, case: CaseId) -> Option<&Outcome> {
        self.cells.get(&case).map(Arc::as_ref)
    }

    pub fn ratio(&self, case: CaseId) -> Option<&Ratio> {
        self.pair.as_ref()?.ratios.get(&case)
    }

    /// The operators that have a roofline, the most time above it first.
    pub fn win_back(&self, cases: &[Case]) -> Vec<WinBack> {
        let mut by_operator = BTreeMap::<&str, f64>::new();
        for (&case, cell) in &self.cells {
            if let Some(time_us) = cell.win_back_us() {
                *by_operator.entry(&cases[case].operator).or_default() += time_us;
            }
        }
        let total: f64 = by_operator.values().sum();
        let entry = |(operator, time_us): (&str, f64)| WinBack {
            operator: operator.to_owned(),
            time_us,
            share: if total > 0.0 { time_us / total } else { 0.0 },
        };
        let mut ranking: Vec<_> = by_operator.into_iter().map(entry).collect();
        ranking.sort_by(|one, other| other.time_us.total_cmp(&one.time_us));
        ranking
    }
}
