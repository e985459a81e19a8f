//! The process that holds one build's ggml. Builds cannot share a process, and ggml aborts on errors.
#![allow(unsafe_code, reason = "ggml is a C library")]

pub(super) mod api;
mod graphs;

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::io::{self, BufRead, Write};
use std::path::Path;

use serde::Serialize;

use self::api::{Api, Handle, PoolSettings};
use self::graphs::Graphs;
use super::protocol::{Opened, Request, Value, receive, send};

struct Device {
    api: Api,
    handle: Handle,
    backend: Handle,
    buffer_type: Handle,
    extra_buffer_types: Vec<Handle>,
}

impl Device {
    fn open(libraries: &Path, name: &str, threads: c_int) -> Result<Self, String> {
        let api = Api::open(libraries)?;
        let handle = api.device(name).ok_or_else(|| {
            let names = Vec::from_iter(api.devices().map(|(_, name)| format!("ggml:{name}")));
            format!(
                "this build has no device `{name}`; choose from {}",
                names.join(", ")
            )
        })?;
        let backend = (api.backend_dev_init)(handle, 0);
        if backend == 0 {
            return Err(format!("ggml cannot start {name}; check its driver"));
        }
        let mut extra_buffer_types = Vec::new();
        // SAFETY: the types are those of ggml-backend.h and ggml-cpu.h, and the list ends in null.
        unsafe {
            type Set<T> = extern "C" fn(Handle, T);
            if let Some(set) = api.of_device::<Set<c_int>>(handle, c"ggml_backend_set_n_threads") {
                set(backend, threads);
            }
            // As in llama.cpp, the threads outlive a graph.
            type New = extern "C" fn(&PoolSettings) -> Handle;
            let new = api.of_device::<New>(handle, c"ggml_threadpool_new");
            let set = api.of_device::<Set<Handle>>(handle, c"ggml_backend_cpu_set_threadpool");
            if let Some((new, set)) = new.zip(set) {
                set(backend, new(&(api.threadpool_params_default)(threads)));
            }
            type List = extern "C" fn(Handle) -> *const Handle;
            let list = api.of_device::<List>(handle, c"ggml_backend_dev_get_extra_bufts");
            if let Some(list) = list.map(|list| list(handle)).filter(|it| !it.is_null()) {
                extra_buffer_types.extend((0..).map(|at| *list.add(at)).take_while(|&it| it != 0));
            }
        }
        Ok(Self {
            buffer_type: (api.backend_dev_buffer_type)(handle),
            api,
            handle,
            backend,
            extra_buffer_types,
        })
    }

    fn describe(&self) -> Opened {
        let stated = [("ggml", "ggml_version"), ("ggml commit", "ggml_commit")].into_iter();
        let stated =
            stated.filter_map(|(what, function)| Some((what.to_owned(), self.api.text(function)?)));
        Opened {
            description: (self.api.backend_dev_description)(self.handle).read(),
            is_host: (self.api.backend_buft_is_host)(self.buffer_type),
            versions: stated.filter(|(_, text)| text != "unknown").collect(),
        }
    }
}

/// Answers requests on stdin until that is closed.
pub fn serve(stdout: io::Stdout) -> io::Result<()> {
    let (mut input, mut out) = (io::stdin().lock(), answers(stdout)?);
    let Request::Open {
        libraries,
        device,
        threads,
    } = receive(&mut input)?
    else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let device = Device::open(
        &libraries,
        device.as_deref().unwrap_or("CPU"),
        threads as c_int,
    );
    send(&mut out, &device.as_ref().map(Device::describe), &[])?;
    let Ok(device) = device else { return Ok(()) };
    let mut loaded = BTreeMap::<usize, Graphs>::new();
    let absent = || "the program is not loaded".to_owned();
    while !input.fill_buf()?.is_empty() {
        match receive(&mut input)? {
            Request::Open { .. } => return Err(io::ErrorKind::InvalidInput.into()),
            Request::Offers(program) => send(
                &mut out,
                &Ok::<_, String>(Graphs::weights_type(&device, &program).is_ok()),
                &[],
            ),
            Request::Load(slot, program, lap) => {
                let leaves = program
                    .values
                    .iter()
                    .filter(|it| matches!(it, Value::Leaf { .. }));
                let leaves = leaves
                    .map(|_| read_sized(&mut input))
                    .collect::<Result<_, _>>()?;
                let outcome = Graphs::weights_type(&device, &program).and_then(|weights_type| {
                    let mut graphs = Graphs::new(&device, program, lap)?;
                    graphs.fill(weights_type, leaves)?;
                    loaded.insert(slot, graphs);
                    Ok(())
                });
                answer(&mut out, outcome, &[])
            }
            Request::Outputs(slot) => {
                let results = loaded
                    .get(&slot)
                    .ok_or_else(absent)
                    .and_then(Graphs::outputs);
                let bytes = Vec::from_iter(results.iter().flatten().map(Vec::as_slice));
                let lengths = Vec::from_iter(bytes.iter().map(|it| it.len()));
                answer(
                    &mut out,
                    results.as_ref().map(|_| lengths).map_err(String::clone),
                    &bytes,
                )
            }
            Request::Sample(slot) => {
                let graphs = loaded.get_mut(&slot).ok_or_else(absent);
                answer(&mut out, graphs.and_then(Graphs::sample), &[])
            }
            Request::Unload(slot) => {
                loaded.split_off(&slot);
                answer(&mut out, Ok(()), &[])
            }
        }?;
    }
    Ok(())
}

fn read_sized(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut len = [0; size_of::<usize>()];
    input.read_exact(&mut len)?;
    let mut bytes = vec![0; usize::from_ne_bytes(len)];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn answer<T: Serialize>(
    out: &mut impl Write,
    outcome: Result<T, String>,
    tensors: &[&[u8]],
) -> io::Result<()> {
    wait_until_idle();
    send(out, &outcome, tensors)
}

/// The pipe of our answers. What a back end prints goes to stderr instead.
#[cfg(unix)]
fn answers(stdout: io::Stdout) -> io::Result<impl Write> {
    use std::os::fd::AsFd;
    let own = stdout.as_fd().try_clone_to_owned()?;
    // SAFETY: both are open, and nothing has been written to the first.
    unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) };
    Ok(std::fs::File::from(own))
}

#[cfg(not(unix))]
fn answers(stdout: io::Stdout) -> io::Result<impl Write> {
    Ok(stdout)
}

/// ggml's threads spin for a while after a graph, and would slow whoever is timed next.
#[cfg(unix)]
fn wait_until_idle() {
    const PAUSE_NS: i64 = 1_000_000;
    const MOST_PAUSES: usize = 100;
    let used_ns = || {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: the call fills `time` in.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    };
    // A running thread's time is brought up to date only at a tick of the kernel's.
    for _ in 0..MOST_PAUSES {
        let before = used_ns();
        std::thread::sleep(std::time::Duration::from_nanos(5 * PAUSE_NS as u64));
        if used_ns() - before < PAUSE_NS {
            break;
        }
    }
}

#[cfg(not(unix))]
fn wait_until_idle() {
    std::thread::sleep(std::time::Duration::from_millis(50));
}
