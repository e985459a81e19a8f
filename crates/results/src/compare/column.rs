//! A column: at most one of a device's outcomes for each case.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Case, CaseId, CompareError, Device, Outcome};
use crate::read::Kind;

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
    /// An index into [`super::Comparison::devices`].
    pub device: usize,
    pub choice: Choice,
    pub cells: BTreeMap<CaseId, Rc<Outcome>>,
}

/// The time that an operator's cases spend above their rooflines.
#[derive(Clone, Debug, PartialEq)]
pub struct WinBack {
    pub operator: String,
    pub time_us: f64,
    /// Of all that the column could win back.
    pub share: f64,
}

impl Choice {
    pub(super) fn only(provider: &str) -> Self {
        Self::Providers(vec![provider.to_owned()])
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

    fn pick<'a>(&self, outcomes: &'a [Rc<Outcome>]) -> Option<&'a Rc<Outcome>> {
        let time = |outcome: &Outcome| outcome.time().map_or(f64::INFINITY, |time| time.median_us);
        match self {
            Self::Providers(names) => (names.iter()).find_map(|name| {
                outcomes
                    .iter()
                    .find(|outcome| outcome.record.provider == *name)
            }),
            Self::Best => outcomes
                .iter()
                .min_by(|one, other| time(one).total_cmp(&time(other))),
        }
    }
}

/// The user's choices, spelled as in the files. `best` is [`Choice::Best`] unless it is a provider.
pub(super) fn resolve(
    choices: &[Choice],
    devices: &[Device],
    warnings: &mut Vec<String>,
) -> Result<Vec<Choice>, CompareError> {
    let known = provider_names(devices.iter());
    let spelled = |name: &String| {
        let exact = known.iter().find(|known| *known == name);
        let found = exact.or_else(|| known.iter().find(|known| known.eq_ignore_ascii_case(name)));
        found.cloned().ok_or_else(|| CompareError::UnknownProvider {
            name: name.clone(),
            known: known.iter().cloned().chain(["best".into()]).collect(),
        })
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
    for device in devices.iter().filter(|device| device.kind != Kind::Table) {
        if !resolved.is_empty() && !resolved.iter().any(|choice| choice.is_offered_by(device)) {
            warnings.push(format!(
                "{} is left out: it has only {}, which --provider does not name",
                device.label,
                device.providers.join(", ")
            ));
        }
    }
    Ok(resolved)
}

pub(super) fn provider_names<'a>(devices: impl Iterator<Item = &'a Device>) -> Vec<String> {
    let mut names = Vec::new();
    for name in devices.flat_map(|device| &device.providers) {
        if !name.is_empty() && !names.contains(name) {
            names.push(name.clone());
        }
    }
    names
}

impl Column {
    /// `None` if the device has no such provider. A table's figures suit every choice.
    pub(super) fn of(devices: &[Device], device: usize, choice: &Choice) -> Option<Self> {
        let choice = match devices[device].kind {
            Kind::Table => &Choice::Best,
            Kind::JsonLines => choice,
        };
        let cells: BTreeMap<_, _> = (devices[device].outcomes.iter())
            .filter_map(|(&case, outcomes)| Some((case, choice.pick(outcomes)?.clone())))
            .collect();
        (!cells.is_empty()).then(|| Self {
            device,
            choice: choice.clone(),
            cells,
        })
    }

    /// Those that fill a cell.
    pub fn providers(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for name in self
            .cells
            .values()
            .map(|cell| cell.record.provider.as_str())
        {
            if !name.is_empty() && !names.contains(&name) {
                names.push(name);
            }
        }
        names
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
        let mut ranking: Vec<_> = (by_operator.into_iter())
            .map(|(operator, time_us)| WinBack {
                operator: operator.to_owned(),
                time_us,
                share: if total > 0.0 { time_us / total } else { 0.0 },
            })
            .collect();
        ranking.sort_by(|one, other| other.time_us.total_cmp(&one.time_us));
        ranking
    }
}

/// As `--provider` takes it.
impl std::fmt::Display for Choice {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Providers(names) => formatter.write_str(&names.join(",")),
            Self::Best => formatter.write_str("best"),
        }
    }
}
