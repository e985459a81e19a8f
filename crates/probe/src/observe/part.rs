//! One back end's share of a step, and the way in which its nodes are timed.

use std::ffi::c_int;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use super::running::{Running, with_running};
use super::sampling::HAS_NODE_HOOK;
use super::segments::{self, Cuts};
use super::settings;
use crate::host::ggml::{self, Ggml};
use crate::host::link::Hooked;
use crate::host::{backend, view, vulkan};
use crate::pager;
use crate::records::{Address, Part, Span, Timer};
use crate::spool::SEGMENTS_TIMER;
use crate::wire::Name;

/// These run a graph node by node. Another may compile each graph that it has not seen, or as RPC
/// does, return before its device has finished.
const CUT_DEVICES: [&[u8]; 2] = [b"SYCL", b"Vulkan"];
/// So do these, but they capture graphs. An older ggml stops doing so for good if four in a row differ.
const CAPTURING_DEVICES: [&[u8]; 3] = [b"CUDA", b"ROCm", b"MUSA"];
const FIRST_FORGIVING_VERSION: [u32; 3] = [0, 9, 8];

pub(super) extern "C-unwind" fn on_part(backend: Address, graph: Address) -> usize {
    pager::begin_part(backend, graph);
    run(&Hooked::to(
        backend::original(backend),
        [backend, graph, 0, 0, 0],
    ))
}

/// The call takes a back end and a graph.
pub(super) fn run(call: &Hooked) -> usize {
    let [backend, graph, ..] = call.arguments;
    let begun = with_running(|running| {
        let name = (running.ggml.call.backend_name)(backend).name();
        let (timer, cuts) = method(running, name, graph);
        // The uploads before a part are none of its time.
        if running.is_sampled {
            (running.ggml.call.finish)(backend);
        }
        let part = running.begin_part(name, timer, graph)?;
        Some((running.ggml, part, cuts))
    });
    let Some((ggml, part, cuts)) = begun.flatten() else {
        return call.pass_on();
    };
    let status = match cuts {
        Some(cuts) => run_in_segments(call, ggml, &part, cuts),
        None => call.pass_on(),
    };
    with_running(|running| {
        running.stamps.part = None;
        if running.is_sampled {
            (ggml.call.finish)(backend);
        }
        running.end_part(part);
    });
    status
}

fn method(running: &Running, backend: Name, graph: Address) -> (Timer, Option<Cuts>) {
    let can_view = || pager::is_traced() && running.ggml.view(graph, running.nodes).is_some();
    match backend.bytes() {
        b"CPU" if HAS_NODE_HOOK.load(Ordering::Relaxed) || !can_view() => (Timer::Clock(()), None),
        b"CPU" if running.is_sampled => (Timer::Segments(()), Some(Cuts::EachNode)),
        b"CPU" => (Timer::Unsampled(()), Some(Cuts::Experts)),
        // It runs its nodes one by one anyway.
        b"BLAS" => (Timer::Clock(()), can_view().then_some(Cuts::EachNode)),
        _ if !running.is_sampled => (Timer::Unsampled(()), None),
        name if name.starts_with(b"Vulkan") && vulkan::has_timestamps() => {
            (Timer::Timestamps(()), None)
        }
        name if may_cut(running.ggml, name) && can_view() => {
            (Timer::Segments(()), Some(Cuts::LargeNodes))
        }
        _ => (Timer::Unsampled(()), None),
    }
}

fn may_cut(ggml: &Ggml, device: &[u8]) -> bool {
    // With this, CUDA forks and joins streams at nodes that a cut could part.
    static HAS_STREAMS: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("GGML_CUDA_GRAPH_OPT").is_some());
    let is_any = |kinds: &[&[u8]]| kinds.iter().any(|kind| device.starts_with(kind));
    let is_asked = settings().is_some_and(|it| it.timer == SEGMENTS_TIMER);
    is_any(&CUT_DEVICES)
        || is_any(&CAPTURING_DEVICES)
            && !*HAS_STREAMS
            && (is_asked || ggml.is_at_least(FIRST_FORGIVING_VERSION))
}

fn run_in_segments(call: &Hooked, ggml: &Ggml, part: &Part, cuts: Cuts) -> usize {
    let [backend, graph, ..] = call.arguments;
    let (nodes, is_cpu) = (ggml.nodes(graph), part.backend.bytes() == b"CPU");
    let (mut done, mut start_ns) = (0, part.start_ns);
    while done < nodes.len() {
        let rest = &nodes[done..];
        // The CPU is cut only until it turns out to announce its nodes.
        let begun = with_running(|running| {
            if is_cpu && !running.marks.is_empty() {
                return rest.len();
            } else if is_cpu {
                running.note_choice(ggml::tensor(rest[0]));
            }
            segments::first_len(ggml, rest, cuts)
        });
        let segment = &rest[..begun.unwrap_or(rest.len())];
        let in_front = (cuts == Cuts::LargeNodes).then(view::fresh_empty_node);
        // An exception leaks this, and meets nothing to drop.
        let array = Box::leak(Box::from_iter(in_front.iter().chain(segment).copied()));
        let status = match ggml.view(graph, array) {
            Some(view) => call.pass_on_with([backend, view.address(), 0, 0, 0]),
            None => usize::MAX,
        };
        (ggml.call.finish)(backend);
        // SAFETY: it was leaked just above, and its view is gone.
        drop(unsafe { Box::from_raw(array) });
        if status as c_int != 0 {
            return status;
        }
        let works = |&node: &Address| ggml.does_work(ggml::tensor(node));
        if let Some(first) = segment
            .iter()
            .position(works)
            .filter(|_| cuts != Cuts::Experts)
        {
            with_running(|running| {
                let (node, end_ns) = (
                    part.first_node + (done + first) as u32,
                    running.elapsed_ns(),
                );
                running.step.spans.push(Span {
                    node,
                    start_ns,
                    duration_ns: end_ns - start_ns,
                });
                start_ns = end_ns;
            });
        }
        done += segment.len();
    }
    0
}

impl Running {
    pub(super) fn begin_part(
        &mut self,
        backend: Name,
        timer: Timer,
        graph: Address,
    ) -> Option<Part> {
        // A part is a view of the step's array of nodes.
        let nodes = self.ggml.nodes(graph);
        let first = self.nodes.element_offset(nodes.first()?)?;
        if timer == Timer::Timestamps(()) {
            self.stamps
                .begin_part(self.step.parts.len(), first..first + nodes.len());
        }
        Some(Part {
            backend,
            timer,
            first_node: first as u32,
            node_count: nodes.len() as u32,
            start_ns: self.elapsed_ns(),
            end_ns: 0,
        })
    }

    pub(super) fn end_part(&mut self, mut part: Part) {
        part.end_ns = self.elapsed_ns();
        if part.timer != Timer::Clock(())
            && part.backend.bytes() == b"CPU"
            && !self.marks.is_empty()
        {
            HAS_NODE_HOOK.store(true, Ordering::Relaxed);
            self.step.spans.retain(|span| span.node < part.first_node);
            part.timer = Timer::Clock(());
        }
        self.step.parts.push(part);
    }
}
