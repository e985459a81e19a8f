//! The timestamps that a Vulkan device takes between a step's nodes.

use std::ops::Range;

use crate::host::ggml::{self, Ggml};
use crate::host::vulkan::Pool;
use crate::records::{Address, Part, Span};

/// For the ends of command buffers, beside one for each node.
const SPARE_STAMPS: usize = 256;

struct Stamp {
    pool: usize,
    number: usize,
    /// The node that begins here; `None` where a command buffer ends.
    node: Option<u32>,
    /// An index into the step's parts.
    part: usize,
}

#[derive(Default)]
pub(super) struct Stamps {
    /// While a part is being recorded: its number, and its nodes from the current one on.
    pub(super) part: Option<(usize, Range<usize>)>,
    /// ggml begins each node by asking whether it is empty.
    asked: Address,
    /// One operator then asks about its sources too.
    asked_next: [Option<Address>; 2],
    /// The command buffer that has the last stamp, and that stamp's node.
    open: Option<(Address, usize)>,
    pools: Vec<Pool>,
    taken: Vec<Stamp>,
}

impl Stamps {
    pub(super) fn begin_part(&mut self, number: usize, nodes: Range<usize>) {
        self.asked_next = [None; 2];
        (self.part, self.asked, self.open) = (Some((number, nodes)), 0, None);
    }

    pub(super) fn ask(&mut self, ggml: &Ggml, tensor: Address) {
        if !self.asked_next.contains(&Some(tensor)) {
            let node = Some(ggml::tensor(tensor)).filter(|it| ggml.is_any(it, &[b"SET_ROWS"]));
            let source = |index| Some(node?.source(index)?.address());
            (self.asked, self.asked_next) = (tensor, [0, 1].map(source));
        }
    }

    /// `nodes` are the step's.
    pub(super) fn before_dispatch(&mut self, commands: Address, nodes: &[Address]) -> Option<()> {
        let (_, rest) = self.part.as_mut()?;
        rest.start += nodes[rest.clone()]
            .iter()
            .position(|&it| it == self.asked)
            .unwrap_or(0);
        let node = rest.start;
        if self.open.replace((commands, node)) != Some((commands, node)) {
            if !self.pools.iter().any(|pool| pool.serves(commands)) {
                self.pools.push(Pool::new(
                    commands,
                    (2 * nodes.len() + SPARE_STAMPS) as u32,
                )?);
            }
            self.write(commands, Some(node as u32));
        }
        Some(())
    }

    /// The device may then be idle until the next buffer comes.
    pub(super) fn before_end(&mut self, commands: Address) {
        if self.open.take_if(|(open, _)| *open == commands).is_some() {
            self.write(commands, None);
        }
    }

    fn write(&mut self, commands: Address, node: Option<u32>) -> Option<()> {
        let (part, _) = *self.part.as_ref()?;
        let pool = self.pools.iter().position(|pool| pool.serves(commands))?;
        let number = self.pools[pool].write(commands)?;
        self.taken.push(Stamp {
            pool,
            number,
            node,
            part,
        });
        Some(())
    }

    /// The device's clock has no known start, so each part's first node is put at the part's own.
    pub(super) fn into_spans(self, parts: &[Part]) -> Vec<Span> {
        let times = Vec::from_iter(self.pools.into_iter().map(Pool::read));
        let mut spans = Vec::<Span>::new();
        for stamps in self.taken.chunk_by(|a, b| a.part == b.part) {
            let (Some(times), Some(part)) = (&times[stamps[0].pool], parts.get(stamps[0].part))
            else {
                continue;
            };
            let first_ns = times[stamps[0].number];
            let time_of =
                |it: &Stamp| (part.start_ns + times[it.number] - first_ns).min(part.end_ns);
            for (stamp, next) in stamps.iter().zip(&stamps[1..]) {
                let (start_ns, duration_ns) = (time_of(stamp), time_of(next) - time_of(stamp));
                match (stamp.node, spans.last_mut()) {
                    (Some(node), Some(last)) if last.node == node => {
                        last.duration_ns += duration_ns
                    }
                    (Some(node), _) => spans.push(Span {
                        node,
                        start_ns,
                        duration_ns,
                    }),
                    (None, _) => {}
                }
            }
        }
        spans
    }
}
