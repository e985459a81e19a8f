//! Leaves it to the command to answer Ctrl-C and the like, so that the trace is finished after it.
//! The command gets each such signal once, and ignores what it would have ignored untraced.
#![allow(unsafe_code, reason = "foreign calls")]

use std::ffi::c_int;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;
use std::{fs, mem, ptr, thread};

use super::running::{Pid, Running};
use super::system;

const ENDING: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
/// Those that this process or Rust's runtime may have set otherwise than it found them.
const CHANGED: [c_int; 3] = [libc::SIGPIPE, libc::SIGCHLD, libc::SIGXFSZ];
/// `timeout` and systemd signal one process first, and the others a moment later.
const GROUP_DELAY: Duration = Duration::from_millis(50);
/// Marks a signal that the kernel sent, as for a terminal's keys.
const FROM_KERNEL: u8 = 0x80;

static IGNORED_AT_START: AtomicU32 = AtomicU32::new(0);
/// Where the handler writes each signal's number.
static QUEUE: AtomicI32 = AtomicI32::new(-1);
static SIGNALLED: AtomicBool = AtomicBool::new(false);
static CONTINUED_NS: AtomicU64 = AtomicU64::new(0);

/// Before `main`, since Rust's runtime overwrites the disposition of SIGPIPE.
#[unsafe(link_section = ".init_array")]
#[used]
static NOTE_IGNORED: extern "C" fn() = {
    extern "C" fn note() {
        for signal in ENDING.into_iter().chain(CHANGED) {
            let is_ignored = replace_action(signal, None).sa_sigaction == libc::SIG_IGN;
            IGNORED_AT_START.fetch_or(u32::from(is_ignored) << signal, Ordering::Relaxed);
        }
    }
    note
};

/// For a host that ignores these signals before it loads this code, as Python does.
pub fn forget_ignored_writes() {
    let signals = 1 << libc::SIGPIPE | 1 << libc::SIGXFSZ;
    IGNORED_AT_START.fetch_and(!signals, Ordering::Relaxed);
}

fn replace_action(signal: c_int, action: Option<&libc::sigaction>) -> libc::sigaction {
    let action = action.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: zeros are a valid action, and our one handler does only what a handler may.
    unsafe {
        let mut former = mem::zeroed();
        libc::sigaction(signal, action, &raw mut former);
        former
    }
}

fn action(handler: libc::sighandler_t) -> libc::sigaction {
    // SAFETY: zeros are a valid action.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_RESTART);
    action
}

extern "C" fn handle(signal: c_int, info: &libc::siginfo_t, _: *mut libc::c_void) {
    if signal == libc::SIGCONT {
        return CONTINUED_NS.store(system::now_ns(), Ordering::Relaxed);
    }
    SIGNALLED.store(true, Ordering::Relaxed);
    // A hang-up goes to the session's leader alone.
    let to_terminal = info.si_code > libc::SI_USER && signal != libc::SIGHUP;
    let byte = signal as u8 | if to_terminal { FROM_KERNEL } else { 0 };
    let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    let queue = QUEUE.load(Ordering::Relaxed);
    // SAFETY: the byte outlives the call, which a handler may make.
    unsafe { libc::send(queue, (&raw const byte).cast(), 1, flags) };
}

/// When this process was last continued after a stop, if it was since the last call.
pub(super) fn take_continued_ns() -> Option<u64> {
    Some(CONTINUED_NS.swap(0, Ordering::Relaxed)).filter(|&time_ns| time_ns > 0)
}

/// Until it is dropped, the ending signals do not end this process, but wait in a queue.
pub(super) struct Signals {
    former: Vec<(c_int, libc::sigaction)>,
    queue: UnixStream,
    sender: UnixStream,
    forwarder: Option<thread::JoinHandle<()>>,
}

impl Signals {
    pub(super) fn catch() -> io::Result<Self> {
        let (sender, queue) = UnixStream::pair()?;
        QUEUE.store(sender.as_raw_fd(), Ordering::Relaxed);
        let ours = action(handle as *const () as usize);
        let caught = ENDING.into_iter().chain([libc::SIGCONT]);
        let former = caught.map(|signal| (signal, replace_action(signal, Some(&ours))));
        Ok(Self {
            former: former.collect(),
            queue,
            sender,
            forwarder: None,
        })
    }

    pub(super) fn was_signalled(&self) -> bool {
        SIGNALLED.load(Ordering::Relaxed)
    }

    /// Starts `command`, and passes on each signal that does not reach it by itself.
    pub(super) fn spawn(&mut self, command: &mut Command) -> io::Result<Running> {
        let as_at_start = || {
            for signal in ENDING.into_iter().chain(CHANGED) {
                let was_ignored = IGNORED_AT_START.load(Ordering::Relaxed) >> signal & 1 == 1;
                let handler = match was_ignored {
                    true => libc::SIG_IGN,
                    false => libc::SIG_DFL,
                };
                replace_action(signal, Some(&action(handler)));
            }
            Ok(())
        };
        let queue = self.queue.try_clone()?;
        // SAFETY: `sigaction` may be called between a fork and an exec.
        let child = unsafe { command.pre_exec(as_at_start) }.spawn()?;
        let running = Running::watch(child);
        // What has come so far may have come before the command was there.
        for byte in take_queued(&queue) {
            running.pid.send((byte & !FROM_KERNEL).into());
        }
        let pid = running.pid.clone();
        self.forwarder = Some(thread::spawn(move || forward(queue, &pid)));
        Ok(running)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // Until its exec a witness holds our descriptors, the claim on the output among them, so
        // none may outlive this process.
        if let (Ok(()), Some(forwarder)) =
            (self.sender.shutdown(Shutdown::Write), self.forwarder.take())
        {
            let _ = forwarder.join();
        }
        for (signal, former) in &self.former {
            replace_action(*signal, Some(former));
        }
    }
}

fn take_queued(queue: &UnixStream) -> Vec<u8> {
    let mut bytes = [0; 64];
    let (queue, room) = (queue.as_raw_fd(), bytes.as_mut_ptr().cast());
    // SAFETY: the buffer has this length.
    let len = unsafe { libc::recv(queue, room, bytes.len(), libc::MSG_DONTWAIT) };
    bytes[..len.max(0) as usize].to_vec()
}

fn forward(mut queue: UnixStream, command: &Pid) {
    // A witness inherits this, so that it never runs our handler between its fork and its exec.
    block_ending();
    let (mut first, mut witness) = ([0], Witness::start());
    while queue.read_exact(&mut first).is_ok() {
        thread::sleep(GROUP_DELAY);
        let next_witness = Witness::start();
        let bytes = [first.to_vec(), take_queued(&queue)].concat();
        let to_group = mem::replace(&mut witness, next_witness).and_then(Witness::pending);
        for byte in bytes {
            let signal = byte & !FROM_KERNEL;
            let had_it = byte != signal || to_group.unwrap_or(0) >> (signal - 1) & 1 == 1;
            if !(had_it && command.is_in_our_group()) {
                command.send(signal.into());
            }
        }
    }
}

/// For this thread.
fn block_ending() {
    // SAFETY: a set has only numbers, and the pointer is to a live one.
    unsafe {
        let mut set = mem::zeroed();
        ENDING
            .iter()
            .for_each(|&signal| _ = libc::sigaddset(&raw mut set, signal));
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, ptr::null_mut());
    }
}

/// A signal does not say whether it went to the whole process group. An idle member of the group
/// that blocks it does, by having it pending. It ends when its input closes.
struct Witness(Child);

impl Witness {
    fn start() -> Option<Self> {
        let mut cat = Command::new("/bin/cat");
        cat.stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        cat.spawn().ok().map(Self)
    }

    /// A bit for each signal, from number 1.
    fn pending(self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        let mask = status
            .lines()
            .find_map(|line| line.strip_prefix("ShdPnd:"))?;
        u64::from_str_radix(mask.trim(), 16).ok()
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
