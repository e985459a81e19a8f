//! Where ggml's nodes pass the probe by, the scheduler's own callback tells when weights are due.

use std::sync::atomic::{AtomicBool, Ordering};

use super::schedule::Schedule;
use super::{SCHEDULE, begin_node};
use crate::host::link::Hooked;
use crate::records::Address;

/// A scheduler has one callback, and the host's comes first.
static HOST_HAS_ONE: AtomicBool = AtomicBool::new(false);

pub(crate) fn on_set(call: &Hooked) -> usize {
    HOST_HAS_ONE.fetch_or(call.arguments[1] != 0, Ordering::Relaxed);
    call.pass_on()
}

pub(super) fn switch(schedule: &Schedule, is_on: bool) {
    if !HOST_HAS_ONE.load(Ordering::Relaxed) {
        let callback = is_on.then_some(after_node as extern "C" fn(_, _, _) -> _);
        (schedule.ggml.call.set_callback)(schedule.scheduler, callback, 0);
    }
}

/// ggml first asks whether to stop after `node`, and calls again when it has.
extern "C" fn after_node(node: Address, asks: bool, _: Address) -> bool {
    let next = SCHEDULE.with_borrow_mut(|schedule| {
        let schedule = schedule.as_mut()?;
        schedule.has_heard = true;
        schedule.due_after(node)
    });
    if let Some(next) = next.filter(|_| !asks) {
        begin_node(next);
    }
    next.is_some() || !asks
}
