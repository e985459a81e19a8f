//! A step while it runs: its nodes' start times and its routing.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;

use super::batches::{self, disguise};
use super::guarded;
use super::recorder::{self, Recorder};
use super::sampling;
use super::scheduler::Planned;
use super::stamps::Stamps;
use super::stopwatch::Stopwatch;
use super::thread_slot::ThreadSlot;
use crate::host::ggml::{self, Ggml, Op, Tensor};
use crate::host::system;
use crate::marks::Marks;
use crate::pager;
use crate::records::{Address, Record, Step, Trouble, Usage};

/// What the host gave a graph to.
#[derive(Clone, Copy)]
pub(super) enum Runner {
    Scheduler(Address),
    Backend(Address),
    /// The CPU's own function, called by a ggml that the probe cannot reach.
    Cpu,
}

impl Runner {
    fn backends(self, ggml: &Ggml) -> Vec<Address> {
        match self {
            Self::Scheduler(scheduler) => ggml.backends(scheduler).collect(),
            Self::Backend(backend) => vec![backend],
            Self::Cpu => Vec::new(),
        }
    }

    /// What its graphs are remembered under. Without a scheduler, each model's weights stand for one.
    fn owner(self, ggml: &Ggml, nodes: &[Address]) -> Address {
        let mut sources = nodes.iter().flat_map(|&node| ggml::tensor(node).sources());
        match self {
            Self::Scheduler(scheduler) => scheduler,
            _ => sources
                .find(|it| ggml.is_weight(it))
                .map_or(0, |it| it.root().buffer),
        }
    }

    /// Whether llama.cpp lets one GPU begin a step while another has yet to finish the last.
    fn is_pipelined(self, ggml: &Ggml) -> bool {
        matches!(self, Self::Scheduler(it) if ggml.copy_count.is_some_and(|count| count(it) > 1))
    }
}

pub(super) struct Running {
    pub(super) ggml: &'static Ggml,
    pub(super) nodes: &'static [Address],
    plan: Planned,
    stopwatch: Stopwatch,
    /// Nodes as they began, with the stopwatch's ticks.
    pub(super) marks: Vec<(Address, u64)>,
    workers: c_int,
    /// The ids that were last read. A layer's nodes take the same ones.
    last_ids: Address,
    /// Routers mostly run in order, which spares a search.
    next_router: usize,
    /// The devices to wait for at the end; `None` if the next step is to overlap this one.
    awaited: Option<Vec<Address>>,
    pub(super) is_sampled: bool,
    pub(super) stamps: Stamps,
    pub(super) step: Box<Step>,
}

thread_local!(static OWN_STEP: Cell<*mut Running> = const { Cell::new(ptr::null_mut()) });
/// The thread that asks for a step is also the CPU back end's first worker.
static RUNNING: ThreadSlot<Running> = ThreadSlot::new(&OWN_STEP);

#[inline]
pub(super) fn running<'a>() -> Option<&'a mut Running> {
    // SAFETY: only this thread has the pointer, and no caller keeps it across a hooked function.
    unsafe { RUNNING.get().as_mut() }
}

pub(super) fn with_running<T>(work: impl FnOnce(&mut Running) -> T) -> Option<T> {
    let running = running()?;
    guarded(|| work(running))
}

pub(super) fn replace_running(running: Option<Box<Running>>) -> Option<Box<Running>> {
    let former = RUNNING.replace(running.map_or(ptr::null_mut(), Box::into_raw));
    // SAFETY: the pointer came from a box, and is no longer stored.
    (!former.is_null()).then(|| unsafe { Box::from_raw(former) })
}

impl Running {
    pub(super) fn begin(
        recorder: &mut Recorder,
        ggml: &'static Ggml,
        runner: Runner,
        graph: Address,
    ) -> Option<Box<Self>> {
        let mut devices = runner.backends(ggml);
        let has_scheduler = matches!(runner, Runner::Scheduler(_));
        recorder.end_loading();
        if !std::mem::replace(&mut recorder.build_is_recorded, true) {
            recorder.hold(&Record::Build(ggml.build(&devices)));
            if pager::has_budget() && !(has_scheduler && ggml.has_usual_names) {
                recorder.hold(&Record::Trouble(Trouble::ForeignHost(())));
            }
        }
        devices.retain(|&backend| ggml.is_device(backend));
        let nodes = Some(ggml.nodes(graph)).filter(|nodes| !nodes.is_empty())?;
        let owner = runner.owner(ggml, nodes);
        let (plan, slot) = recorder.take_plan(ggml, owner, has_scheduler, graph);
        // Later nodes reuse the inputs' memory.
        let read = |input| ggml.integers(ggml::tensor(input));
        let lookups = plan.survey.lookups.iter().filter_map(|&(node, rows)| {
            let index = nodes.iter().position(|&other| other == node)?;
            let rows: Vec<_> = read(rows)?.into_iter().map(disguise).collect();
            Some((index as u32, rows))
        });
        let lookups = Vec::from_iter(lookups);
        let tokens = lookups.iter().map(|(_, rows)| rows.len()).min();
        let is_followed = tokens.is_some_and(batches::has_more_after) && runner.is_pipelined(ggml);
        let scheduler = recorder.schedulers.entry(owner).or_default();
        let kind = scheduler.kind_of(slot);
        let overlaps = std::mem::replace(&mut scheduler.is_unfinished, is_followed) || is_followed;
        let is_sampled = !overlaps
            && sampling::is_needed(!devices.is_empty())
            && scheduler.sampler.is_due(kind, system::now_ns());
        let mut step = Box::new(Step {
            thread: system::thread(),
            scheduler: owner,
            slot,
            threads: None,
            parts: Vec::new(),
            marks: Marks::default(),
            spans: Vec::new(),
            kind,
            overlaps,
            lookups,
            positions: plan.survey.positions.and_then(read).unwrap_or_default(),
            choices: vec![None; plan.survey.routers.len()],
            weights: Vec::new(),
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
            awaited: (!is_followed).then_some(devices),
            is_sampled,
            stamps: Stamps::default(),
            step,
        }))
    }

    pub(super) fn elapsed_ns(&self) -> u64 {
        system::now_ns() - self.step.start.time_ns
    }

    /// The last node has emptied the caches, so this touches as little memory as it can.
    #[inline]
    pub(super) fn begin_node(&mut self, node: &Tensor, workers: c_int) {
        self.marks.push((node.address(), self.stopwatch.ticks()));
        self.workers = workers;
        self.note_choice(node);
    }

    /// The CPU is about to run `node`.
    #[inline]
    pub(super) fn note_choice(&mut self, node: &Tensor) {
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

    pub(super) fn finish(self: Box<Self>) {
        let Self {
            ggml,
            nodes,
            plan,
            stopwatch,
            marks,
            workers,
            awaited,
            is_sampled,
            stamps,
            mut step,
            ..
        } = *self;
        (awaited.iter().flatten()).for_each(|&device| (ggml.call.finish)(device));
        let time_of = stopwatch.stop();
        step.end = system::usage();
        for (choice, &ids) in step.choices.iter_mut().zip(&plan.survey.routers) {
            if choice.is_none() && plan.keeps_routers && awaited.is_some() {
                *choice = ggml.integers(ggml::tensor(ids));
            }
        }
        if plan.keeps_weights && awaited.is_some() && !plan.survey.weights_of.is_empty() {
            let read = |ids| ggml.float_bits(ggml::tensor(*plan.survey.weights_of.get(ids)?));
            step.weights = plan.survey.routers.iter().map(read).collect();
        }
        let mut rest = (0..).zip(nodes);
        let start_ns = step.start.time_ns;
        let number = |(node, ticks): (Address, u64)| {
            let (index, _) = rest.find(|(_, other)| **other == node)?;
            Some((index, time_of(ticks) - start_ns))
        };
        step.threads = (workers > 0).then_some(workers as u32);
        step.marks = marks.into_iter().filter_map(number).collect();
        step.spans.extend(stamps.into_spans(&step.parts));
        step.spans.sort_by_key(|span| span.node);
        recorder::with(|recorder| {
            if step.end.disk_bytes > step.start.disk_bytes {
                step.pages_after = recorder.files.look(true);
            }
            if let Some(scheduler) = recorder.schedulers.get_mut(&step.scheduler) {
                scheduler.plan = Some(plan);
                if is_sampled {
                    scheduler.sampler.note(&step);
                }
            }
            recorder.write(&Record::Step(step));
        });
    }
}
