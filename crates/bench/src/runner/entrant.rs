//! One back end's part in one case, from the check to the records.

use tokenroof_kernels::limits::Unmeasured;
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::tensor::Data;
use tokenroof_results::record::{Bound, Description, Limits, Record};

use super::provider::Standing;
use super::record::{blank_record, method, roofline, targets, tidy};
use crate::backend::{Backend, Failure, Loaded, clocks};
use crate::sampling::Samples;

/// With fewer operations for each byte, no device is held back by its arithmetic peak.
const BOUND_BY_MEMORY: f64 = 10.0;

pub(super) struct Entrant<'a> {
    case: &'a Case,
    description: Description,
    gpu_uuid: Option<String>,
    loaded: Option<Box<dyn Loaded + 'a>>,
    providers: Vec<(String, Standing)>,
    copy_rates: Samples,
    read_rates: Samples,
    matrix_rates: Samples,
    vector_rates: Samples,
}

impl<'a> Entrant<'a> {
    pub(super) fn check(
        backend: &'a mut dyn Backend,
        case: &'a Case,
        data: Result<&'a Data, &Failure>,
    ) -> Self {
        let (description, names) = (backend.description().clone(), backend.providers(case));
        let gpu_uuid = backend.gpu_uuid().map(str::to_owned);
        let mut loaded = data
            .map_err(Failure::clone)
            .and_then(|data| Ok((backend.load(case, data)?, data)));
        let providers = names.into_iter().map(|name| {
            let standing = match &mut loaded {
                Ok((loaded, data)) => Standing::check(&name, loaded.as_mut(), case, data),
                Err(failure) => Standing::Out(failure.clone(), None),
            };
            (name, standing)
        });
        Self {
            case,
            description,
            gpu_uuid,
            providers: providers.collect(),
            loaded: loaded.ok().map(|(loaded, _)| loaded),
            copy_rates: Samples::default(),
            read_rates: Samples::default(),
            matrix_rates: Samples::default(),
            vector_rates: Samples::default(),
        }
    }

    /// Of each provider that is still being timed.
    pub(super) fn samples(&self) -> impl Iterator<Item = &Samples> {
        self.providers
            .iter()
            .filter_map(|(_, standing)| standing.samples())
    }

    /// One sample of each provider. The limits are read in between, so that a spell in which the
    /// machine is slow lowers them as it does the case.
    pub(super) fn take_turn(&mut self) {
        // Accelerators have units of their own for elementary functions.
        let counts_arithmetic = self.is_on_host() && self.case.work().multiplications > 0.0;
        let Some(loaded) = &mut self.loaded else {
            return;
        };
        let mut limits_read = false;
        let clocks = || self.gpu_uuid.as_deref().and_then(clocks::read);
        for (_, standing) in &mut self.providers {
            standing.attempt(|timed| {
                if !std::mem::replace(&mut limits_read, true) {
                    self.copy_rates
                        .push_with(loaded.probe(Bound::Copy)?, clocks());
                    if self.case.is_matrix_product() {
                        self.matrix_rates
                            .push_with(loaded.probe(Bound::Compute)?, clocks());
                    }
                    if counts_arithmetic {
                        self.vector_rates.push(loaded.probe(Bound::Arithmetic)?);
                    }
                }
                self.read_rates
                    .push_with(loaded.probe(Bound::Read)?, clocks());
                let time = loaded.sample(timed.number)?;
                timed
                    .samples
                    .push_with(time.as_nanos() as f64 / 1e3, clocks());
                Ok(())
            });
        }
    }

    pub(super) fn check_again(&mut self, data: &Data) {
        let Some(loaded) = &mut self.loaded else {
            return;
        };
        for (_, standing) in &mut self.providers {
            standing.attempt(|timed| timed.check_again(loaded.as_mut(), self.case, data));
        }
    }

    pub(super) fn is_on_host(&self) -> bool {
        self.description.machine.is_host(&self.description.device)
    }

    pub(super) fn limits(&self) -> Option<Limits> {
        let peak = self.matrix_rates.median().filter(|&rate| rate > 0.0);
        Some(Limits {
            copy_gb_per_s: tidy(self.copy_rates.median()? / 1e9),
            read_gb_per_s: tidy(self.read_rates.median()? / 1e9),
            matrix_tera_ops_per_s: peak.map(|rate| tidy(rate / 1e12)),
            matrix_dtype: self.case.matrix_dtype().filter(|&it| it != Dtype::Int8),
            vector_tera_ops_per_s: self.vector_rates.median().map(|rate| tidy(rate / 1e12)),
        })
    }

    pub(super) fn into_records(self, limits: Option<Limits>) -> Vec<Record> {
        let (case, work) = (self.case, self.case.work());
        // Against a peak that leaves the processor's fastest instruction out, a kernel looks better than it is.
        let unmeasured = Unmeasured::here();
        let knows_peak = !self.is_on_host()
            || !match case.matrix_dtype() {
                Some(Dtype::Int8) => unmeasured.int8,
                Some(Dtype::Bfloat16) => unmeasured.bfloat16,
                Some(Dtype::Float16) => unmeasured.float16,
                _ => unmeasured.float32,
            };
        let lacks_peak = limits.is_some_and(|it| it.matrix_tera_ops_per_s.is_none());
        let may_be_unbounded = lacks_peak
            && case.is_matrix_product()
            && work.operations > BOUND_BY_MEMORY * work.read_bytes;
        let record = |(name, mut standing): (String, Standing)| {
            if let Some(limits) = limits {
                standing.attempt(|timed| timed.require_possible(work, limits));
            }
            let blank = blank_record(case, &self.description, name);
            match standing {
                Standing::Timed(timed) => {
                    let latency_us = timed.samples.median().map(tidy);
                    Record {
                        targets: latency_us.map(|latency_us| targets(latency_us, work)),
                        check: Some(timed.check),
                        spread: timed.samples.spread(),
                        clocks: timed.samples.clocks(),
                        roofline: latency_us
                            .zip(limits)
                            .map(|(latency_us, limits)| roofline(latency_us, work, limits))
                            .filter(|roofline| knows_peak || roofline.bound != Bound::Compute)
                            .filter(|roofline| roofline.latency_us > 0.0 && !may_be_unbounded),
                        method: Some(method(timed.form)),
                        ..blank
                    }
                }
                Standing::Out(failure, checked) => {
                    let (form, check) = checked.unzip();
                    Record {
                        error: Some(failure.0),
                        check,
                        method: form.map(method),
                        ..blank
                    }
                }
            }
        };
        self.providers.into_iter().map(record).collect()
    }
}
