//! `tokenroof run`: keeps the model's weights within a budget, and reads each as soon as it is known
//! or likely that a node needs it. It goes on if recording stops.

pub(crate) mod callback;
mod catalogue;
pub(crate) mod copies;
mod crew;
mod forecast;
mod homes;
mod keeper;
pub mod loading;
mod lookahead;
mod mapped;
mod needs;
pub(crate) mod pressure;
mod schedule;
mod stream;
pub(crate) mod uploads;

use std::cell::RefCell;
use std::mem;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use self::crew::Crew;
pub(crate) use self::crew::Worker;
use self::keeper::Keeper;
use self::schedule::Schedule;
use crate::budget::{Budget, VARIABLE};
use crate::host::cpu::{self, OWN_NODE};
use crate::host::ggml::{self, Ggml};
use crate::host::link::Hooked;
use crate::host::system;
use crate::records::{Address, Paging, Trouble};

static BUDGET: LazyLock<Option<Budget>> =
    LazyLock::new(|| Budget::decode(&std::env::var(VARIABLE).ok()?));
/// Set once the mapped models outgrow the budget. Until then there is nothing to do.
static ACTIVE: AtomicBool = AtomicBool::new(false);
/// Set once a step has been scheduled. A fork's tensors have a part of their name where a mark would be.
static HAS_MARKS: AtomicBool = AtomicBool::new(false);
/// Set by a panic. The steps under way fail, and later ones are left to ggml.
static BROKEN: AtomicBool = AtomicBool::new(false);
/// With the process that it belongs to.
static KEEPER: Mutex<Option<(u32, Keeper)>> = Mutex::new(None);

thread_local! {
    static SCHEDULE: RefCell<Option<Schedule>> = const { RefCell::new(None) };
}

/// What the launcher should hear of a step.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) paging: Option<Paging>,
    pub(crate) troubles: Vec<Trouble>,
}

impl Report {
    /// Then the step's results must not be used.
    pub(crate) fn has_failed(&self) -> bool {
        self.troubles.iter().any(Trouble::is_fatal)
    }
}

#[inline]
pub(crate) fn is_active() -> bool {
    ACTIVE.load(Ordering::Relaxed)
}

#[inline]
fn has_marks() -> bool {
    HAS_MARKS.load(Ordering::Relaxed)
}

pub(crate) fn has_budget() -> bool {
    BUDGET.is_some()
}

pub(crate) fn is_traced() -> bool {
    BUDGET.is_none_or(|budget| budget.is_traced)
}

fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    outcome
        .map_err(|_| BROKEN.store(true, Ordering::Relaxed))
        .ok()
}

fn with_keeper<T>(work: impl FnOnce(&mut Keeper) -> T) -> Option<T> {
    let budget = BUDGET.filter(|_| is_active())?;
    let mut keeper = KEEPER.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked process has neither the arena nor the queue, nor the thread that watches memory.
    mem::forget(keeper.take_if(|(pid, _)| *pid != system::pid()));
    if BROKEN.load(Ordering::Relaxed) {
        *keeper = None;
        return None;
    }
    let (_, keeper) = keeper.get_or_insert_with(|| {
        pressure::watch();
        (system::pid(), Keeper::new(budget))
    });
    guarded(|| work(keeper))
}

/// The pager marks nodes and makes its own, which needs their whole layout.
fn usual_ggml(call: &Hooked) -> Option<&'static Ggml> {
    Ggml::around(call.real).ok().filter(|it| it.has_usual_names)
}

/// Before the scheduler splits a graph, its nodes still lead to their routers and to the weights
/// that a GPU will be sent.
pub(crate) fn survey(call: &Hooked) {
    with_keeper(|keeper| {
        let ggml = usual_ggml(call)?;
        keeper.begin_again_if_memory_has_come();
        let needs = needs::of(ggml, ggml.nodes(call.arguments[1]));
        keeper.catalogue.notice(ggml, &needs);
        Some(())
    });
}

/// Gives why the step must not run. The mapping of a file that was cut short cannot even be read.
pub(crate) fn begin_step(call: &Hooked) -> Option<Trouble> {
    let [scheduler, graph, ..] = call.arguments;
    if !is_active() {
        return None;
    }
    let mut failure = None;
    SCHEDULE.set(
        with_keeper(|keeper| {
            let ggml = usual_ggml(call)?;
            HAS_MARKS.store(true, Ordering::Relaxed);
            let schedule = Schedule::begin(ggml, [scheduler, graph], keeper)?;
            if keeper.lacks_node_hook {
                callback::switch(&schedule, true);
            }
            failure = keeper.failure();
            Some(schedule)
        })
        .flatten(),
    );
    failure
}

/// Only the CPU's nodes are announced one by one, so another back end's weights are due together.
pub(crate) fn begin_part(backend: Address, graph: Address) {
    advance(|schedule| {
        let is_cpu = (schedule.ggml.call.backend_name)(backend).name().bytes() == b"CPU";
        let last = schedule.ggml.nodes(graph).last();
        last.copied().filter(|_| !is_cpu)
    });
}

#[inline]
pub(crate) fn begin_node(node: Address) {
    advance(|schedule| {
        schedule.has_heard = true;
        Some(node)
    });
}

#[inline]
fn advance(node: impl FnOnce(&mut Schedule) -> Option<Address>) {
    if is_active() {
        SCHEDULE.with_borrow_mut(|schedule| {
            let Some(schedule) = schedule else { return };
            if node(schedule).is_some_and(|node| schedule.advance_to(node)) {
                with_keeper(|keeper| schedule.request_due(keeper));
            } else if let Some(crew) = &schedule.crew {
                guarded(|| crew.stream().keep_asking());
            }
        });
    }
}

/// Whether the node is a part of a product that the pager is computing, and not of the host's graph.
#[inline]
pub(crate) fn is_own(node: Address) -> bool {
    let is_own = has_marks() && ggml::mark(node) == OWN_NODE;
    is_own.then(cpu::note_own_node).is_some()
}

/// Gives whether the node has been computed.
#[inline]
pub(crate) fn compute(worker: &Worker, node: Address) -> bool {
    let crew = if has_marks() { ggml::mark(node) } else { 0 };
    // SAFETY: the step's schedule keeps its crew until it has taken the marks off.
    let crew = unsafe { (crew as *const Crew).as_ref() };
    crew.is_some_and(|crew| crew.compute(worker, ggml::tensor(node)))
}

pub(crate) fn end_step(has_run: bool) -> Report {
    let Some(schedule) = is_active().then(|| SCHEDULE.take()).flatten() else {
        static IS_SAID: AtomicBool = AtomicBool::new(false);
        let is_news = BROKEN.load(Ordering::Relaxed) && !IS_SAID.swap(true, Ordering::Relaxed);
        return Report {
            paging: None,
            troubles: Vec::from_iter(is_news.then_some(Trouble::OwnError(()))),
        };
    };
    callback::switch(&schedule, false);
    let gave_up = schedule.crew.as_deref().is_some_and(Crew::gave_up);
    let (has_heard, waited_ns) = (schedule.has_heard, schedule.end());
    let report = with_keeper(|keeper| {
        let mut troubles = mem::take(&mut keeper.troubles);
        let unexplained = || Trouble::ReadFailed(("the model".into(), "a read failed".into()));
        troubles.extend(keeper.failure().or(gave_up.then(unexplained)));
        if has_run && !has_heard && !mem::replace(&mut keeper.lacks_node_hook, true) {
            troubles.push(Trouble::NoNodeHook(()));
        }
        // If nothing was requested, a sweep would drop all that the step has read.
        let paging = has_heard.then(|| keeper.end_step(waited_ns)).flatten();
        Report { paging, troubles }
    });
    report.unwrap_or_else(|| Report {
        paging: None,
        troubles: vec![Trouble::OwnError(())],
    })
}

/// The bytes of a model's file that are in memory of ours.
pub(crate) fn held_of(path: &Path) -> Vec<Range<usize>> {
    let held = with_keeper(|keeper| keeper.held_of(path));
    held.flatten().unwrap_or_default()
}

/// A model's buffers go before its mapping does, whose addresses must then not be touched.
pub(crate) fn forget_buffer(buffer: Address) {
    with_keeper(|keeper| keeper.forget_buffer(buffer));
}
