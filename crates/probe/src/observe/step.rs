//! One run of a graph: its parts, its nodes' start times and its routing.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;

use super::batches::disguise;
use super::guarded;
use super::recorder::{self, Recorder};
use super::scheduler::Planned;
use super::stopwatch::Stopwatch;
use super::thread_slot::ThreadSlot;
use crate::host::ggml::{self, Ggml, Op, Tensor};
use crate::host::link::Hooked;
use crate::host::system;
use crate::marks::Marks;
use crate::pager::{self, Worker};
use crate::records::{Address, Part, Record, Step, Usage};

/// `GGML_STATUS_FAILED`.
const FAILED: usize = -1_isize as usize;

struct Running {
    ggml: &'static Ggml,
    nodes: &'static [Address],
    plan: Planned,
    stopwatch: Stopwatch,
    /// Nodes as they began, with the stopwatch's ticks.
    marks: Vec<(Address, u64)>,
    workers: c_int,
    /// The ids that were last read. A layer's nodes take the same ones.
    last_ids: Address,
    /// Routers mostly run in order, which spares a search.
    next_router: usize,
    step: Box<Step>,
}

thread_local!(static OWN_STEP: Cell<*mut Running> = const { Cell::new(ptr::null_mut()) });
/// The thread that asks for a step is also the CPU back end's first worker.
static RUNNING: ThreadSlot<Running> = ThreadSlot::new(&OWN_STEP);

#[inline]
fn running<'a>() -> Option<&'a mut Running> {
    // SAFETY: only this thread has the pointer, and no caller keeps it across a hooked function.
    unsafe { RUNNING.get().as_mut() }
}

fn with_running<T>(work: impl FnOnce(&mut Running) -> T) -> Option<T> {
    let running = running()?;
    guarded(|| work(running))
}

fn replace_running(running: Option<Box<Running>>) -> Option<Box<Running>> {
    let former = RUNNING.replace(running.map_or(ptr::null_mut(), Box::into_raw));
    // SAFETY: the pointer came from a box, and is no longer stored.
    (!former.is_null()).then(|| unsafe { Box::from_raw(former) })
}

pub(crate) fn on_step(call: &Hooked) -> usize {
    // An exception may have ended the last step.
    drop(replace_running(None));
    recorder::guarded_with(|recorder| drop(replace_running(Running::begin(recorder, call))));
    let refusal = pager::begin_step(call);
    let status = refusal.as_ref().map_or_else(|| call.pass_on(), |_| FAILED);
    let mut report = pager::end_step(status as c_int == 0);
    report.troubles.extend(refusal);
    let status = if report.has_failed() { FAILED } else { status };
    for trouble in report.troubles {
        recorder::guarded_with(|recorder| recorder.write(&Record::Trouble(trouble)));
    }
    if let Some(mut running) = replace_running(None).filter(|_| status as c_int == 0) {
        running.step.paging = report.paging;
        guarded(|| running.finish());
    }
    status
}

impl Running {
    fn begin(recorder: &mut Recorder, call: &Hooked) -> Option<Box<Self>> {
        let [scheduler, graph, ..] = call.arguments;
        let ggml = recorder.ggml(call)?;
        recorder.end_loading();
        if !std::mem::replace(&mut recorder.build_is_recorded, true) {
            recorder.hold(&Record::Build(ggml.build(scheduler)));
        }
        let nodes = Some(ggml.nodes(graph)).filter(|nodes| !nodes.is_empty())?;
        let (plan, slot) = recorder.take_plan(ggml, scheduler, graph);
        // Later nodes reuse the inputs' memory.
        let read = |input| ggml.integers(ggml::tensor(input));
        let lookups = plan.survey.lookups.iter().filter_map(|&(node, rows)| {
            let index = nodes.iter().position(|&other| other == node)?;
            let rows = read(rows)?.into_iter().map(disguise).collect();
            Some((index as u32, rows))
        });
        let mut step = Box::new(Step {
            thread: system::thread(),
            scheduler,
            slot,
            threads: None,
            parts: Vec::new(),
            marks: Marks::default(),
            lookups: lookups.collect(),
            positions: plan.survey.positions.and_then(read).unwrap_or_default(),
            choices: vec![None; plan.survey.routers.len()],
            mapped_files: recorder.files.mapped(),
            pages_before: Vec::new(),
            pages_after: Vec::new(),
            paging: None,
            start: Usage::default(),
            end: Usage::default(),
        });
        let marks = Vec::with_capacity(nodes.len());
        (step.pages_before, step.start) = recorder.files.before_step();
        Some(Box::new(Self {
            ggml,
            nodes,
            plan,
            stopwatch: Stopwatch::start(),
            marks,
            workers: 0,
            last_ids: 0,
            next_router: 0,
            step,
        }))
    }

    fn elapsed_ns(&self) -> u64 {
        system::now_ns() - self.step.start.time_ns
    }

    /// The last node has emptied the caches, so this touches as little memory as it can.
    #[inline]
    fn begin_node(&mut self, node: &Tensor, workers: c_int) {
        self.marks.push((node.address(), self.stopwatch.ticks()));
        self.workers = workers;
        if let Some(ids) = node.source(2).map(Tensor::address)
            && ids != self.last_ids
            && self.ggml.op(node) == Op::Routed
            && !self.plan.survey.has_expert_cache
        {
            self.last_ids = ids;
            guarded(|| self.read_choice(node));
        }
    }

    /// The first moment at which the CPU knows which experts a layer needs.
    fn read_choice(&mut self, node: &Tensor) -> Option<()> {
        let survey = &self.plan.survey;
        let router = match survey.routers.get(self.next_router) == Some(&self.last_ids) {
            true => self.next_router,
            false => *survey.router_of.get(&node.address())? as usize,
        };
        self.next_router = router + 1;
        let choice = &mut self.step.choices[router];
        if choice.is_none() {
            *choice = self.ggml.integers(node.source(2)?);
        }
        Some(())
    }

    fn finish(self: Box<Self>) {
        let Self {
            ggml,
            nodes,
            plan,
            stopwatch,
            marks,
            workers,
            mut step,
            ..
        } = *self;
        if ggml.has_device(step.scheduler) {
            (ggml.call.synchronize)(step.scheduler);
        }
        let time_of = stopwatch.stop();
        step.end = system::usage();
        for (choice, &ids) in step.choices.iter_mut().zip(&plan.survey.routers) {
            if choice.is_none() && plan.keeps_routers {
                *choice = ggml.integers(ggml::tensor(ids));
            }
        }
        let mut rest = (0..).zip(nodes);
        let start_ns = step.start.time_ns;
        let number = |(node, ticks): (Address, u64)| {
            let (index, _) = rest.find(|(_, other)| **other == node)?;
            Some((index, time_of(ticks) - start_ns))
        };
        step.threads = (workers > 0).then_some(workers as u32);
        step.marks = marks.into_iter().filter_map(number).collect();
        recorder::with(|recorder| {
            if step.end.disk_bytes > step.start.disk_bytes {
                step.pages_after = recorder.files.look(true);
            }
            if let Some(scheduler) = recorder.schedulers.get_mut(&step.scheduler) {
                scheduler.plan = Some(plan);
            }
            recorder.write(&Record::Step(step));
        });
    }
}

/// One back end's share of a step.
pub(crate) fn on_part(call: &Hooked) -> usize {
    let [backend, graph, ..] = call.arguments;
    pager::begin_part(backend, graph);
    let begun = with_running(|running| {
        // A part is a view of the step's array of nodes.
        let nodes = running.ggml.nodes(graph);
        let first = running.nodes.element_offset(nodes.first()?)?;
        let part = Part {
            backend: (running.ggml.call.backend_name)(backend).name(),
            first_node: first as u32,
            node_count: nodes.len() as u32,
            start_ns: running.elapsed_ns(),
            end_ns: 0,
        };
        Some((running.ggml, part))
    });
    let Some((ggml, part)) = begun.flatten() else {
        return call.pass_on();
    };
    // BLAS has no hook for nodes, but runs them one by one and can be handed them so.
    let Some(view) = ggml.graph_view.filter(|_| part.backend.bytes() == b"BLAS") else {
        let status = call.pass_on();
        end_part(part);
        return status;
    };
    for index in 0..part.node_count {
        let single = view(graph, index as c_int, index as c_int + 1);
        let start_ns = with_running(|running| running.elapsed_ns()).unwrap_or(0);
        let status = call.pass_on_with([backend, ptr::from_ref(&single) as Address, 0, 0, 0]);
        if status as c_int != 0 {
            return status;
        }
        end_part(Part {
            first_node: part.first_node + index,
            node_count: 1,
            start_ns,
            ..part
        });
    }
    0
}

fn end_part(part: Part) {
    with_running(|running| {
        let end_ns = running.elapsed_ns();
        running.step.parts.push(Part { end_ns, ..part });
    });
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
