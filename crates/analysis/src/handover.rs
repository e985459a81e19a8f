//! The time in which a step passes between the CPU and a GPU, and neither runs an operator.

use tokenroof_trace::{Node, Step, Timing};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handover {
    /// Sending weights that the host holds.
    pub upload_ns: u64,
    /// Copying activations, and one side waiting for the other.
    pub waiting_ns: u64,
}

impl Handover {
    /// `None` unless a GPU's operators were timed.
    pub fn of(step: &Step) -> Option<Self> {
        if step.timers.is_empty() {
            return None;
        }
        let nodes = || step.graph.nodes.iter().zip(&step.timings);
        let is_timed_on_device =
            |(node, timing): (&Node, &Timing)| node.is_on_device() && timing.span().is_some();
        nodes().any(is_timed_on_device).then_some(())?;
        // The end of the last node, and whether a device ran it. Unknown after one without a time.
        let (mut last, mut idle_ns) = (Some((0, false)), 0);
        let mut add_gap = |last: Option<(u64, bool)>, start_ns: u64, is_on_device: bool| {
            let beside_device = last.filter(|&(_, was_on_device)| was_on_device || is_on_device);
            idle_ns += beside_device.map_or(0, |(end_ns, _)| start_ns.saturating_sub(end_ns));
        };
        for (node, &timing) in nodes() {
            if let Some(span) = timing.span() {
                add_gap(last, span.start, node.is_on_device());
                last = Some((span.end, node.is_on_device()));
            } else if timing == Timing::NotMeasured {
                last = None;
            }
        }
        add_gap(last, step.duration_ns, false);
        let idle_ns = idle_ns.min(step.duration_ns);
        let upload_ns = step.upload_ns.min(idle_ns);
        Some(Self {
            upload_ns,
            waiting_ns: idle_ns - upload_ns,
        })
    }
}
