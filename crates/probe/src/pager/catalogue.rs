//! The weights and routers that graphs have shown so far.

use std::collections::BTreeMap;
use std::ops::Range;

use super::forecast::Forecast;
use super::mapped::{Mapped, Span};
use super::needs::{Need, Use, Weight};
use super::stream::Pieces;
use crate::host::ggml::{self, Ggml};
use crate::records::Address;

pub(super) struct Known {
    pub(super) weight: Weight,
    first_use: usize,
    /// `None` unless it is in a model's file.
    span: Option<Span>,
    /// Its numbers in the cache, once it has any.
    pub(super) items: Range<u32>,
    /// `Some` if its experts go through the arena.
    pub(super) pieces: Option<Pieces>,
}

/// A weight in a model's file.
pub(super) struct Placed {
    pub(super) weight: Weight,
    pub(super) span: Span,
    /// In a file that is mapped twice, the address that the same bytes were first seen at.
    pub(super) twin: Option<Address>,
}

pub(super) struct Router {
    /// In the order of their use.
    pub(super) weights: Vec<Address>,
    pub(super) next: Option<Address>,
    pub(super) forecast: Option<Forecast>,
}

#[derive(Default)]
pub(super) struct Catalogue {
    pub(super) weights: BTreeMap<Address, Known>,
    pub(super) routers: BTreeMap<Address, Router>,
    has_news: bool,
}

impl Catalogue {
    pub(super) fn notice(&mut self, ggml: &Ggml, needs: &[Need]) {
        let mut last_router = None;
        for need in needs {
            let (weight, first_use) = (need.weight, self.weights.len());
            // Tied embeddings are read both ways.
            let is_new = (self.weights.get(&weight.address))
                .is_none_or(|known| known.weight.used == Use::Rows && weight.used != Use::Rows);
            if is_new {
                let known = Known {
                    weight,
                    first_use,
                    span: None,
                    items: 0..0,
                    pieces: None,
                };
                self.weights.insert(weight.address, known);
                self.has_news = true;
            }
            let Some((experts, ids)) = weight.experts().zip(need.ids) else {
                continue;
            };
            let before = last_router.replace(experts.router);
            if is_new {
                let router = self
                    .routers
                    .entry(experts.router)
                    .or_insert_with(|| Router {
                        weights: Vec::new(),
                        next: None,
                        forecast: Forecast::of(ggml, ggml::tensor(ids), experts.count.into()),
                    });
                router.weights.push(weight.address);
                if let Some(before) = before.filter(|&before| before != experts.router) {
                    (self.routers.entry(before)).and_modify(|it| it.next = Some(experts.router));
                }
            }
        }
    }

    /// Finds new weights in their files, and gives their places.
    pub(super) fn locate(&mut self, mapped: &mut Mapped) -> Vec<Span> {
        let mut found = Vec::new();
        if std::mem::take(&mut self.has_news) {
            mapped.open_files(|addresses| self.weights.range(addresses).next().is_some());
            for known in self.weights.values_mut().filter(|it| it.span.is_none()) {
                known.span = mapped.locate(known.weight.address, known.weight.bytes);
                found.extend(known.span.clone());
            }
        }
        found
    }

    /// In the order of their use.
    pub(super) fn placed(&self) -> Vec<Placed> {
        let mut all: Vec<_> = self.weights.values().collect();
        all.sort_by_key(|known| known.first_use);
        let mut first_at = BTreeMap::new();
        let placed = all.into_iter().filter_map(|known| {
            let (weight, span) = (known.weight, known.span.clone()?);
            let place = (span.file, span.bytes.start, weight.used == Use::Rows);
            let first = *first_at.entry(place).or_insert(weight.address);
            let twin = (first != weight.address).then_some(first);
            Some(Placed { weight, span, twin })
        });
        placed.collect()
    }

    /// The weights that take a share of the budget.
    pub(super) fn counted(&self) -> impl Iterator<Item = Weight> + use<> {
        let own = self.placed().into_iter().filter(|it| it.twin.is_none());
        own.map(|it| it.weight).filter(|it| it.used != Use::Rows)
    }

    pub(super) fn items(&self, address: Address) -> Range<u32> {
        let known = self.weights.get(&address);
        known.map_or(0..0, |known| known.items.clone())
    }

    /// Gives whether it held weights of a file.
    pub(super) fn forget_buffer(&mut self, buffer: Address) -> bool {
        let gone = self
            .weights
            .extract_if(.., |_, it| it.weight.buffer == buffer);
        let gone: Vec<_> = gone.collect();
        for (address, _) in &gone {
            self.routers.remove(address);
        }
        gone.iter().any(|(_, known)| known.span.is_some())
    }
}
