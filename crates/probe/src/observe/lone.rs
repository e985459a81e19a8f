//! Graphs that come through no scheduler that the probe can see. Each is a step.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::sync::Once;

use super::running::{Runner, running, with_running};
use super::{guarded, loading, part, recorder, step};
use crate::host::ggml::{self, Ggml};
use crate::host::link::Hooked;
use crate::pager;
use crate::records::{Address, Record, Timer};
use crate::wire::Name;

const HIDDEN_GPU: &str = "this program keeps ggml's scheduler inside itself, so the work of its GPU cannot be seen. If it is Ollama, use release 0.30 or later";

/// As stable-diffusion.cpp computes.
pub(crate) fn on_backend_graph(call: &Hooked) -> usize {
    let [backend, graph, ..] = call.arguments;
    if running().is_some() {
        return call.pass_on();
    }
    step::begin(call, Runner::Backend(backend), graph);
    let status = part::run(call);
    step::end(status, None);
    status
}

/// Ollama before 0.30 has all of ggml inside itself, but for the back ends.
pub(crate) fn on_cpu_graph(call: &Hooked) -> usize {
    static FIRST: Once = Once::new();
    let graph = call.arguments[0];
    if running().is_some() {
        return call.pass_on();
    }
    FIRST.call_once(|| _ = guarded(|| meet(call)));
    step::begin(call, Runner::Cpu, graph);
    let part = with_running(|it| it.begin_part(Name::new(b"CPU"), Timer::Clock(()), graph));
    let status = call.pass_on();
    with_running(|running| part.flatten().map(|part| running.end_part(part)));
    step::end(status, None);
    status
}

fn meet(call: &Hooked) -> Option<()> {
    // A program whose steps have been seen hides nothing.
    let ggml =
        recorder::with(|recorder| recorder.ggml(call).filter(|_| !recorder.build_is_recorded))?;
    let nodes = ggml.nodes(call.arguments[0]).iter();
    let sources = nodes.flat_map(|&node| ggml::tensor(node).sources());
    let weights = sources.filter(|it| ggml.is_weight(it));
    let buffers = BTreeSet::from_iter(weights.map(|it| it.root().buffer));
    if ggml::libraries().iter().any(|path| is_for_a_device(path)) {
        recorder::with(|recorder| recorder.switch_off(HIDDEN_GPU));
    } else if !pager::has_budget() && recorder::with(|recorder| recorder.files.is_empty()) {
        adopt_model(ggml, buffers);
    }
    Some(())
}

fn is_for_a_device(library: &[u8]) -> bool {
    let name = library
        .rsplit(|&byte| byte == b'/')
        .next()
        .unwrap_or_default();
    let kind = name.strip_prefix(b"libggml-");
    kind.is_some_and(|kind| {
        ![&b"base"[..], b"cpu", b"blas", b"rpc"]
            .iter()
            .any(|it| kind.starts_with(it))
    })
}

/// The program read its model unseen. Its command line names the file, which is now read as ggml would.
fn adopt_model(ggml: &Ggml, buffers: BTreeSet<Address>) -> Option<()> {
    let line = fs::read("/proc/self/cmdline").ok()?;
    let words = line.split_inclusive(|&byte| byte == 0);
    let mut words = words.filter_map(|word| CStr::from_bytes_with_nul(word).ok());
    let path = words.find(|word| is_gguf(word).is_some())?;
    let (open, close) = (
        ggml.scope.find(c"gguf_init_from_file")?,
        ggml.scope.find(c"gguf_free")?,
    );
    let without_data = 1;
    let context = loading::on_open(&Hooked::to(
        open,
        [path.as_ptr() as Address, without_data, 0, 0, 0],
    ));
    (context != 0).then(|| loading::on_close(&Hooked::to(close, [context, 0, 0, 0, 0])))?;
    recorder::with(|recorder| {
        for buffer in buffers {
            let buffer = recorder.describe_buffer(ggml, buffer);
            recorder.hold(&Record::Weights(buffer));
        }
        recorder.end_loading();
        recorder.hold(&Record::Adopted(()));
    });
    Some(())
}

fn is_gguf(word: &CStr) -> Option<()> {
    let (path, mut magic) = (OsStr::from_bytes(word.to_bytes()), [0; 4]);
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    File::open(path).ok()?.read_exact(&mut magic).ok()?;
    (&magic == b"GGUF").then_some(())
}
