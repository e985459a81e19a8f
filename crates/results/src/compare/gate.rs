//! Judges later runs against the first, for CI.

use super::{CaseId, Choice, Column, CompareError, Device, Noise, Outcome};
use crate::read::Kind;
use crate::record::Bound;

#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    /// The share by which a case may be slower.
    pub allowed: f64,
    /// How many times of the first run were looked for in a later one.
    pub judged: usize,
    pub findings: Vec<Finding>,
}

/// A case that had a time in the first run, and now has none or one over the limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub case: CaseId,
    /// The later device; the first run's if the later run lacks it.
    pub device: usize,
    pub provider: String,
    pub verdict: Verdict,
    pub before_us: f64,
    pub after_us: Option<f64>,
    /// Of the time before, and of the time after.
    pub reduced_precision: [Option<String>; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Slower,
    /// Slower, and with no intervals to say whether that is noise.
    SlowerWithoutSpread,
    Failed(String),
    Missing,
    WithinNoise,
    /// The device's own limits fell too, by this factor, and what is left is allowed.
    DeviceSlower(f64),
}

impl Verdict {
    pub fn is_regression(&self) -> bool {
        !matches!(self, Self::WithinNoise | Self::DeviceSlower(_))
    }
}

impl Gate {
    pub fn regressions(&self) -> usize {
        (self.findings.iter())
            .filter(|finding| finding.verdict.is_regression())
            .count()
    }

    /// A gate that judged nothing has not passed.
    pub fn passed(&self) -> bool {
        self.judged > 0 && self.regressions() == 0
    }

    fn add(&mut self, before: &Column, after: Option<&Column>, device: usize, same_hardware: bool) {
        for (&case, old) in &before.cells {
            let Some(old_time) = old.time() else { continue };
            self.judged += 1;
            let new = after.and_then(|column| column.cells.get(&case));
            let verdict = match new {
                Some(new) => verdict(old, new, self.allowed, same_hardware),
                None => Some(Verdict::Missing),
            };
            self.findings.extend(verdict.map(|verdict| Finding {
                case,
                device,
                provider: new.unwrap_or(old).record.provider.clone(),
                verdict,
                before_us: old_time.median_us,
                after_us: new.and_then(|new| new.time()).map(|time| time.median_us),
                reduced_precision:
                    [Some(old), new].map(|side| side?.reduced_precision().map(str::to_owned)),
            }));
        }
    }
}

pub(super) fn judge(
    devices: &[Device],
    choices: &[Choice],
    allowed: f64,
    warnings: &mut Vec<String>,
) -> Result<Gate, CompareError> {
    let last_run = devices.last().map_or(0, |device| device.run);
    if last_run == 0 {
        return Err(CompareError::OneRun);
    }
    let mut gate = Gate {
        allowed,
        judged: 0,
        findings: Vec::new(),
    };
    for run in 1..=last_run {
        for (old, device) in devices
            .iter()
            .enumerate()
            .filter(|(_, device)| device.run == 0)
        {
            let new = counterpart(devices, device, run);
            let same_hardware = new.is_some_and(|new| devices[new].is_same_hardware(device));
            if let Some(new) = new.filter(|_| !same_hardware) {
                warnings.push(format!(
                    "--fail-slower judges different hardware: {} against {}",
                    devices[new].sku_name, device.sku_name
                ));
            }
            for choice in choices_to_judge(device, new.map(|new| &devices[new]), choices) {
                let Some(before) = Column::of(devices, old, &choice) else {
                    continue;
                };
                let after = new.and_then(|new| Column::of(devices, new, &choice));
                gate.add(&before, after.as_ref(), new.unwrap_or(old), same_hardware);
            }
        }
    }
    Ok(gate)
}

/// The same hardware in `run`, or its only device if the first run has only one too.
fn counterpart(devices: &[Device], device: &Device, run: usize) -> Option<usize> {
    let of_run = |run| (0..devices.len()).filter(move |&index| devices[index].run == run);
    let both_lone = of_run(0).count() == 1 && of_run(run).count() == 1;
    of_run(run).find(|&index| both_lone || devices[index].is_same_hardware(device))
}

fn choices_to_judge(old: &Device, new: Option<&Device>, chosen: &[Choice]) -> Vec<Choice> {
    if !chosen.is_empty() {
        chosen.to_vec()
    } else if old.kind == Kind::Table {
        let plain = Choice::plain_pytorch();
        let has_plain = new.is_some_and(|new| plain.is_offered_by(new));
        vec![if has_plain { plain } else { Choice::Best }]
    } else {
        old.providers
            .iter()
            .map(|name| Choice::only(name))
            .collect()
    }
}

fn verdict(old: &Outcome, new: &Outcome, allowed: f64, same_hardware: bool) -> Option<Verdict> {
    let before = old.time()?;
    let after = match &new.timing {
        Ok(after) => *after,
        Err(failure) => return Some(Verdict::Failed(failure.clone())),
    };
    let slowdown = after.median_us / before.median_us;
    if slowdown <= 1.0 + allowed {
        return None;
    }
    let drift =
        device_drift(old, new).filter(|drift| same_hardware && slowdown / drift <= 1.0 + allowed);
    // A median that had not settled must be over the limit even at the intervals' nearest ends.
    let is_doubtful = (old.is_unsettled() || new.is_unsettled())
        && (before.interval_us.zip(after.interval_us)).is_some_and(
            |((_, before_high), (after_low, _))| after_low / before_high <= 1.0 + allowed,
        );
    if is_doubtful {
        return Some(Verdict::WithinNoise);
    }
    Some(match (after.noise_against(before), drift) {
        (Noise::Within, _) => Verdict::WithinNoise,
        (_, Some(drift)) => Verdict::DeviceSlower(drift),
        (Noise::Beyond, None) => Verdict::Slower,
        (Noise::Unknown, None) => Verdict::SlowerWithoutSpread,
    })
}

/// How many times as long the bandwidth loops took. Other threads or library versions are a
/// change, not drift, and the matrix peak shares its instruction with the product being judged.
fn device_drift(old: &Outcome, new: &Outcome) -> Option<f64> {
    let setup = |outcome: &Outcome| {
        let mut machine = outcome.record.machine.clone()?;
        machine.versions.remove("tokenroof");
        Some((machine.threads, machine.versions))
    };
    let work = old.work()?;
    let floor_us = |outcome: &Outcome| {
        let (time, bound) = outcome.measured_limits()?.roofline(work);
        (bound != Bound::Compute).then_some(time)
    };
    let drift = floor_us(new)? / floor_us(old)?;
    (setup(old) == setup(new) && drift.is_finite() && drift > 1.0).then_some(drift)
}
