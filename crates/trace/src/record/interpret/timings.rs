//! From the moments at which nodes and parts began, the time that each node took.

use tokenroof_probe::marks::Marks;
use tokenroof_probe::records::{Part, Span};

use crate::Timing;

/// `indices` are ggml's for the graph's nodes. They, the parts, marks and spans are in running order.
pub(super) fn of_nodes(
    indices: &[u32],
    parts: &[Part],
    marks: &Marks,
    spans: &[Span],
) -> Vec<Timing> {
    let mut timings = Vec::with_capacity(indices.len());
    let (mut indices, mut marks) = (indices.iter().copied().peekable(), marks.iter().peekable());
    let mut spans = spans.iter().peekable();
    for part in parts {
        let end = part.first_node + part.node_count;
        let mut has_measured = false;
        while spans.next_if(|span| span.node < part.first_node).is_some() {}
        while let Some(index) = indices.next_if(|&index| index < end) {
            // Older builds mark views too.
            while marks.next_if(|&(marked, _)| marked < index).is_some() {}
            let marked = marks
                .next_if(|&(marked, _)| marked == index)
                .map(|(_, start_ns)| {
                    let next = marks.peek().filter(|&&(marked, _)| marked < end);
                    (start_ns, next.map_or(part.end_ns, |&(_, time_ns)| time_ns))
                });
            // A segment may begin with a branch that does not run.
            let own = std::iter::from_fn(|| spans.next_if(|span| span.node <= index)).last();
            let span = marked.or(own.map(|it| (it.start_ns, it.start_ns + it.duration_ns)));
            timings.push(match span {
                Some((start_ns, end_ns)) => Timing::Measured {
                    start_ns,
                    duration_ns: end_ns.saturating_sub(start_ns),
                },
                None if has_measured => Timing::Fused,
                None => Timing::NotMeasured,
            });
            has_measured |= span.is_some();
        }
    }
    timings.extend(indices.map(|_| Timing::NotMeasured));
    timings
}

#[cfg(test)]
mod tests {
    use tokenroof_probe::records::Timer;
    use tokenroof_probe::wire::Name;

    use super::*;

    #[test]
    fn a_node_lasts_until_the_next_mark_or_the_end_of_its_part() {
        let part = |backend: &str, first_node, node_count, start_ns, end_ns| Part {
            backend: Name::new(backend.as_bytes()),
            timer: Timer::Clock(()),
            first_node,
            node_count,
            start_ns,
            end_ns,
        };
        let parts = [
            part("CPU", 0, 4, 0, 50),
            part("BLAS", 4, 1, 55, 70),
            part("Vulkan0", 5, 1, 70, 71),
            part("CPU", 6, 1, 90, 99),
        ];
        let marks = Marks::from_iter([(0, 5), (2, 20), (3, 22), (6, 91)]);
        let measured = |start_ns, duration_ns| Timing::Measured {
            start_ns,
            duration_ns,
        };
        assert_eq!(
            of_nodes(
                &[0, 1, 3, 4, 5, 6],
                &parts,
                &marks,
                &[Span {
                    node: 4,
                    start_ns: 55,
                    duration_ns: 15
                }]
            ),
            [
                measured(5, 15),
                Timing::Fused,
                measured(22, 28),
                measured(55, 15),
                Timing::NotMeasured,
                measured(91, 8)
            ]
        );
    }
}
