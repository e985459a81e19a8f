//! Holds signals back for the moment in which a draft has a passing name.
#![allow(unsafe_code, reason = "foreign calls")]

/// Until it is dropped, signals to this thread wait.
pub(super) struct Held {
    #[cfg(unix)]
    former: libc::sigset_t,
}

#[cfg(unix)]
pub(super) fn hold() -> Held {
    // SAFETY: a set has only numbers, and the pointers are to live ones.
    unsafe {
        let [mut all, mut former]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, &raw mut former);
        Held { former }
    }
}

#[cfg(not(unix))]
pub(super) fn hold() -> Held {
    Held {}
}

#[cfg(unix)]
impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the set is the thread's own earlier one.
        unsafe {
            libc::pthread_sigmask(
                libc::SIG_SETMASK,
                &raw const self.former,
                std::ptr::null_mut(),
            )
        };
    }
}
