//! Writes a trace as it happens.

use std::io::{self, Write};
use std::mem;
use std::sync::Arc;

use indexmap::IndexSet;

use super::{GRAPH_SLOTS, MAGIC, VERSION, frames, step_tail, tag, timings};
use crate::{Fact, Graph, Step};

/// A frame is closed at this size even without a flush, which bounds a reader's memory.
const FRAME_BYTES: usize = 1 << 20;

/// Records reach `out` a frame at a time, so call [`Writer::flush`] at the end.
pub struct Writer<W: Write> {
    out: W,
    pending: Vec<u8>,
    /// Graphs without their sizes.
    layouts: IndexSet<Graph>,
    slots: [Option<Arc<Graph>>; GRAPH_SLOTS],
    next_slot: usize,
    /// Every fact and layout so far, as records.
    definitions: Vec<Vec<u8>>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&header())?;
        Ok(Self {
            out,
            pending: Vec::new(),
            layouts: IndexSet::new(),
            slots: Default::default(),
            next_slot: 0,
            definitions: Vec::new(),
        })
    }

    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    /// A fact must come before the steps that refer to it.
    pub fn fact(&mut self, fact: &Fact) -> io::Result<()> {
        self.record(tag::FACT, &serde_json::to_vec(fact)?)
    }

    /// Steps that repeat a graph should share its `Arc`; an equal copy is stored again.
    pub fn step(&mut self, step: &Step) -> io::Result<()> {
        let slot = self.slot_of(&step.graph)?;
        let body = postcard::to_stdvec(&(slot as u32, timings::encode(&step.timings), step));
        let body = body.and_then(|body| step_tail::append(step, body));
        self.record(tag::STEP, &body.map_err(io::Error::other)?)
    }

    /// Ends the frame, so that all records so far survive a crash.
    pub fn flush(&mut self) -> io::Result<()> {
        if !self.pending.is_empty() {
            frames::write(&mut self.out, &mem::take(&mut self.pending))?;
        }
        self.out.flush()
    }

    /// The bytes of records that no frame has yet, before they are compressed.
    pub fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    /// Ends the frame, and gives a beginning that makes a trace of all that is written afterwards.
    /// It has what is defined so far, and then `last`.
    pub fn fresh_start(&mut self, last: &Fact) -> io::Result<Vec<u8>> {
        self.flush()?;
        self.slots = Default::default();
        let mut start = header();
        let last = record(tag::FACT, &serde_json::to_vec(last)?);
        for record in self.definitions.iter().chain([&last]) {
            frames::write(&mut start, record)?;
        }
        Ok(start)
    }

    fn slot_of(&mut self, graph: &Arc<Graph>) -> io::Result<usize> {
        let holds = |slot: &Option<_>| slot.as_ref().is_some_and(|held| Arc::ptr_eq(held, graph));
        if let Some(slot) = self.slots.iter().position(holds) {
            return Ok(slot);
        }
        let mut layout = Graph::clone(graph);
        let sizes: Vec<u64> = layout.sizes_mut().map(mem::take).collect();
        let (number, is_new) = self.layouts.insert_full(layout);
        if is_new {
            self.record(tag::LAYOUT, &serde_json::to_vec(&self.layouts[number])?)?;
        }
        let slot = self.next_slot;
        self.next_slot = (slot + 1) % GRAPH_SLOTS;
        self.slots[slot] = Some(Arc::clone(graph));
        let body = postcard::to_stdvec(&(slot as u32, number as u32, sizes));
        self.record(tag::GRAPH, &body.map_err(io::Error::other)?)?;
        Ok(slot)
    }

    fn record(&mut self, tag: u8, body: &[u8]) -> io::Result<()> {
        let record = record(tag, body);
        self.pending.extend_from_slice(&record);
        if matches!(tag, tag::FACT | tag::LAYOUT) {
            self.definitions.push(record);
        }
        if self.pending.len() >= FRAME_BYTES {
            self.flush()?;
        }
        Ok(())
    }
}

fn header() -> Vec<u8> {
    [MAGIC.as_slice(), &VERSION.to_le_bytes()].concat()
}

fn record(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32).to_le_bytes(), body].concat()
}
