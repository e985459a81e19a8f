//! The hooks around a step, and before each of the CPU's nodes.

use std::ffi::c_int;

use super::running::{Runner, Running, replace_running, running};
use super::{guarded, part, recorder};
use crate::host::backend;
use crate::host::ggml::{self, Ggml};
use crate::host::link::Hooked;
use crate::pager::{self, Worker};
use crate::records::{Paging, Record};

/// `GGML_STATUS_FAILED`.
const FAILED: usize = -1_isize as usize;

pub(crate) fn on_step(call: &Hooked) -> usize {
    let [scheduler, graph, ..] = call.arguments;
    // An exception may have ended the last step.
    drop(replace_running(None));
    // The pager needs the parts too, and goes on if recording stops.
    if let Ok(ggml) = Ggml::around(call.real)
        && let Some(slot) = ggml.compute_slot
    {
        (ggml.backends(scheduler)).for_each(|it| backend::intercept(it, slot, part::on_part));
    }
    begin(call, Runner::Scheduler(scheduler), graph);
    let refusal = pager::begin_step(call);
    let status = refusal.as_ref().map_or_else(|| call.pass_on(), |_| FAILED);
    let mut report = pager::end_step(status as c_int == 0);
    report.troubles.extend(refusal);
    let status = if report.has_failed() { FAILED } else { status };
    for trouble in report.troubles {
        recorder::guarded_with(|recorder| recorder.write(&Record::Trouble(trouble)));
    }
    end(status, report.paging);
    status
}

pub(super) fn begin(call: &Hooked, runner: Runner, graph: usize) {
    recorder::guarded_with(|recorder| {
        let ggml = recorder.ggml(call)?;
        replace_running(Running::begin(recorder, ggml, runner, graph))
    });
}

pub(super) fn end(status: usize, paging: Option<Paging>) {
    if let Some(mut running) = replace_running(None).filter(|_| status as c_int == 0) {
        running.step.paging = paging;
        guarded(|| running.finish());
    }
}

/// Every CPU worker comes here before each node, and skips it if the answer is true.
#[inline]
pub(crate) fn on_node(call: &Hooked) -> usize {
    let node = call.arguments[1];
    if pager::is_own(node) {
        return 0;
    }
    match pager::compute(announce(call), node) {
        true => 1,
        false => call.pass_on(),
    }
}

/// The same for two nodes that run as one.
pub(crate) fn on_fused_nodes(call: &Hooked) -> usize {
    announce(call);
    call.pass_on()
}

#[inline]
fn announce<'a>(call: &Hooked) -> &'a Worker {
    let [worker, node, ..] = call.arguments;
    // SAFETY: the first argument is the worker's parameters.
    let worker = unsafe { &*(worker as *const Worker) };
    if worker.index == 0 {
        if let Some(running) = running() {
            running.begin_node(ggml::tensor(node), worker.count);
        }
        pager::begin_node(node);
    }
    worker
}
