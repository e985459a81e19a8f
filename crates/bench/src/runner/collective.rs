//! Runs a collective on all ranks in step: whatever one rank decides, all decide.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use tokenroof_ops::case::Case;
use tokenroof_ops::check::Check;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::operators::collectives::Exchange;
use tokenroof_ops::tensor::{Data, Tensors};
use tokenroof_results::record::{Method, Record, Targets, Traffic};

use super::record::{blank_record, targets, tidy};
use super::{Stage, require_free};
use crate::backend::Failure;
use crate::backend::torch::Group;
use crate::sampling::Samples;

/// A sample has enough calls to last this long, so that the ranks' uneven start vanishes.
const SAMPLE_SECONDS: f64 = 0.02;
const MOST_CALLS: f64 = 100.0;

enum Stop {
    /// On all ranks alike. The next case can run.
    Failed(Failure),
    /// The ranks can no longer reach each other.
    Broken(Failure),
}

/// Fails unless every rank has been given these cases.
pub fn require_same_cases(group: &mut Group, cases: &[Case]) -> Result<(), Failure> {
    let names = cases.iter().map(|it| (it.operator.name, &it.arguments));
    let names: Vec<_> = names.collect();
    // Few enough bits for a float to hold exactly.
    let hash = (BuildHasherDefault::<DefaultHasher>::default().hash_one(names) >> 32) as f64;
    if group.highest(hash)? != -group.highest(-hash)? {
        let advice =
            "the ranks have different collectives to run; give all the same workload and options";
        return Err(Failure(advice.to_owned()));
    }
    Ok(())
}

/// Runs the case if any rank `wants` it. A rank beyond its `world_size` gets no record.
/// After an error the ranks can no longer reach each other.
pub fn run_collective(
    case: &Case,
    group: &mut Group,
    wants: bool,
    max_time: Duration,
    progress: &mut dyn FnMut(Stage),
) -> Result<Option<Record>, Failure> {
    let (exchange, own) = case.on_rank(group.rank).expect("the case is a collective");
    let takes_part = group.rank < exchange.ranks;
    if group.highest(f64::from(wants && takes_part))? == 0.0 {
        return Ok(None);
    }
    let mut part = Part {
        case: &own,
        group,
        check: None,
    };
    let timing = match part.measure(exchange.ranks, takes_part, max_time, progress) {
        Ok(samples) => Ok(samples),
        Err(Stop::Failed(failure)) => Err(failure),
        Err(Stop::Broken(broken)) => return Err(broken),
    };
    let check = part.check;
    group.unload()?;
    let samples = timing.as_ref().ok();
    let latency_us = samples.and_then(Samples::median).map(tidy);
    Ok(takes_part.then(|| Record {
        targets: latency_us.map(|latency_us| Targets {
            traffic: Some(traffic(exchange, latency_us)),
            ..targets(latency_us, case.work())
        }),
        check,
        spread: samples.and_then(Samples::spread),
        method: Some(Method {
            timer: "host clock, synchronised".to_owned(),
            mode: "eager".to_owned(),
            ..Method::default()
        }),
        error: timing.as_ref().err().map(Failure::to_string),
        ..blank_record(case, &group.description, group.library.clone())
    }))
}

fn traffic(exchange: Exchange, latency_us: f64) -> Traffic {
    let (algorithm_bytes, bus_bytes) = exchange.traffic_bytes();
    Traffic {
        algorithm_bytes,
        bus_bytes,
        algorithm_gb_per_s: tidy(algorithm_bytes / latency_us / 1e3),
        bus_gb_per_s: tidy(bus_bytes / latency_us / 1e3),
    }
}

struct Part<'a> {
    case: &'a Case,
    group: &'a mut Group,
    check: Option<Check>,
}

impl Part<'_> {
    fn measure(
        &mut self,
        ranks: usize,
        takes_part: bool,
        max_time: Duration,
        progress: &mut dyn FnMut(Stage),
    ) -> Result<Samples, Stop> {
        progress(Stage::Generating);
        let tensors = takes_part.then(|| self.generate()).transpose();
        let mut tensors = self.on_all(tensors)?;
        let data = tensors.as_ref().map(|(data, _)| data);
        let loaded = self.group.load(self.case.operator.name, ranks, data);
        self.on_all(loaded)?;
        progress(Stage::Checking);
        self.verify(tensors.as_mut())?;

        progress(Stage::Timing);
        let once = self.sample(2)?;
        let slowest = self.highest(once.as_secs_f64())?;
        let calls = (SAMPLE_SECONDS / slowest).ceil().clamp(1.0, MOST_CALLS) as usize;
        let (mut samples, start) = (Samples::default(), Instant::now());
        loop {
            samples.push(self.sample(calls)?.as_nanos() as f64 / 1e3);
            let wants_more = takes_part && !samples.suffice(start.elapsed(), max_time);
            if self.highest(f64::from(wants_more))? == 0.0 {
                break;
            }
        }
        progress(Stage::Checking);
        self.verify(tensors.as_mut())?;
        Ok(samples)
    }

    /// The rank's data, and room for its results.
    fn generate(&self) -> Result<(Data, Tensors), Failure> {
        let (input, output) = (self.case.input_bytes(), self.case.output_bytes());
        // On the host the library may take as much again as the worker's buffers.
        let in_worker = if self.group.on_host {
            2.0 * (input + output)
        } else {
            input.max(output)
        };
        require_free(input + 2.0 * output + in_worker)?;
        let data = self.case.generate().map_err(Failure::no_memory)?;
        let results = data.outputs["dst"].blank().map_err(Failure::no_memory)?;
        Ok((data, Tensors(vec![results])))
    }

    fn verify(&mut self, tensors: Option<&mut (Data, Tensors)>) -> Result<(), Stop> {
        let outcome = tensors.map_or(Ok(()), |(data, results)| {
            self.group.outputs(results)?;
            let verdict = self.case.verify(data, results, Dtype::Float32);
            self.check = Some(verdict.summary());
            verdict.failure().map(Failure).map_or(Ok(()), Err)
        });
        self.on_all(outcome)
    }

    fn sample(&mut self, calls: usize) -> Result<Duration, Stop> {
        let time = self.group.sample(calls);
        self.on_all(time)
    }

    fn highest(&mut self, value: f64) -> Result<f64, Stop> {
        self.group.highest(value).map_err(Stop::Broken)
    }

    /// Passes only if the step passed on every rank.
    fn on_all<T>(&mut self, own: Result<T, Failure>) -> Result<T, Stop> {
        if let Err(failure) = &own
            && !self.group.is_alive()
        {
            return Err(Stop::Broken(failure.clone()));
        }
        let failed = self.highest(own.as_ref().map_or(self.group.rank as f64, |_| -1.0))?;
        let value = own.map_err(Stop::Failed)?;
        if failed >= 0.0 {
            let cause = format!("it failed on rank {failed}, whose results say why");
            return Err(Stop::Failed(Failure(cause)));
        }
        Ok(value)
    }
}
