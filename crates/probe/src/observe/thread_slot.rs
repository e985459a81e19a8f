//! A pointer for each thread, which one thread at a time finds without a call into the loader.
//!
//! A shared library's thread-locals cost such a call, through pages that the last node has pushed
//! out of the caches. Most hosts run one step at a time, so one quick place serves them.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::thread::LocalKey;

use crate::host::system;

pub(super) struct ThreadSlot<T: 'static> {
    /// The thread whose pointer is in `quick`, or 0.
    owner: AtomicUsize,
    quick: AtomicPtr<T>,
    every_thread: &'static LocalKey<Cell<*mut T>>,
}

impl<T> ThreadSlot<T> {
    pub(super) const fn new(every_thread: &'static LocalKey<Cell<*mut T>>) -> Self {
        Self {
            owner: AtomicUsize::new(0),
            quick: AtomicPtr::new(ptr::null_mut()),
            every_thread,
        }
    }

    #[inline]
    pub(super) fn get(&self) -> *mut T {
        match self.owner.load(Ordering::Relaxed) == system::thread() {
            true => self.quick.load(Ordering::Relaxed),
            false => self.look_up(),
        }
    }

    /// Inlined, its call into the loader would be made ahead of the branch.
    #[inline(never)]
    fn look_up(&self) -> *mut T {
        self.every_thread.get()
    }

    pub(super) fn replace(&self, value: *mut T) -> *mut T {
        let thread = system::thread();
        let claim = (self.owner).compare_exchange(0, thread, Ordering::Acquire, Ordering::Relaxed);
        if claim.is_ok() || claim == Err(thread) {
            self.quick.store(value, Ordering::Relaxed);
            if value.is_null() {
                self.owner.store(0, Ordering::Release);
            }
        }
        self.every_thread.replace(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    thread_local!(static POINTER: Cell<*mut u8> = const { Cell::new(ptr::null_mut()) });
    static SLOT: ThreadSlot<u8> = ThreadSlot::new(&POINTER);

    #[test]
    fn each_thread_gets_its_own_pointer() {
        std::thread::scope(|scope| {
            for number in 1..=4 {
                scope.spawn(move || {
                    let own = ptr::without_provenance_mut(number);
                    for _ in 0..2000 {
                        assert!(SLOT.get().is_null() && SLOT.replace(own).is_null());
                        std::thread::yield_now();
                        assert_eq!([SLOT.get(), SLOT.replace(ptr::null_mut())], [own; 2]);
                    }
                });
            }
        });
    }
}
