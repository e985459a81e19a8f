//! The command while it runs.

use std::ffi::c_int;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{io, thread};

use rustix::process::{self, Signal};

use super::system;
use crate::Urgency;

/// For a traced process to end before the script that started it.
const HEAD_START: Duration = Duration::from_millis(300);

pub(super) struct Running {
    pub(super) pid: Pid,
    end: Receiver<io::Result<(ExitStatus, u64)>>,
}

/// 0 once the command has ended, since another process may then get its number.
#[derive(Clone)]
pub(super) struct Pid(Arc<AtomicI32>);

impl Running {
    pub(super) fn watch(mut child: Child) -> Self {
        let pid = Pid(Arc::new(AtomicI32::new(child.id() as i32)));
        let ((sender, end), shared) = (mpsc::channel(), pid.clone());
        thread::spawn(move || {
            let status = child.wait();
            shared.0.store(0, Ordering::Relaxed);
            sender.send(status.map(|status| (status, system::now_ns())))
        });
        Self { pid, end }
    }

    /// How and when the command ended, if it does so in time.
    pub(super) fn wait(&self, time: Duration) -> io::Result<Option<(ExitStatus, u64)>> {
        self.end.recv_timeout(time).ok().transpose()
    }

    /// `traced` are the processes under the probe, which a script would leave running.
    pub(super) fn end(&self, urgency: Urgency, traced: impl Iterator<Item = u32>) {
        let signal = match urgency {
            Urgency::Ask => Signal::TERM,
            Urgency::Force => Signal::KILL,
        };
        let own = [self.pid.get(), Some(process::getpid())];
        // An id from another namespace names some other process here.
        let is_ours = |pid: &process::Pid| {
            !own.contains(&Some(*pid)) && process::getpgid(Some(*pid)) == Ok(process::getpgrp())
        };
        for pid in traced
            .filter_map(|pid| process::Pid::from_raw(pid as i32))
            .filter(is_ours)
        {
            let _ = process::kill_process(pid, signal);
            thread::sleep(HEAD_START);
        }
        self.pid.send(signal.as_raw());
    }
}

impl Pid {
    fn get(&self) -> Option<process::Pid> {
        process::Pid::from_raw(self.0.load(Ordering::Relaxed))
    }

    pub(super) fn number(&self) -> u32 {
        self.0.load(Ordering::Relaxed) as u32
    }

    pub(super) fn send(&self, signal: c_int) {
        if let Some((pid, signal)) = self.get().zip(Signal::from_named_raw(signal)) {
            let _ = process::kill_process(pid, signal);
        }
    }

    pub(super) fn is_in_our_group(&self) -> bool {
        process::getpgid(self.get()) == Ok(process::getpgrp())
    }
}
