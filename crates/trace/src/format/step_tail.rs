//! The fields that follow a step's others, which a trace may lack.

use crate::{Event, Step, Stop};

/// In the order of their numbers.
const STOPS: [Option<Stop>; 3] = [Some(Stop::Before), Some(Stop::During), None];

pub(super) fn append(step: &Step, body: Vec<u8>) -> postcard::Result<Vec<u8>> {
    let stop = STOPS.iter().take_while(|&&stop| stop != step.stop).count();
    postcard::to_extend(
        &(
            stop,
            step.ends_call,
            &step.events,
            &step.timers,
            step.upload_ns,
            &step.router_weights,
        ),
        body,
    )
}

pub(super) fn read(bytes: &[u8], step: &mut Step) -> postcard::Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    let (stop, rest): (usize, _) = postcard::take_from_bytes(bytes)?;
    step.stop = STOPS.get(stop).copied().flatten();
    if rest.is_empty() {
        return Ok(());
    }
    let timers;
    ((step.ends_call, step.events), timers) = postcard::take_from_bytes::<(_, Vec<Event>)>(rest)?;
    if timers.is_empty() {
        return Ok(());
    }
    let weights;
    ((step.timers, step.upload_ns), weights) = postcard::take_from_bytes(timers)?;
    if !weights.is_empty() {
        step.router_weights = postcard::from_bytes(weights)?;
    }
    Ok(())
}
