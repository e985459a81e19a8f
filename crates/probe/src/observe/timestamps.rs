//! The hooks by which a sampled step gets timestamps into Vulkan's command buffers.

use super::running::{Running, running};
use super::{guarded, settings};
use crate::host::link::Hooked;
use crate::host::vulkan;
use crate::records::Address;

#[inline]
fn while_stamping(work: impl FnOnce(&mut Running)) {
    if vulkan::functions().is_some()
        && let Some(running) = running().filter(|it| it.stamps.part.is_some())
    {
        guarded(|| work(running));
    }
}

#[inline]
pub(crate) fn on_ask_if_empty(call: &Hooked) -> usize {
    while_stamping(|running| running.stamps.ask(running.ggml, call.arguments[0]));
    call.pass_on()
}

pub(crate) fn on_find_function(call: &Hooked) -> usize {
    match settings().is_some_and(|it| it.timer.is_empty()) {
        true => vulkan::stand_in(call, on_dispatch, on_end_commands),
        false => call.pass_on(),
    }
}

extern "C" fn on_dispatch(commands: Address, x: u32, y: u32, z: u32) {
    while_stamping(|running| _ = running.stamps.before_dispatch(commands, running.nodes));
    vulkan::functions().inspect(|vulkan| (vulkan.dispatch)(commands, x, y, z));
}

extern "C" fn on_end_commands(commands: Address) -> i32 {
    while_stamping(|running| running.stamps.before_end(commands));
    vulkan::functions().map_or(0, |vulkan| (vulkan.end_commands)(commands))
}
