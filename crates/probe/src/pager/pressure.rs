//! The budget follows the memory that is left, since the kernel cannot take the arena back.

use std::thread;
use std::time::{Duration, Instant};

use super::{guarded, is_active, with_keeper};
use crate::host::ggml::{self, Ggml};
use crate::host::link::Hooked;
use crate::host::system::Scope;
use crate::memory;
use crate::records::Address;

/// Another program can fill a few hundred megabytes in this time, which the reserve covers.
const POLL: Duration = Duration::from_millis(50);
/// Memory that was made free for someone is left to them for this long.
const PAUSE: Duration = Duration::from_secs(3);
/// The budget moves by at least this much, or by a hundredth of it.
const LEAST_CHANGE: u64 = 64 << 20;
/// llama.cpp's smaller allocations come out of the reserve.
const LARGE_ALLOCATION: usize = 1 << 20;

pub(super) struct Allowance {
    asked: u64,
    bytes: u64,
    lowered: Option<Instant>,
}

impl Allowance {
    pub(super) fn new(asked: u64) -> Self {
        Self {
            asked,
            bytes: asked,
            lowered: None,
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn begin(&mut self) -> u64 {
        self.bytes = self.asked.min(memory::spare().max(0) as u64);
        self.bytes
    }

    /// `held` is in the arena. Gives whether the budget has changed.
    pub(super) fn follow(&mut self, spare: i64, held: u64) -> bool {
        let wanted = self.asked.min(held.saturating_add_signed(spare));
        let step = LEAST_CHANGE.min(self.bytes / 100);
        let lowers = wanted + step < self.bytes;
        let may_rise = self.lowered.is_none_or(|then| then.elapsed() > PAUSE);
        let rises =
            may_rise && wanted > self.bytes && wanted >= self.asked.min(self.bytes + 2 * step);
        if lowers {
            self.lowered = Some(Instant::now());
        }
        if lowers || rises {
            self.bytes = wanted;
        }
        lowers || rises
    }
}

/// A server must give way while it is idle too.
pub(super) fn watch() {
    let watch = || {
        loop {
            match with_keeper(|keeper| keeper.homes.streaming.clone()).flatten() {
                Some(streaming) => drop(guarded(|| streaming.stream.tend(POLL))),
                None => thread::sleep(POLL),
            }
            follow_memory(0);
        }
    };
    let thread = thread::Builder::new().name("tokenroof".to_owned());
    drop(thread.stack_size(256 << 10).spawn(watch));
}

pub(super) fn make_way_for(bytes: usize) {
    if is_active() && bytes >= LARGE_ALLOCATION {
        follow_memory(bytes);
    }
}

fn follow_memory(bytes: usize) {
    let spare = memory::spare().saturating_sub_unsigned(bytes as u64);
    with_keeper(|keeper| keeper.follow_memory(spare));
}

/// Under `ulimit`, an allocation that passes the limit fails at once.
pub(crate) fn on_allocate_buffer(call: &Hooked) -> usize {
    let [buffer_type, bytes, ..] = call.arguments;
    let is_on_host = || {
        // SAFETY: the type is that of ggml-backend.h.
        let is_host: extern "C" fn(Address) -> bool =
            unsafe { ggml::function(Scope::around(call.real)?, c"ggml_backend_buft_is_host")? };
        Some(is_host(buffer_type) || Ggml::around(call.real).ok()?.is_of_cpu(buffer_type))
    };
    if is_active() && is_on_host() == Some(true) {
        make_way_for(bytes);
    }
    call.pass_on()
}

/// A server asks this just before it saves a prompt or a checkpoint.
pub(crate) fn on_ask_state_size(call: &Hooked) -> usize {
    let bytes = call.pass_on();
    make_way_for(bytes);
    bytes
}
