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
