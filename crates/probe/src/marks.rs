//! The moments at which a step's nodes began. They are most of what the probe writes, so each is
//! one word where it can be, and they are copied in bulk.

use crate::wire::{Bytes, Wire, structs};

/// A word holds the distance to the last node in these bits, and the nanoseconds since in the rest.
const NODE_BITS: u32 = 6;
/// The next three words hold the node and its time in full.
const ESCAPE: u32 = 0;

structs! {
    /// Nodes by their place in the graph, each with the time since the step's start.
    #[derive(Default)]
    pub struct Marks {
        pub words: Bytes,
    }
}

impl FromIterator<(u32, u64)> for Marks {
    fn from_iter<I: IntoIterator<Item = (u32, u64)>>(marks: I) -> Self {
        let marks = marks.into_iter();
        let mut words = Vec::with_capacity(marks.size_hint().1.unwrap_or(0) + 16);
        let (mut last_node, mut last_ns) = (0, 0);
        for (node, time_ns) in marks {
            let (nodes, elapsed) = (node.wrapping_sub(last_node), time_ns.wrapping_sub(last_ns));
            if (1..1 << NODE_BITS).contains(&nodes) && elapsed < 1 << (32 - NODE_BITS) {
                words.push(((elapsed as u32) << NODE_BITS | nodes).to_le_bytes());
            } else {
                let full = [ESCAPE, node, time_ns as u32, (time_ns >> 32) as u32];
                words.extend(full.map(u32::to_le_bytes));
            }
            (last_node, last_ns) = (node, time_ns);
        }
        let words = Bytes(words.into_flattened());
        Self { words }
    }
}

impl Marks {
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        let (words, _) = self.words.0.as_chunks();
        let mut words = words.iter().map(|&word| u32::from_le_bytes(word));
        let (mut node, mut time_ns) = (0_u32, 0_u64);
        std::iter::from_fn(move || {
            (node, time_ns) = match words.next()? {
                ESCAPE => (
                    words.next()?,
                    u64::from(words.next()?) | u64::from(words.next()?) << 32,
                ),
                word => (
                    node.wrapping_add(word % (1 << NODE_BITS)),
                    time_ns.wrapping_add(u64::from(word >> NODE_BITS)),
                ),
            };
            Some((node, time_ns))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_come_back_whatever_lies_between_them() {
        let node_gaps = [0, 1, 63, 64, 1 << 20, u32::MAX];
        let time_gaps = [0, 1, (1 << 26) - 1, 1 << 26, 1 << 45, u64::MAX];
        let gaps = node_gaps
            .iter()
            .flat_map(|&nodes| time_gaps.map(|ns| (nodes, ns)));
        let marks: Vec<_> = gaps
            .scan((0_u32, 0_u64), |last, (nodes, ns)| {
                *last = (last.0.wrapping_add(nodes), last.1.wrapping_add(ns));
                Some(*last)
            })
            .collect();
        let mut bytes = Vec::new();
        Marks::from_iter(marks.clone()).put(&mut bytes);
        let read = Marks::take(&mut bytes.as_slice()).unwrap();
        assert_eq!(read.iter().collect::<Vec<_>>(), marks);
        assert_eq!(Marks::take(&mut &bytes[..bytes.len() - 1]), None);
    }
}
