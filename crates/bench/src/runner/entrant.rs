//! One back end's part in one case, from the check to the records.

use std::time::Duration;

use crate::backend::{Backend, Description, Failure, Form, Loaded};
use crate::case::Case;
use crate::dtype::Dtype;
use crate::record::{
    Bound, Check, FORMAT_VERSION, Limits, Method, Record, Roofline, Status, Targets, Work,
};
use crate::sampling::Samples;
use crate::tensor::Data;

/// Laps that warm a form up. The best of them ranks it among its provider's forms.
const WARM_UP_LAPS: usize = 3;
/// A form whose first lap is this many times the best form's gets no more.
const HOPELESS: u32 = 3;
/// No error in measuring bandwidth explains this fraction of the roofline.
const IMPOSSIBLE_FRACTION: f64 = 5.0;

pub(super) struct Entrant<'a> {
    case: &'a Case,
    description: Description,
    loaded: Option<Box<dyn Loaded + 'a>>,
    providers: Vec<Provider>,
    copy_rates: Samples,
    read_rates: Samples,
    matrix_rates: Samples,
}

struct Provider {
    name: String,
    /// The form that stands for it, and that form's check.
    checked: Option<(Form, Check)>,
    /// Of the outputs that were checked. The same outputs need no second check.
    fingerprint: u64,
    /// That form's number and its times in microseconds.
    timing: Result<(usize, Samples), Failure>,
}

impl<'a> Entrant<'a> {
    pub(super) fn check(
        backend: &'a mut dyn Backend,
        case: &'a Case,
        data: Result<&'a Data, &Failure>,
    ) -> Self {
        let (description, names) = (backend.description().clone(), backend.providers(case));
        let mut loaded = data
            .map_err(Failure::clone)
            .and_then(|data| Ok((backend.load(case, data)?, data)));
        let providers = names.into_iter().map(|name| match &mut loaded {
            Ok((loaded, data)) => Provider::check(name, loaded.as_mut(), case, data),
            Err(failure) => Provider {
                name,
                checked: None,
                fingerprint: 0,
                timing: Err(failure.clone()),
            },
        });
        Self {
            case,
            description,
            providers: providers.collect(),
            loaded: loaded.ok().map(|(loaded, _)| loaded),
            copy_rates: Samples::default(),
            read_rates: Samples::default(),
            matrix_rates: Samples::default(),
        }
    }

    /// Of each provider that is still being timed.
    pub(super) fn samples(&self) -> impl Iterator<Item = &Samples> {
        self.providers
            .iter()
            .filter_map(|provider| Some(&provider.timing.as_ref().ok()?.1))
    }

    /// One sample of each provider. The limits are read in between, so that a spell in which the
    /// machine is slow lowers them as it does the case.
    pub(super) fn take_turn(&mut self) {
        let Some(loaded) = &mut self.loaded else {
            return;
        };
        let mut limits_read = false;
        for provider in &mut self.providers {
            let Ok((form, samples)) = &mut provider.timing else {
                continue;
            };
            let mut turn = || {
                if !std::mem::replace(&mut limits_read, true) {
                    self.copy_rates.push(loaded.probe(Bound::Copy)?);
                    if self.case.is_matrix_product() {
                        self.matrix_rates.push(loaded.probe(Bound::Compute)?);
                    }
                }
                self.read_rates.push(loaded.probe(Bound::Read)?);
                loaded.sample(*form)
            };
            match turn() {
                Ok(time) => samples.push(time.as_nanos() as f64 / 1e3),
                Err(failure) => provider.timing = Err(failure),
            }
        }
    }

    /// A provider may be right on its first call only, say because it keeps scratch space.
    pub(super) fn check_again(&mut self, data: &Data) {
        let Some(loaded) = &mut self.loaded else {
            return;
        };
        for provider in &mut self.providers {
            let (Ok((number, _)), Some((form, check))) = (&provider.timing, &mut provider.checked)
            else {
                continue;
            };
            match loaded.outputs(*number) {
                Ok(results) if results.fingerprint() == provider.fingerprint => {}
                Ok(results) => {
                    let verdict = self.case.verify(data, &results, form.precision);
                    if let Some(wrong) = verdict.failure() {
                        *check = verdict.summary();
                        provider.timing =
                            Err(Failure(format!("{wrong}, though its first run was right")));
                    }
                }
                Err(failure) => provider.timing = Err(failure),
            }
        }
    }

    pub(super) fn is_on_host(&self) -> bool {
        self.description.machine.is_host(&self.description.device)
    }

    pub(super) fn limits(&self) -> Option<Limits> {
        Some(Limits {
            copy_gb_per_s: tidy(self.copy_rates.median()? / 1e9),
            read_gb_per_s: tidy(self.read_rates.median()? / 1e9),
            matrix_tera_ops_per_s: self.matrix_rates.median().map(|rate| tidy(rate / 1e12)),
            matrix_dtype: (self.case.matrix_dtype()).filter(|&dtype| dtype != Dtype::Int8),
        })
    }

    pub(super) fn into_records(self, limits: Option<Limits>) -> Vec<Record> {
        let (case, work) = (self.case, self.case.work());
        let record = |mut provider: Provider| {
            provider.require_possible(work, limits);
            let samples = provider.timing.as_ref().ok().map(|(_, samples)| samples);
            let latency_us = samples.and_then(Samples::median).map(tidy);
            let (form, check) = provider.checked.unzip();
            Record {
                targets: latency_us.map(|latency_us| targets(latency_us, work)),
                check,
                spread: samples.and_then(Samples::spread),
                roofline: latency_us
                    .zip(limits)
                    .map(|(latency_us, limits)| roofline(latency_us, work, limits)),
                method: form.map(method),
                error: provider.timing.err().map(|failure| failure.0),
                ..blank_record(case, &self.description, provider.name)
            }
        };
        self.providers.into_iter().map(record).collect()
    }
}

impl Provider {
    /// A provider that keeps its first answer passes every check, and only its speed gives it away.
    fn require_possible(&mut self, work: Work, limits: Option<Limits>) {
        let (Ok((_, samples)), Some((_, check)), Some(limits)) =
            (&self.timing, &mut self.checked, limits)
        else {
            return;
        };
        // The matrix peak is left out: a provider may have instructions that its loop lacks.
        let (least_us, _) = limits.roofline(Work {
            operations: 0.0,
            ..work
        });
        if let Some(excess) = samples
            .median()
            .map(|time_us| least_us / time_us)
            .filter(|&excess| excess > IMPOSSIBLE_FRACTION)
        {
            check.status = Status::Fail;
            self.timing = Err(Failure(format!(
                "ran {excess:.0} times as fast as memory allows, so the timed calls skip work; compute every output on every call"
            )));
        }
    }

    /// Checks every form and picks the fastest. One that cannot run is passed over, but one
    /// that runs wrongly fails the provider.
    fn check(name: String, loaded: &mut dyn Loaded, case: &Case, data: &Data) -> Self {
        let mut fastest = Duration::MAX;
        let nothing = Failure(format!(
            "{name} has no form of {} for these parameters",
            case.operator.name
        ));
        let mut provider = Self {
            name,
            checked: None,
            fingerprint: 0,
            timing: Err(nothing),
        };
        for (number, form) in loaded
            .forms()
            .into_iter()
            .enumerate()
            .filter(|(_, form)| form.provider == provider.name)
        {
            let mut fingerprint = 0;
            let verdict = loaded.outputs(number).map(|results| {
                fingerprint = results.fingerprint();
                case.verify(data, &results, form.precision)
            });
            if let Ok(verdict) = &verdict
                && let Some(wrong) = verdict.failure()
            {
                let in_form = form
                    .name
                    .as_ref()
                    .map_or(String::new(), |name| format!(" in the form `{name}`"));
                provider.timing = Err(Failure(wrong + &in_form));
                provider.checked = Some((form, verdict.summary()));
                break;
            }
            match verdict.and_then(|verdict| Ok((verdict, warm_up(loaded, number, fastest)?))) {
                Ok((verdict, time)) if time < fastest => {
                    fastest = time;
                    provider.fingerprint = fingerprint;
                    provider.checked = Some((form, verdict.summary()));
                    provider.timing = Ok((number, Samples::default()));
                }
                Err(failure) if provider.timing.is_err() => provider.timing = Err(failure),
                _ => {}
            }
        }
        provider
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

/// Says what ran where, and nothing of how it went.
pub(super) fn blank_record(case: &Case, backend: &Description, provider: String) -> Record {
    let mut arguments = case.arguments.clone();
    let arg_type = case.operator.group.arg_type();
    arguments.shift_insert(0, "arg_type".to_owned(), arg_type.into());
    Record {
        sku_name: backend.device.clone(),
        op_name: case.operator.name.to_owned(),
        provider,
        arguments,
        format_version: FORMAT_VERSION,
        backend: backend.name.clone(),
        machine: Some(backend.machine.clone()),
        ..Record::default()
    }
}

pub(super) fn targets(latency_us: f64, work: Work) -> Targets {
    let io_bytes = work.read_bytes + work.write_bytes;
    Targets {
        latency_us,
        read_bytes: work.read_bytes,
        write_bytes: work.write_bytes,
        io_bytes,
        gb_per_s: tidy(io_bytes / latency_us / 1e3),
        calc_flops: work.operations,
        tera_ops_per_s: tidy(work.operations / latency_us / 1e6),
        calc_mem_ratio: tidy(work.operations / io_bytes),
        ..Targets::default()
    }
}

fn roofline(latency_us: f64, work: Work, limits: Limits) -> Roofline {
    let (least_us, bound) = limits.roofline(work);
    Roofline {
        latency_us: tidy(least_us),
        fraction: tidy(least_us / latency_us),
        bound,
        limits,
    }
}

fn method(form: Form) -> Method {
    Method {
        timer: form.timer,
        mode: form.mode,
        reduced_precision: (form.precision != Dtype::Float32).then(|| form.precision.to_string()),
        form: form.name,
    }
}

/// Seven significant digits, more than any measurement has.
pub(super) fn tidy(value: f64) -> f64 {
    format!("{value:.6e}").parse().unwrap_or(value)
}
