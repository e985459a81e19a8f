//! `tokenroof run`: keeps the model's resident pages within a budget, and asks for weights as soon
//! as it is known that a node needs them. It goes on if recording stops.

pub(crate) mod copies;
mod keeper;
mod layout;
pub mod loading;
mod pages;
mod schedule;

use std::cell::RefCell;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use self::keeper::Keeper;
use self::schedule::Schedule;
use crate::budget::{Budget, VARIABLE};
use crate::host::ggml::Ggml;
use crate::host::link::Hooked;
use crate::records::Address;

static BUDGET: LazyLock<Option<Budget>> =
    LazyLock::new(|| Budget::decode(&std::env::var(VARIABLE).ok()?));
/// Set once the mapped models outgrow the budget. Until then there is nothing to do.
static ACTIVE: AtomicBool = AtomicBool::new(false);
static KEEPER: Mutex<Option<Keeper>> = Mutex::new(None);

thread_local! {
    static SCHEDULE: RefCell<Option<Schedule>> = const { RefCell::new(None) };
}

#[inline]
pub(crate) fn is_active() -> bool {
    ACTIVE.load(Ordering::Relaxed)
}

pub(crate) fn records_pages() -> bool {
    BUDGET.is_none_or(|budget| budget.records_pages)
}

fn with_keeper(work: impl FnOnce(&mut Keeper)) {
    let Some(budget) = BUDGET.filter(|_| is_active()) else {
        return;
    };
    let mut keeper = KEEPER.lock().unwrap_or_else(PoisonError::into_inner);
    let work = || work(keeper.get_or_insert_with(|| Keeper::new(budget)));
    if panic::catch_unwind(AssertUnwindSafe(work)).is_err() {
        ACTIVE.store(false, Ordering::Relaxed);
        let _ = writeln!(
            io::stderr(),
            "warning: tokenroof met an error of its own, and keeps no budget from here on"
        );
    }
}

pub(crate) fn begin_step(call: &Hooked) {
    with_keeper(|keeper| {
        let ggml = Ggml::around(call.real).ok();
        SCHEDULE.set(ggml.map(|ggml| Schedule::begin(ggml, call.arguments[1], keeper)));
    });
}

/// Only the CPU's nodes are announced one by one, so another back end's weights are due together.
pub(crate) fn begin_part(backend: Address, graph: Address) {
    advance(|ggml| {
        let is_cpu = (ggml.call.backend_name)(backend).name().bytes() == b"CPU";
        ggml.nodes(graph).last().copied().filter(|_| !is_cpu)
    });
}

#[inline]
pub(crate) fn begin_node(node: Address) {
    advance(|_| Some(node));
}

#[inline]
fn advance(node: impl FnOnce(&Ggml) -> Option<Address>) {
    if is_active() {
        SCHEDULE.with_borrow_mut(|schedule| {
            if let Some(schedule) = schedule
                && node(schedule.ggml).is_some_and(|node| schedule.advance_to(node))
            {
                with_keeper(|keeper| schedule.request_due(keeper));
            }
        });
    }
}

pub(crate) fn end_step() {
    with_keeper(|keeper| {
        SCHEDULE.take();
        keeper.end_step();
    });
}

/// A model's buffers go before its mapping does, whose addresses must then not be touched.
pub(crate) fn forget_buffer(buffer: Address) {
    with_keeper(|keeper| keeper.forget_buffer(buffer));
}
