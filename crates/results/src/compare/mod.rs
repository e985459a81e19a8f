//! Sets runs side by side: joins their cases, pairs their providers and explains the gaps.

mod case;
mod column;
mod device;
mod fleet;
mod gate;
mod layout;
mod names;
mod outcome;
mod pair;
mod ranks;
mod sweep;
mod timing;

use std::path::PathBuf;

pub use case::{Case, Flag};
pub use column::{Choice, Column, WinBack};
pub use device::Device;
pub use fleet::{Fleet, Standing};
pub use gate::{Finding, Gate, Verdict};
pub use layout::{RatioTable, Subject};
pub use outcome::{LimitSource, Outcome, Peak};
pub use pair::{Pair, Ratio};
pub use sweep::sweeps;
pub use timing::{Noise, Timing};

use crate::read::ResultSet;

/// An index into [`Comparison::cases`].
pub type CaseId = usize;
/// An index into [`Comparison::devices`].
pub type DeviceId = usize;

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
    pub tables: Vec<RatioTable>,
    /// For a layout with room for one table: a column for each device, or a lone one's providers.
    pub overview: Vec<Column>,
    pub gate: Option<Gate>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Warning {
    /// A run has these cases again for one device and provider. The last result of each counts.
    Repeats(PathBuf, Vec<CaseId>),
    /// The datasheet gives these timed cases no roofline.
    NoRoofline(DeviceId, Vec<CaseId>),
    /// These ran well above their roofline, so their gaps are split wrongly.
    AboveRoofline(DeviceId, Vec<CaseId>),
    /// The device has none of the chosen providers.
    LeftOut(DeviceId),
    /// The gate judges the second against the first.
    OtherHardware(DeviceId, DeviceId),
    /// These two accelerators were timed in different ways, which count the host's work differently.
    OtherTimers([(DeviceId, String); 2]),
    NoCaseInCommon,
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

pub fn compare(runs: Vec<ResultSet>, options: &Options) -> Result<Comparison, CompareError> {
    let mut warnings = Vec::new();
    let (cases, mut devices) = device::collect(runs, &mut warnings)?;
    names::assign(&mut devices, &options.names)?;
    for (name, peak) in &options.peaks {
        let id = names::find(&devices, name)?;
        devices[id].use_datasheet(*peak, &cases);
        let without = devices[id].cases_where(|it| it.floor.is_none() && it.timing.is_some());
        warnings.extend(without.map(|cases| Warning::NoRoofline(id, cases)));
    }
    for (id, device) in devices.iter().enumerate() {
        let above = device.cases_where(Outcome::beats_roofline);
        warnings.extend(above.map(|cases| Warning::AboveRoofline(id, cases)));
    }
    warnings.extend(other_timers(&devices));
    let choices = column::resolve(&options.choices, &devices, &mut warnings)?;
    let judge = |allowed| gate::judge(&devices, &choices, allowed, &mut warnings);
    let gate = options.fail_slower.map(judge).transpose()?;
    let tried: usize = devices.iter().map(|device| device.outcomes.len()).sum();
    if devices.len() > 1 && tried == cases.len() {
        warnings.push(Warning::NoCaseInCommon);
    }
    Ok(Comparison {
        tables: layout::tables(&devices, &choices, options.baseline.as_deref())?,
        overview: layout::overview(&devices, &choices),
        cases,
        devices,
        gate,
        warnings,
    })
}

fn other_timers(devices: &[Device]) -> Option<Warning> {
    let timers = devices.iter().enumerate().flat_map(|(id, device)| {
        let records = device.all_outcomes().map(|outcome| &outcome.record);
        let on_device = records.filter(|it| {
            it.machine
                .as_ref()
                .is_some_and(|machine| !machine.is_host(&it.sku_name))
        });
        on_device.filter_map(move |it| Some((id, it.method.as_ref()?.timer.as_str())))
    });
    let timers = std::collections::BTreeSet::from_iter(timers);
    let lacks = |id: DeviceId, timer| !timers.contains(&(id, timer));
    let mut pairs = timers
        .iter()
        .flat_map(|&a| timers.iter().map(move |&b| [a, b]));
    let pair = pairs.find(|[a, b]| lacks(a.0, b.1) && lacks(b.0, a.1))?;
    Some(Warning::OtherTimers(
        pair.map(|(id, timer)| (id, timer.to_owned())),
    ))
}
