//! `tokenroof run`.

#[cfg(target_os = "linux")]
mod prepare;

use std::path::PathBuf;

use tokenroof_analysis::pace::Pace;
use tokenroof_machine::memory::Memory;
pub use tokenroof_probe::policy::Policy;
use tokenroof_units::size;

use crate::Answer;
use crate::trace::{self, Launched};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub launch: trace::Options,
    /// The bytes of the model's weights that may be in memory. Without it, as many as fit.
    pub ram: Option<u64>,
    pub policy: Policy,
    /// Leaves loading to page faults.
    pub skips_prefetch: bool,
    /// For a trace.
    pub output: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// The budget that was asked for does not fit the memory that may be used, and this does.
    Lowered(u64),
    /// These words of the command would keep the model from being mapped.
    Dropped(&'a [String]),
    Running(trace::Progress<'a>),
}

#[derive(Clone, Debug)]
pub struct Budgeted {
    pub launched: Launched,
    pub pace: Pace,
}

#[cfg(target_os = "linux")]
pub fn run(
    options: &Options,
    observe: &mut dyn FnMut(Progress),
) -> anyhow::Result<Answer<Budgeted>> {
    use std::collections::BTreeSet;

    use tokenroof_analysis::pace::{Pacer, copied_past};
    use tokenroof_report::budgeted::{BUS_ERROR, copied_weights};

    const ENDED_BY_BUS_ERROR: u8 = 128 + 7;
    let memory = Memory::now();
    let (command, budget) = prepare::prepare(options, &memory, observe)?;
    let expected = budget.expected();
    let (mut pacer, mut seen_models) = (Pacer::default(), BTreeSet::new());
    let mut watch = |progress: trace::Progress| {
        observe(Progress::Running(progress));
        let trace::Progress::Step(step, info) = progress else {
            return;
        };
        pacer.add(step, info);
        if step.tokens > 0
            && seen_models.insert(info.context_of(step).model)
            && let Some(bytes) = copied_past(expected, step, info)
        {
            let warning = copied_weights(bytes);
            observe(Progress::Running(trace::Progress::Warning(&warning)));
        }
    };
    let (launch, output) = (&options.launch, options.output.as_deref());
    let launched =
        trace::launch::launch(command, launch, output, Some(budget), &memory, &mut watch)?;
    if launched.status == ENDED_BY_BUS_ERROR {
        watch(trace::Progress::Error(BUS_ERROR));
    }
    let pace = pacer.snapshot(&launched.info, |model| {
        let model = launched.info.models.get(model as usize);
        let measured =
            || (!launch.skips_speeds).then(|| crate::here::speeds(model, [].into_iter()));
        (&launched
            .speeds
            .clone()
            .or_else(measured)
            .unwrap_or_default())
            .into()
    });
    Ok(Answer::new(Budgeted { launched, pace }))
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: &Options, _: &mut dyn FnMut(Progress)) -> anyhow::Result<Answer<Budgeted>> {
    anyhow::bail!("`run` works only on Linux; `tokenroof plan` gives flags for any system")
}

/// `run` maps the whole model, however little of it is in memory.
pub(crate) fn require_address_space(model_bytes: u64, memory: &Memory) -> anyhow::Result<()> {
    match memory.address_space.filter(|&limit| limit < model_bytes) {
        Some(limit) => anyhow::bail!(
            "the model's {} cannot be mapped within the {} that `ulimit -v` allows; raise that, and \
             limit memory with `ulimit -d` instead",
            size(model_bytes),
            size(limit)
        ),
        None => Ok(()),
    }
}
