//! How the process stands to signals, whatever it inherited.
#![allow(unsafe_code, reason = "foreign calls")]

/// Makes a write past `ulimit -f` an error like a full disk's, and has the kernel keep the exit
/// status of children.
pub fn settle() {
    #[cfg(unix)]
    // SAFETY: neither disposition runs any code.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

/// Until it is dropped, signals to this thread wait.
pub(crate) struct Held {
    #[cfg(unix)]
    former: libc::sigset_t,
}

#[cfg(unix)]
pub(crate) fn hold() -> Held {
    // SAFETY: a set has only numbers, and the pointers are to live ones.
    unsafe {
        let [mut all, mut former]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, &raw mut former);
        Held { former }
    }
}

#[cfg(not(unix))]
pub(crate) fn hold() -> Held {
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
