//! Sets runs side by side: joins their cases, pairs their providers and explains the gaps.

mod case;
mod column;
mod device;
mod gate;
mod layout;
mod names;
mod outcome;
mod pair;
mod ranks;
mod stats;
mod sweep;

pub use case::{Case, CaseId};
pub use column::{Choice, Column, WinBack};
pub use device::Device;
pub use gate::{Finding, Gate, Verdict};
pub use layout::{Subject, Table};
pub use outcome::{Floor, Outcome, Peak};
pub use pair::{Gap, LeftOut, Pair, Ratio};
pub use ranks::{Fleet, RankTime, Standing};
pub use stats::{Noise, Timing, geometric_mean};
pub use sweep::{Sweep, sweeps};

use crate::read::Run;

/// A fraction of the roofline above this says that the limit is wrong.
pub const IMPLAUSIBLE_FRACTION: f64 = 1.2;

const MAX_DEVICES: usize = 64;
/// Of different names, over all devices.
const MAX_PROVIDERS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// One for each device, in order; an empty one keeps the default.
    pub names: Vec<String>,
    /// The device, or a lone device's provider, that speed-ups are over. The first by default.
    pub baseline: Option<String>,
    /// What fills the columns. With none, like providers are paired.
    pub choices: Vec<Choice>,
    /// Datasheet limits, each with the name of its device.
    pub peaks: Vec<(String, Peak)>,
    /// The share by which a later run may be slower than the first.
    pub fail_slower: Option<f64>,
}

#[derive(Debug)]
pub struct Comparison {
    /// The standard operators in their order, then the others by name.
    pub cases: Vec<Case>,
    pub devices: Vec<Device>,
    /// Unless providers were chosen, every result is in at least one.
    pub tables: Vec<Table>,
    /// For a layout with room for one table: a column for each device, or a lone one's providers.
    pub overview: Vec<Column>,
    pub gate: Option<Gate>,
    pub warnings: Vec<String>,
}

/// The options do not fit the results, or there are too many to set side by side.
#[derive(Debug, thiserror::Error)]
pub enum CompareError {
    #[error("the files hold more than {MAX_DEVICES} devices; compare fewer at once")]
    TooManyDevices,
    #[error("the files hold more than {MAX_PROVIDERS} providers; compare fewer at once")]
    TooManyProviders,
    #[error("--names needs one name for each device, in this order: {}", .0.join(", "))]
    NameCount(Vec<String>),
    #[error("two devices are named `{0}`; give --names that differ")]
    SameName(String),
    #[error("`{name}` does not name exactly one of: {}", known.join(", "))]
    UnknownName { name: String, known: Vec<String> },
    #[error("no file has the provider `{name}`; choose from: {}", known.join(", "))]
    UnknownProvider { name: String, known: Vec<String> },
    #[error("--fail-slower needs two runs: the baseline, then the run to judge")]
    OneRun,
}

pub fn compare(runs: &[Run], options: &Options) -> Result<Comparison, CompareError> {
    let mut warnings = Vec::new();
    let runs = &*ranks::merge(runs);
    let (cases, case_ids) = case::join(runs);
    let mut devices = device::collect(runs, &case_ids, &mut warnings)?;
    names::assign(&mut devices, &options.names)?;
    for (name, peak) in &options.peaks {
        let index = names::find(&devices, name)?;
        devices[index].use_datasheet(*peak, &cases, &mut warnings);
    }
    let above = |device: &Device| device.roofline_warning(&cases);
    warnings.extend(devices.iter().filter_map(above));
    let choices = column::resolve(&options.choices, &devices, &mut warnings)?;
    let gate = (options.fail_slower)
        .map(|allowed| gate::judge(&devices, &choices, allowed, &mut warnings))
        .transpose()?;
    let tables = layout::tables(&devices, &choices, options.baseline.as_deref())?;
    if devices.len() > 1 && !share_a_case(&devices, cases.len()) {
        warnings.push(
            "no two devices have a case in common, so there are no ratios; \
             to read several files as one run, give their folder"
                .into(),
        );
    }
    Ok(Comparison {
        overview: layout::overview(&devices, &choices),
        cases,
        devices,
        tables,
        gate,
        warnings,
    })
}

fn share_a_case(devices: &[Device], case_count: usize) -> bool {
    let counts = devices.iter().map(|device| device.outcomes.len());
    counts.sum::<usize>() > case_count
}
