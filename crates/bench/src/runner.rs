//! Runs one case on every back end: checks first, then samples the providers in turn.

pub mod collective;
mod entrant;
mod provider;
mod record;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokenroof_machine::memory::Memory;
use tokenroof_ops::case::Case;
use tokenroof_results::record::{Limits, Record};
use tokenroof_units::size;

use self::entrant::Entrant;
use crate::backend::{Backend, Failure};
use crate::job::Job;

/// What a case is busy with. Never reported during a sample.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    Generating,
    Checking,
    Timing,
}

/// Gives a record for each provider of each back end, in their order.
/// Sampling ends at `max_time` for each provider, if the medians have not settled by then.
/// It also ends once `stop` is set, and then the records are of no use.
pub fn run_case(
    case: &Case,
    backends: &mut [Box<dyn Backend>],
    max_time: Duration,
    stop: &AtomicBool,
    progress: &mut dyn FnMut(Stage),
) -> Vec<Record> {
    progress(Stage::Generating);
    let data =
        require_memory(case, backends).and_then(|()| case.generate().map_err(Failure::no_memory));
    progress(Stage::Checking);
    let mut entrants: Vec<Entrant> = backends
        .iter_mut()
        .map(|backend| Entrant::check(backend.as_mut(), case, data.as_ref()))
        .collect();

    progress(Stage::Timing);
    let timed = entrants.iter().flat_map(Entrant::samples).count();
    let (cap, start) = (max_time.saturating_mul(timed as u32), Instant::now());
    let wants_more =
        |entrant: &Entrant| !entrant.samples().all(|it| it.suffice(start.elapsed(), cap));
    // All go on until all are done, so that each meets the same spells of noise.
    while entrants.iter().any(wants_more) && !stop.load(Ordering::Relaxed) {
        entrants.iter_mut().for_each(Entrant::take_turn);
    }
    if let Ok(data) = &data {
        progress(Stage::Checking);
        entrants
            .iter_mut()
            .for_each(|entrant| entrant.check_again(data));
    }
    // The host has one roofline, whichever back end's loops came closest to it.
    let on_host = entrants.iter().filter(|entrant| entrant.is_on_host());
    let host_limits = on_host.filter_map(Entrant::limits).reduce(Limits::max);
    let records = |entrant: Entrant| {
        let limits = if entrant.is_on_host() {
            host_limits
        } else {
            entrant.limits()
        };
        entrant.into_records(limits)
    };
    entrants.into_iter().flat_map(records).collect()
}

fn require_memory(case: &Case, backends: &[Box<dyn Backend>]) -> Result<(), Failure> {
    // The outputs are held twice: as they start, and as a back end returns them.
    let own = case.input_bytes() + 2.0 * case.output_bytes() + case.check_bytes();
    let loaded = backends.iter().map(|backend| backend.host_bytes(case));
    require_free(own + loaded.sum::<f64>())
}

fn require_free(needed: f64) -> Result<(), Failure> {
    // The ranks on one machine allocate at the same moment.
    let job = Job::current().unwrap_or_default();
    let ranks = job.map_or(1, |job| job.neighbours);
    match Memory::now().free(ranks as u64) {
        Some(free) if needed > free as f64 => {
            let needed = if needed < u64::MAX as f64 {
                size(needed as u64)
            } else {
                format!("{needed:.1e} bytes")
            };
            Err(Failure(format!(
                "needs {needed} of memory, and {} is free{}; choose a smaller shape with --set",
                size(free),
                if ranks > 1 { " for each rank" } else { "" }
            )))
        }
        _ => Ok(()),
    }
}
