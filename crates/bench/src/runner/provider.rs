//! One provider's standing in one case: being timed, or out and why.

use std::time::Duration;

use tokenroof_ops::case::{Case, Work};
use tokenroof_ops::check::{Check, Status};
use tokenroof_ops::tensor::Data;
use tokenroof_results::record::{Bound, Limits};

use crate::backend::{Failure, Form, Loaded};
use crate::sampling::Samples;

/// Laps that warm a form up. The best of them ranks it among its provider's forms.
const WARM_UP_LAPS: usize = 3;
/// A form whose first lap is this many times the best form's gets no more.
const HOPELESS: u32 = 3;
/// No error in measuring bandwidth explains this fraction of the roofline.
const IMPOSSIBLE_FRACTION: f64 = 5.0;

pub(super) enum Standing {
    Timed(Timed),
    /// With the form that stood for it and that form's check, if it came so far.
    Out(Failure, Option<(Form, Check)>),
}

/// The provider's fastest form, which has passed its check.
pub(super) struct Timed {
    pub(super) number: usize,
    pub(super) form: Form,
    pub(super) check: Check,
    /// Of the outputs that were checked. The same outputs need no second check.
    fingerprint: u64,
    /// In microseconds.
    pub(super) samples: Samples,
}

impl Standing {
    /// Checks every form and picks the fastest. One that cannot run is passed over, but one
    /// that runs wrongly fails the provider.
    pub(super) fn check(name: &str, loaded: &mut dyn Loaded, case: &Case, data: &Data) -> Self {
        let mut fastest = Duration::MAX;
        let nothing = Failure(format!(
            "{name} has no form of {} for these parameters",
            case.operator.name
        ));
        let mut standing = Self::Out(nothing, None);
        let forms = loaded.forms().into_iter().enumerate();
        for (number, form) in forms.filter(|(_, form)| form.provider == name) {
            let checked = loaded.outputs(number).map(|results| {
                let verdict = case.verify(data, &results, form.precision);
                (verdict, results.fingerprint())
            });
            if let Ok((verdict, _)) = &checked
                && let Some(wrong) = verdict.failure()
            {
                let in_form = form.name.iter().map(|it| format!(" in the form `{it}`"));
                let failure = Failure(wrong + &in_form.collect::<String>());
                return Self::Out(failure, Some((form, verdict.summary())));
            }
            match checked.and_then(|checked| Ok((checked, warm_up(loaded, number, fastest)?))) {
                Ok(((verdict, fingerprint), time)) if time < fastest => {
                    fastest = time;
                    standing = Self::Timed(Timed {
                        number,
                        // As it is now: only sampling settles a form's timer.
                        form: loaded.forms().swap_remove(number),
                        check: verdict.summary(),
                        fingerprint,
                        samples: Samples::default(),
                    });
                }
                Err(failure) if standing.samples().is_none() => standing = Self::Out(failure, None),
                _ => {}
            }
        }
        standing
    }

    pub(super) fn samples(&self) -> Option<&Samples> {
        match self {
            Self::Timed(timed) => Some(&timed.samples),
            Self::Out(..) => None,
        }
    }

    /// Takes a step if the provider is still timed, and puts it out if that fails.
    pub(super) fn attempt(&mut self, step: impl FnOnce(&mut Timed) -> Result<(), Failure>) {
        if let Self::Timed(timed) = self
            && let Err(failure) = step(timed)
        {
            *self = Self::Out(failure, Some((timed.form.clone(), timed.check.clone())));
        }
    }
}

impl Timed {
    /// A provider may be right on its first call only, say because it keeps scratch space.
    pub(super) fn check_again(
        &mut self,
        loaded: &mut dyn Loaded,
        case: &Case,
        data: &Data,
    ) -> Result<(), Failure> {
        let results = loaded.outputs(self.number)?;
        if results.fingerprint() == self.fingerprint {
            return Ok(());
        }
        let verdict = case.verify(data, &results, self.form.precision);
        let Some(wrong) = verdict.failure() else {
            return Ok(());
        };
        self.check = verdict.summary();
        Err(Failure(format!("{wrong}, though its first run was right")))
    }

    /// A provider that keeps its first answer passes every check, and only its speed gives it away.
    pub(super) fn require_possible(&mut self, work: Work, limits: Limits) -> Result<(), Failure> {
        // The peaks are left out: a provider may have instructions that their loops lack.
        let (least_us, _) = limits.roofline(Work {
            operations: 0.0,
            multiplications: 0.0,
            ..work
        });
        let excess = self.samples.median().map_or(0.0, |us| least_us / us);
        if excess <= IMPOSSIBLE_FRACTION {
            return Ok(());
        }
        self.check.status = Status::Fail;
        Err(Failure(format!(
            "ran {excess:.0} times as fast as memory allows, so the timed calls skip work; compute every output on every call"
        )))
    }
}

fn warm_up(loaded: &mut dyn Loaded, form: usize, to_beat: Duration) -> Result<Duration, Failure> {
    let mut best = Duration::MAX;
    for _ in 0..WARM_UP_LAPS {
        loaded.probe(Bound::Read)?;
        best = best.min(loaded.sample(form)?);
        if best / HOPELESS > to_beat {
            break;
        }
    }
    Ok(best)
}
