//! Keeps llama.cpp from copying weights out of a model that outgrows the budget. Only the mapped
//! file's pages can be released.

use std::ffi::{CStr, c_char};
use std::iter::successors;

use super::{BUDGET, loading};
use crate::host::ggml::{self, Ggml, Text};
use crate::host::link::Hooked;
use crate::host::system::Scope;
use crate::records::Address;

/// llama.cpp repacks weights into the buffer types that this function of the CPU's lists.
const EXTRA_BUFFER_TYPES: &CStr = c"ggml_backend_dev_get_extra_bufts";

/// Without that function it loads as `--no-repack` would, in builds that lack the flag too.
pub(crate) fn on_find_function(call: &Hooked) -> usize {
    let [registry, name, ..] = call.arguments;
    let is_cpu = || {
        // SAFETY: the type is that of ggml-backend.h.
        let name_of: extern "C" fn(Address) -> Text =
            unsafe { ggml::function(Scope::around(call.real)?, c"ggml_backend_reg_name")? };
        Some(name_of(registry).name().bytes() == b"CPU")
    };
    let is_hidden = BUDGET.is_some()
        // SAFETY: the argument is a C string.
        && unsafe { CStr::from_ptr(name as *const c_char) } == EXTRA_BUFFER_TYPES
        && loading::outgrows_budget()
        && is_cpu() == Some(true);
    if is_hidden { 0 } else { call.pass_on() }
}

/// The bytes of weights that this call would allocate in host memory, if they pass the budget.
pub(crate) fn past_budget(call: &Hooked) -> Option<u64> {
    BUDGET.and_then(|_| host_weight_bytes(call).filter(|&bytes| bytes > loading::room()))
}

fn host_weight_bytes(call: &Hooked) -> Option<u64> {
    let [context, buffer_type, ..] = call.arguments;
    let (ggml, scope) = (Ggml::around(call.real).ok()?, Scope::around(call.real)?);
    // SAFETY: the types are those of ggml's headers.
    let (is_host, first, next, bytes) = unsafe {
        (
            ggml::function::<extern "C" fn(Address) -> bool>(scope, c"ggml_backend_buft_is_host")?,
            ggml::function::<extern "C" fn(Address) -> Address>(scope, c"ggml_get_first_tensor")?,
            ggml::function::<extern "C" fn(Address, Address) -> Address>(
                scope,
                c"ggml_get_next_tensor",
            )?,
            ggml::function::<extern "C" fn(Address) -> u64>(scope, c"ggml_nbytes")?,
        )
    };
    let present = |tensor| Some(tensor).filter(|&tensor| tensor != 0);
    let tensors = successors(present(first(context)), |&tensor| {
        present(next(context, tensor))
    });
    // Not the KV cache, and not a projector, which is never mapped.
    let weights = tensors.filter(|&tensor| ggml::tensor(tensor).name().starts_with(b"blk."));
    (is_host(buffer_type) || ggml.is_of_cpu(buffer_type)).then(|| weights.map(|it| bytes(it)).sum())
}
