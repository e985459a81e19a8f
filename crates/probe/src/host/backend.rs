//! Stands in for a back end's function that computes a graph.
//!
//! The scheduler reaches it through a table in the back end. Its own call on the way there is no
//! place to wait, since Clang inlines it and `-Bsymbolic-functions` binds it inside the library.

use std::collections::BTreeMap;
use std::mem::transmute;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::records::Address;

pub(crate) type Compute = extern "C-unwind" fn(Address, Address) -> usize;

/// By back end. A new one at the same address replaces the entry.
fn originals() -> MutexGuard<'static, BTreeMap<Address, Address>> {
    static ORIGINALS: Mutex<BTreeMap<Address, Address>> = Mutex::new(BTreeMap::new());
    ORIGINALS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Where a back end keeps the function, in words. Builds differ, so `compute_async` is given a
/// back end whose every function answers with its own place.
pub(super) fn compute_slot(compute_async: Address) -> Option<usize> {
    extern "C-unwind" fn answer<const SLOT: usize>(_: Address, _: Address) -> usize {
        SLOT
    }
    macro_rules! answers {
        ($($slot:literal)*) => { [$(answer::<$slot> as Compute),*] };
    }
    let backend = answers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
    // SAFETY: it has this type, and only calls one function of the back end with its arguments.
    let call = unsafe { transmute::<Address, Compute>(compute_async) };
    Some(call(backend.as_ptr() as Address, 0) as u32 as usize)
        .filter(|slot| (1..backend.len()).contains(slot))
}

/// From now on the back end calls `stand_in`, which finds the function that it had by [`original`].
pub(crate) fn intercept(backend: Address, slot: usize, stand_in: Compute) {
    // SAFETY: a live back end has its own copy of the table, and no other thread is using it.
    let function = unsafe { &mut *(backend as *mut Address).add(slot) };
    if *function != stand_in as Address {
        originals().insert(backend, std::mem::replace(function, stand_in as Address));
    }
}

pub(crate) fn original(backend: Address) -> Address {
    originals()[&backend]
}
