//! Leaves it to the command to answer Ctrl-C and the like, so that the trace is finished after it.
#![allow(unsafe_code, reason = "foreign calls")]

use std::ffi::{c_int, c_void};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, mem, ptr, thread};

use super::system;

const ENDING: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

static CHILD: AtomicI32 = AtomicI32::new(0);
static SIGNALLED: AtomicBool = AtomicBool::new(false);

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    SIGNALLED.store(true, Ordering::Relaxed);
    let child = CHILD.load(Ordering::Relaxed);
    // SAFETY: the kernel passes a valid description, and `kill` may be called in a handler.
    unsafe {
        // The terminal's signals reach the command by themselves.
        if child != 0 && (*info).si_code <= libc::SI_USER {
            libc::kill(child, signal);
        }
    }
}

extern "C" fn do_nothing(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {}

/// Gives the former action.
fn handle(
    signal: c_int,
    handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void),
) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and the handlers do only what a handler may.
    unsafe {
        let (mut action, mut former): (libc::sigaction, libc::sigaction) = mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(signal, &raw const action, &raw mut former);
        former
    }
}

fn restore(signal: c_int, former: &libc::sigaction) {
    // SAFETY: the action was the process's own.
    unsafe { libc::sigaction(signal, former, ptr::null_mut()) };
}

/// Makes a write past `ulimit -f` an error like a full disk's.
pub(super) fn survive_size_limit() {
    let former = handle(libc::SIGXFSZ, do_nothing);
    if former.sa_sigaction == libc::SIG_IGN {
        restore(libc::SIGXFSZ, &former);
    }
}

pub(super) struct Forwarding([libc::sigaction; ENDING.len()]);

impl Forwarding {
    pub(super) fn was_signalled(&self) -> bool {
        SIGNALLED.load(Ordering::Relaxed)
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        for (signal, former) in ENDING.into_iter().zip(&self.0) {
            restore(signal, former);
        }
    }
}

pub(super) struct Child(Receiver<(ExitStatus, u64)>);

impl Child {
    pub(super) fn kill(&self) {
        let child = CHILD.load(Ordering::Relaxed);
        if child != 0 {
            // SAFETY: `kill` takes no pointer.
            unsafe { libc::kill(child, libc::SIGKILL) };
        }
    }

    /// How and when the command ended, if it does so in time.
    pub(super) fn wait(&self, time: Duration) -> Option<(ExitStatus, u64)> {
        match self.0.recv_timeout(time) {
            Err(RecvTimeoutError::Timeout) => None,
            // With SIGCHLD ignored, the kernel keeps no status.
            ended => Some(ended.unwrap_or_else(|_| (ExitStatus::default(), system::now_ns()))),
        }
    }
}

pub(super) fn spawn(command: &mut Command) -> io::Result<(Child, Forwarding)> {
    let forwarding = Forwarding(ENDING.map(|signal| handle(signal, forward)));
    // The command inherits what was ignored, as under `nohup`, and may still choose to answer it.
    let former = forwarding.0;
    let inherit = move || {
        let ignored = ENDING
            .into_iter()
            .zip(&former)
            .filter(|(_, former)| former.sa_sigaction == libc::SIG_IGN);
        ignored.for_each(|(signal, former)| restore(signal, former));
        Ok(())
    };
    // SAFETY: `sigaction` may be called between a fork and an exec.
    let mut child = unsafe { command.pre_exec(inherit) }.spawn()?;
    CHILD.store(child.id() as i32, Ordering::Relaxed);
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let status = child.wait();
        CHILD.store(0, Ordering::Relaxed);
        status.map(|status| sender.send((status, system::now_ns())))
    });
    Ok((Child(receiver), forwarding))
}
