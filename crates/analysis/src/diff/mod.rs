//! Why one run is slower than another.

mod changes;
mod kernels;
mod noise;
mod profile;
mod requests;
mod setup;
mod split;
mod start;
mod sums;

use std::cmp::Ordering;
use std::collections::BTreeSet;

use changes::Pair;
pub use changes::{Aspect, Change, Value};
pub use kernels::KernelChange;
use profile::PhaseProfile;
pub use profile::{Empty, Profile, Profiler};
pub use requests::{Felt, Figure, RequestsDifference};
use serde::Serialize;
use split::Sides;
pub use split::Times;
use sums::Part;
use tokenroof_trace::{Phase, Window};

use crate::cost::{Kernel, Label};
use crate::notices::Notice;
use crate::outliers::LeftOut;

/// How much two runs of one command may differ on a busy machine, as a share of the faster.
pub const USUAL_DRIFT: f64 = 0.25;
/// A part that changed by less than this share of the whole is no cause, however sure the change.
const NOTABLE_SHARE: f64 = 0.04;
/// Among phases that say as much.
const PHASE_ORDER: [Phase; 5] = [
    Phase::Generate,
    Phase::Mixed,
    Phase::Prompt,
    Phase::Unknown,
    Phase::Load,
];

#[derive(Debug, thiserror::Error)]
#[error("{0} and {1} have no phase in common; record both with a prompt, or both with generation")]
pub struct NothingInCommon(String, String);

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub a: Vec<String>,
    pub b: Vec<String>,
    /// The drift from run to run that was allowed for; `None` where repeated runs measured it.
    pub assumed_drift: Option<f64>,
    /// For two servers.
    pub requests: Option<RequestsDifference>,
    /// The one that says most comes first.
    pub phases: Vec<PhaseDifference>,
    /// Those that only one side has.
    pub unmatched_phases: Vec<Phase>,
    #[serde(skip)]
    pub notices: BTreeSet<Notice>,
    /// Of A's runs, and of B's.
    pub left_out: [LeftOut; 2],
    pub windows: [Window; 2],
    /// The most by which other programs on its CPUs may have lengthened a run of A, and of B.
    pub slowdown_by_others: [Option<f64>; 2],
}

/// A real change for the worse, in a whole phase or in one kernel.
#[derive(Clone, Copy, Debug)]
pub struct Slowdown<'a> {
    pub phase: Phase,
    pub kernel: Option<&'a Kernel>,
    /// 0.2 for a fifth longer.
    pub change: f64,
}

impl Difference {
    /// Those that pass `allowed`.
    pub fn slowdowns(&self, allowed: f64) -> Vec<Slowdown<'_>> {
        let mut slowdowns = Vec::new();
        for it in self
            .phases_with_tokens()
            .filter(|it| it.verdict == Verdict::Real)
        {
            let whole = it
                .times
                .real
                .then_some((None, it.times.change_ms / it.times.a_ms));
            let kernels = it.by_kernel.iter().filter(|kernel| kernel.real);
            let kernels = kernels.filter_map(|it| Some((Some(&it.kernel), it.relative_change?)));
            let slower = whole
                .into_iter()
                .chain(kernels)
                .filter(|(_, change)| *change > allowed);
            let phase = it.phase;
            slowdowns.extend(slower.map(|(kernel, change)| Slowdown {
                phase,
                kernel,
                change,
            }));
        }
        slowdowns
    }

    /// The phases that took over `allowed` longer, by too little to tell it from drift.
    pub fn doubts(&self, allowed: f64) -> impl Iterator<Item = Slowdown<'_>> {
        let unsure =
            (self.phases_with_tokens()).filter(|it| it.verdict != Verdict::Real || !it.times.real);
        let whole = unsure.map(|it| Slowdown {
            phase: it.phase,
            kernel: None,
            change: it.times.change_ms / it.times.a_ms,
        });
        whole.filter(move |it| it.change > allowed)
    }

    /// All but the start.
    pub fn phases_with_tokens(&self) -> impl Iterator<Item = &PhaseDifference> {
        self.phases.iter().filter(|it| it.phase != Phase::Load)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct PhaseDifference {
    /// `load` stands for the whole start, with the warm-up.
    pub phase: Phase,
    pub verdict: Verdict,
    pub a_tokens: u64,
    pub b_tokens: u64,
    #[serde(flatten)]
    pub times: Times,
    pub changes: Vec<Change>,
    /// They add up to the change. The largest real one comes first.
    pub causes: Vec<Cause>,
    #[serde(flatten)]
    pub tables: Tables,
    pub by_kernel: Vec<KernelChange>,
}

impl PhaseDifference {
    pub fn change(&self, aspect: Aspect) -> Option<&Change> {
        self.changes.iter().find(|change| change.aspect == aspect)
    }

    pub fn real_causes(&self) -> impl Iterator<Item = &Cause> {
        self.causes.iter().filter(|cause| cause.times.real)
    }
}

/// Each adds up to the change. Layers are in order, and other rows by the size of their change.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tables {
    pub by_op: Vec<Row>,
    pub by_component: Vec<Row>,
    pub by_backend: Vec<Row>,
    pub by_layer: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Real,
    /// A setting differs, and the change is beyond the traces' spread but within drift. Or it is
    /// beyond drift, but no setting differs and the runs were not repeated.
    Unconfirmed,
    Noise,
}

impl Verdict {
    /// Of a change beyond noise. Any one run can be slow because its machine was.
    fn beyond_noise(setting_differs: bool, repeated: bool) -> Self {
        if setting_differs || repeated {
            Self::Real
        } else {
            Self::Unconfirmed
        }
    }
}

/// The change in the parts that some settings bear on.
#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    /// Empty where nothing that was recorded differs.
    pub aspects: Vec<Aspect>,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub name: RowName,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(tag = "kind", content = "name", rename_all = "snake_case")]
pub enum RowName {
    Named(String),
    Layer(u32),
    OutsideLayers,
    Disk,
    Uploads,
    Waiting,
    Untimed,
    Overhead,
    Drafting,
    BetweenSteps,
}

/// Each side is one or more runs of one command. The first of each stands for its settings.
pub fn diff(a: &[Profile], b: &[Profile], drift: f64) -> Result<Difference, NothingInCommon> {
    let all = || a.iter().chain(b);
    let seen: BTreeSet<_> = all().flat_map(|run| run.phases.keys().copied()).collect();
    let slowdown_by_others = [a, b].map(|runs| {
        runs.iter()
            .filter_map(|run| run.slowdown_by_others)
            .reduce(f64::max)
    });
    let contended = slowdown_by_others.into_iter().flatten().fold(0.0, f64::max);
    let (mut phases, mut unmatched_phases) = (Vec::new(), Vec::new());
    for phase in seen {
        let runs =
            [a, b].map(|runs| Vec::from_iter(runs.iter().filter_map(|run| run.phases.get(&phase))));
        match runs.iter().any(Vec::is_empty) {
            true => unmatched_phases.push(phase),
            false => phases.push(of_phase(phase, runs, drift, contended)),
        }
    }
    let names = |runs: &[Profile]| Vec::from_iter(runs.iter().map(|run| run.location.clone()));
    let Some(changes) = phases.last().map(|phase| phase.changes.clone()) else {
        return Err(NothingInCommon(names(a).join(", "), names(b).join(", ")));
    };
    // How far the tokens lie, and how many share a step, follows from the load.
    let setting_differs = changes
        .iter()
        .any(|it| !matches!(it.aspect, Aspect::Depth | Aspect::Batch));
    let command = changes
        .iter()
        .find(|it| it.aspect == Aspect::Command)
        .cloned();
    phases.extend(start::difference(a, b, &changes, drift));
    phases.sort_by_key(|phase| {
        let unexplained = phase.causes.first().is_none_or(|it| it.aspects.is_empty());
        let is_puzzling = phase.verdict != Verdict::Noise && unexplained;
        let position = PHASE_ORDER.iter().position(|&other| other == phase.phase);
        (phase.verdict, is_puzzling, position)
    });
    let add_left_out = |sum: LeftOut, run: &Profile| sum.and(run.left_out);
    Ok(Difference {
        assumed_drift: (a.len() < 2 || b.len() < 2).then_some(drift),
        a: names(a),
        b: names(b),
        requests: requests::difference([a, b], command, setting_differs, drift.max(contended)),
        phases,
        unmatched_phases,
        slowdown_by_others,
        notices: all().flat_map(|run| run.notices.clone()).collect(),
        windows: [a, b].map(|runs| runs.first().map(|run| run.window).unwrap_or_default()),
        left_out: [a, b].map(|runs| runs.iter().fold(LeftOut::default(), add_left_out)),
    })
}

fn of_phase(
    phase: Phase,
    runs: [Vec<&PhaseProfile>; 2],
    drift: f64,
    contended: f64,
) -> PhaseDifference {
    let pair = Pair::new(&runs[0][0].setup, &runs[1][0].setup);
    // With nothing to cause a change, it takes more to believe in one. A mere recompilation
    // changes a library, and its kernels are judged apart.
    let is_rerun = pair.changes.iter().all(|it| it.aspect == Aspect::Library);
    // No setting is blamed for what other programs may have done.
    let drift = if is_rerun {
        2.0 * drift
    } else {
        drift.max(contended)
    };
    let mut by_kernel = kernels::of(&runs);
    // Other settings change the kernels' ratios by themselves, and are the better explanation.
    let is_same_work = pair
        .changes
        .iter()
        .all(|change| change.aspect.leaves_work_alone());
    let [a, b] = runs.each_ref().map(|runs| &runs[0].setup.process.libraries);
    let may_differ = a.is_empty() || a != b || !pair.changes.is_empty();
    by_kernel
        .iter_mut()
        .for_each(|it| it.real &= is_same_work && may_differ);
    let sides = &Sides { runs, drift };
    let times = sides.rows(|_| ())[0].1;
    let notable = |part: &Times| part.change_ms.abs() >= NOTABLE_SHARE * times.a_ms.min(times.b_ms);
    let mut causes = Vec::new();
    for (aspect, mut times) in sides.rows(|part| pair.particular(part)) {
        times.real &= notable(&times);
        let aspects = pair.suspects(aspect);
        causes.extend(took_time(&times).then_some(Cause { aspects, times }));
    }
    causes.sort_by(|a, b| larger_first(&a.times, &b.times));
    causes.sort_by_key(|cause| !cause.times.real);
    let tables = Tables::of(sides);

    // Drift slows every part about alike, so one part that stands far out is no drift.
    let stands_out = |part: &Times| notable(part) && part.change_ms.abs() > 2.0 * part.noise_ms;
    let unclaimed = sides.rows(|part| {
        let claimed = pair.particular(part).is_some_and(|aspect| pair.has(aspect));
        (!claimed).then(|| RowName::of(part, |label| RowName::Named(label.component.clone())))
    });
    let changed = |cause: &&Cause| cause.aspects.iter().any(|&aspect| pair.has(aspect));
    let mut with_a_change = causes.iter().filter(changed).map(|cause| &cause.times);
    let mut unclaimed = unclaimed.iter().filter(|(key, _)| key.is_some());
    let verdict = if times.real
        || by_kernel.iter().any(|kernel| kernel.real)
        || with_a_change.clone().any(|part| part.real)
        || unclaimed.any(|(_, times)| stands_out(times))
    {
        let has_cause = !is_rerun || !pair.changes.is_empty() && by_kernel.iter().any(|it| it.real);
        Verdict::beyond_noise(has_cause, sides.repeated())
    } else if with_a_change.any(|part| notable(part) && part.change_ms.abs() > part.spread_ms) {
        Verdict::Unconfirmed
    } else {
        Verdict::Noise
    };
    let [a_tokens, b_tokens] = sides.tokens().map(|tokens| tokens as u64);
    PhaseDifference {
        phase,
        verdict,
        a_tokens,
        b_tokens,
        times,
        causes,
        tables,
        by_kernel,
        changes: pair.changes,
    }
}

impl RowName {
    fn of(part: &Part, name: fn(&Label) -> Self) -> Self {
        match part {
            Part::Operator(label) => name(label),
            Part::Disk => Self::Disk,
            Part::Uploads => Self::Uploads,
            Part::Waiting => Self::Waiting,
            Part::Untimed => Self::Untimed,
            Part::Overhead => Self::Overhead,
            Part::Drafting => Self::Drafting,
            Part::Between => Self::BetweenSteps,
        }
    }
}

impl Tables {
    fn of(sides: &Sides) -> Self {
        let table = |name: fn(&Label) -> RowName| {
            let rows = sides.rows(|part| RowName::of(part, name));
            let rows = rows.into_iter().filter(|(_, times)| took_time(times));
            let mut rows: Vec<_> = rows.map(|(name, times)| Row { name, times }).collect();
            rows.sort_by(|a, b| larger_first(&a.times, &b.times));
            rows
        };
        let mut by_layer =
            table(|label| label.layer.map_or(RowName::OutsideLayers, RowName::Layer));
        by_layer.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            by_op: table(|label| RowName::Named(label.op.clone())),
            by_component: table(|label| RowName::Named(label.component.clone())),
            by_backend: table(|label| RowName::Named(label.backend.clone())),
            by_layer,
        }
    }
}

fn took_time(times: &Times) -> bool {
    times.a_ms != 0.0 || times.b_ms != 0.0
}

fn larger_first(a: &Times, b: &Times) -> Ordering {
    b.change_ms.abs().total_cmp(&a.change_ms.abs())
}
