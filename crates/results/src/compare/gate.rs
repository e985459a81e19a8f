//! Judges later runs against the first, for CI.

use std::sync::Arc;

use super::{Choice, Column, CompareError, Device, DeviceId, Noise, Outcome, Warning};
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
    /// The later device; the first run's if the later run lacks it.
    pub device: DeviceId,
    pub verdict: Verdict,
    pub before: Arc<Outcome>,
    pub after: Option<Arc<Outcome>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Slower,
    /// Slower, and with no intervals to say whether that is noise.
    SlowerWithoutSpread,
    Failed,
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
        let verdicts = self.findings.iter().map(|finding| finding.verdict);
        verdicts.filter(Verdict::is_regression).count()
    }

    /// A gate that judged nothing has not passed.
    pub fn passed(&self) -> bool {
        self.judged > 0 && self.regressions() == 0
    }

    fn add(&mut self, before: Column, after: Option<Column>, device: DeviceId, is_same: bool) {
        let mut later = after.map(|column| column.cells).unwrap_or_default();
        for before in before.cells.into_values().filter(|it| it.timing.is_some()) {
            self.judged += 1;
            let after = later.remove(&before.case);
            let verdict = match &after {
                Some(after) => verdict(&before, after, self.allowed, is_same),
                None => Some(Verdict::Missing),
            };
            self.findings.extend(verdict.map(|verdict| Finding {
                device,
                verdict,
                before,
                after,
            }));
        }
    }
}

impl Finding {
    pub fn provider(&self) -> &str {
        &self.after.as_ref().unwrap_or(&self.before).record.provider
    }
}

pub(super) fn judge(
    devices: &[Device],
    choices: &[Choice],
    allowed: f64,
    warnings: &mut Vec<Warning>,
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
    let of_run = |run| (0..devices.len()).filter(move |&id| devices[id].run == run);
    for run in 1..=last_run {
        // Two runs of one device each are paired, whatever their hardware.
        let both_lone = of_run(0).count() == 1 && of_run(run).count() == 1;
        for old in of_run(0) {
            let same = of_run(run).find(|&id| devices[id].is_same_hardware(&devices[old]));
            let other = of_run(run).find(|_| both_lone && same.is_none());
            warnings.extend(other.map(|other| Warning::OtherHardware(old, other)));
            let new = same.or(other);
            for choice in choices_to_judge(&devices[old], new.map(|new| &devices[new]), choices) {
                if let Some(before) = Column::of(devices, old, &choice) {
                    let after = new.and_then(|new| Column::of(devices, new, &choice));
                    gate.add(before, after, new.unwrap_or(old), same.is_some());
                }
            }
        }
    }
    Ok(gate)
}

fn choices_to_judge(old: &Device, new: Option<&Device>, chosen: &[Choice]) -> Vec<Choice> {
    if !chosen.is_empty() {
        chosen.to_vec()
    } else if old.is_table {
        let plain = Choice::plain_pytorch();
        let has_plain = new.is_some_and(|new| plain.is_offered_by(new));
        vec![if has_plain { plain } else { Choice::Best }]
    } else {
        Choice::each_of(old)
    }
}

fn verdict(old: &Outcome, new: &Outcome, allowed: f64, same_hardware: bool) -> Option<Verdict> {
    let (before, Some(after)) = (old.timing?, new.timing) else {
        return Some(Verdict::Failed);
    };
    let slowdown = after.median_us / before.median_us;
    if slowdown <= 1.0 + allowed {
        return None;
    }
    let drift =
        device_drift(old, new).filter(|drift| same_hardware && slowdown / drift <= 1.0 + allowed);
    // A median that had not settled must be over the limit even at the intervals' nearest ends.
    let intervals = before.interval_us.zip(after.interval_us);
    let is_doubtful = (old.is_unsettled() || new.is_unsettled())
        && intervals.is_some_and(|((_, high), (low, _))| low / high <= 1.0 + allowed);
    Some(match (after.noise_against(before), drift) {
        (noise, _) if is_doubtful || noise == Noise::Within => Verdict::WithinNoise,
        (_, Some(drift)) => Verdict::DeviceSlower(drift),
        (Noise::Beyond, None) => Verdict::Slower,
        (_, None) => Verdict::SlowerWithoutSpread,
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
