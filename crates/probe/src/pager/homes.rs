//! Where each of the cache's items is kept, and the moves between there and the disk.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::mapped::{Mapped, Span};
use super::needs::{Use, Weight};
use super::stream::blocks::Blocks;
use super::stream::{Pieces, Stream, direct};
use crate::host::cpu::Cpu;
use crate::host::ggml::Ggml;
use crate::memory;
use crate::policy::{Cache, Change};
use crate::records::{Address, Trouble};

enum Home {
    Mapped(Span),
    /// Its pieces, and its own bytes.
    Arena(Range<u32>, usize),
}

/// What experts need to go through the arena.
#[derive(Clone)]
pub(super) struct Streaming {
    pub(super) stream: Arc<Stream>,
    pub(super) cpu: &'static Cpu,
}

pub(super) struct Homes {
    pub(super) mapped: Mapped,
    pub(super) streaming: Option<Streaming>,
    by_item: Vec<Home>,
    /// What requests have lacked in this step.
    pub(super) missed_bytes: u64,
}

impl Streaming {
    /// `None` if the model has no experts that could.
    pub(super) fn begin(
        ggml: &'static Ggml,
        scheduler: Address,
        weights: impl Iterator<Item = Weight>,
        mapped: &Mapped,
        budget: u64,
    ) -> Option<Result<Self, Trouble>> {
        let mut slices = BTreeMap::new();
        for experts in weights.filter_map(|weight| weight.experts()) {
            if let Some(slice) = experts.slice {
                *slices.entry(slice).or_insert(0) += experts.count as usize;
            }
        }
        let slices = Some(Vec::from_iter(slices)).filter(|it| !it.is_empty())?;
        let alignments = mapped.files.iter().map(|it| direct::alignment(&it.file));
        let blocks = Blocks::fitting(&slices, alignments.max()?)?;
        Some(match Cpu::of(ggml, scheduler) {
            None => Err(Trouble::UnknownCpu(())),
            Some(cpu) if cpu.pins_threads => Err(Trouble::Numa(())),
            Some(cpu) if !cpu.announces_nodes() => Err(Trouble::NoNodeHook(())),
            _ if memory::address_space_left() < budget => Err(Trouble::AddressSpace(())),
            Some(cpu) => match Stream::new(blocks).map(Arc::new) {
                Ok(stream) => Ok(Self { stream, cpu }),
                Err(error) => Err(Trouble::NoQueue(error.to_string())),
            },
        })
    }
}

impl Homes {
    pub(super) fn new(prefetches: bool) -> Self {
        Self {
            mapped: Mapped::new(prefetches),
            streaming: None,
            by_item: Vec::new(),
            missed_bytes: 0,
        }
    }

    pub(super) fn stream(&self) -> Option<&Stream> {
        Some(&self.streaming.as_ref()?.stream)
    }

    /// Gives the weight its items, in the arena if it can go there.
    pub(super) fn add(
        &mut self,
        weight: Weight,
        span: &Span,
        cache: &mut Cache,
        troubles: &mut Vec<Trouble>,
    ) -> (Range<u32>, Option<Pieces>) {
        let count = weight.experts().map_or(1, |experts| experts.count);
        let (first, len) = (self.by_item.len() as u32, weight.bytes / count as usize);
        let pieces = self.in_arena(weight, span, troubles);
        if let Some((pieces, stream)) = pieces.zip(self.stream()) {
            let bytes = pieces.of_expert(0).len() * stream.store().block_bytes();
            cache.add((0..count).map(|_| bytes as u64));
            let home = |expert| Home::Arena(pieces.of_expert(expert), len);
            self.by_item.extend((0..count).map(home));
        } else {
            let slices = (0..count).map(|slice| {
                let (file, start) = (span.file, span.bytes.start + slice as usize * len);
                let bytes = start..start + len;
                (first + slice, Span { file, bytes })
            });
            cache.add((0..count).map(|_| len as u64));
            self.mapped.add(slices.clone());
            self.by_item.extend(slices.map(|(_, it)| Home::Mapped(it)));
        }
        (first..first + count, pieces)
    }

    fn in_arena(&self, weight: Weight, span: &Span, troubles: &mut Vec<Trouble>) -> Option<Pieces> {
        let Use::Experts(experts) = weight.used else {
            return None;
        };
        let (mut store, pages) = (self.stream()?.store(), &self.mapped.files[span.file]);
        if !store.has_file(span.file)
            && let Err(error) = store.add_file(span.file, &pages.file)
        {
            troubles.push(Trouble::NoDirectReads(pages.fault(error)));
            return None;
        }
        let place = (span.file, span.bytes.start);
        let pieces = store.add_tensor(place, experts.slice?, experts.count)?;
        // An upload takes a few bytes past its last expert.
        pages.stop_readahead(span.bytes.clone());
        Some(pieces)
    }

    /// Those of the items that are kept in the arena.
    pub(super) fn pieces<'a>(&'a self, items: &'a [u32]) -> impl Iterator<Item = u32> + 'a {
        items
            .iter()
            .flat_map(|&item| match &self.by_item[item as usize] {
                Home::Arena(pieces, _) => pieces.clone(),
                Home::Mapped(_) => 0..0,
            })
    }

    /// The arena's own loads follow from what is demanded of it.
    pub(super) fn apply(&mut self, changes: &[Change], cache: &Cache) {
        let (mut loads, mut evictions, mut released) = (Vec::new(), Vec::new(), Vec::new());
        for &change in changes {
            let (Change::Load(item) | Change::Evict(item)) = change;
            match (change, &self.by_item[item as usize]) {
                (Change::Load(_), Home::Mapped(span)) => loads.push(span.clone()),
                (Change::Load(_), Home::Arena(_, bytes)) => self.missed_bytes += *bytes as u64,
                (Change::Evict(_), Home::Mapped(span)) => evictions.push(span.clone()),
                (Change::Evict(_), Home::Arena(pieces, _)) => released.extend(pieces.clone()),
            }
        }
        self.missed_bytes += loads.iter().map(|it| it.bytes.len() as u64).sum::<u64>();
        self.mapped.exchange(loads, &evictions, cache);
        if let Some(stream) = self.stream() {
            stream.store().release(released);
        }
    }
}
