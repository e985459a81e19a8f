//! Reads a trace one step at a time, in memory that does not grow with the number of steps.
//! Where the input grows, asking again after the last step gives those that have come since.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use super::{GRAPH_SLOTS, MAGIC, VERSION, frames, is_trace, step_tail, tag, timings, validate};
use crate::{Error, Fault, Graph, Info, Source, Step};

pub struct Reader<R> {
    location: String,
    input: R,
    /// As much of the next frame as has come.
    unfinished: Vec<u8>,
    frame: Vec<u8>,
    position: usize,
    records: Records,
}

/// What later records refer to.
#[derive(Default)]
struct Records {
    info: Info,
    layouts: Vec<Graph>,
    slots: [Option<Slot>; GRAPH_SLOTS],
}

struct Slot {
    graph: Arc<Graph>,
    expert_counts: Vec<u32>,
}

impl Reader<BufReader<File>> {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let location = path.display().to_string();
        let file = File::open(path).map_err(|error| Fault::from(error).at(&location))?;
        Self::new(&location, BufReader::new(file))
    }
}

impl<R: Read> Reader<R> {
    /// `location` names the input in messages.
    pub fn new(location: &str, mut input: R) -> Result<Self, Error> {
        read_header(&mut input).map_err(|fault| fault.at(location))?;
        Ok(Self {
            location: location.to_owned(),
            input,
            unfinished: Vec::new(),
            frame: Vec::new(),
            position: 0,
            records: Records::default(),
        })
    }

    fn advance(&mut self) -> Result<Option<Step>, Fault> {
        loop {
            let Some((&tag, rest)) = self.frame[self.position..].split_first() else {
                let Some(frame) = frames::read(&mut self.input, &mut self.unfinished)? else {
                    return Ok(None);
                };
                (self.frame, self.position) = (frame, 0);
                continue;
            };
            let body = rest.split_first_chunk();
            let body = body.and_then(|(len, rest)| rest.get(..u32::from_le_bytes(*len) as usize));
            let body = body.ok_or_else(|| Fault::damaged("a record runs past its frame"))?;
            self.position += 5 + body.len();
            match tag {
                tag::FACT => self.records.add_fact(body)?,
                tag::LAYOUT => self.records.add_layout(body)?,
                tag::GRAPH => self.records.add_graph(body)?,
                tag::STEP => return self.records.step(body).map(Some),
                _ => return Err(Fault::damaged("a record is of no known kind")),
            }
        }
    }
}

fn read_header(input: &mut impl Read) -> Result<(), Fault> {
    let mut header = Vec::new();
    let header = frames::fill(input, &mut header, MAGIC.len() + 4)?.filter(|it| is_trace(it));
    let version = header.and_then(|header| header.last_chunk().copied());
    match u32::from_le_bytes(version.ok_or(Fault::NotATrace)?) {
        0 => Err(Fault::damaged("it has no format version")),
        1..=VERSION => Ok(()),
        version => Err(Fault::Newer(version)),
    }
}

impl<R: Read> Source for Reader<R> {
    fn next_step(&mut self) -> Result<Option<Step>, Error> {
        self.advance().map_err(|fault| fault.at(&self.location))
    }

    fn info(&self) -> &Info {
        &self.records.info
    }
}

impl Records {
    fn add_fact(&mut self, body: &[u8]) -> Result<(), Fault> {
        let fact = serde_json::from_slice(body).map_err(Fault::damaged)?;
        validate::fact(&self.info, &fact).map_err(Fault::damaged)?;
        self.info.add(fact);
        Ok(())
    }

    fn add_layout(&mut self, body: &[u8]) -> Result<(), Fault> {
        let layout = serde_json::from_slice(body).map_err(Fault::damaged)?;
        self.layouts.push(layout);
        Ok(())
    }

    fn add_graph(&mut self, body: &[u8]) -> Result<(), Fault> {
        let (slot, layout, sizes): (u32, u32, Vec<u64>) =
            postcard::from_bytes(body).map_err(Fault::damaged)?;
        let misfit = || Fault::damaged("a graph does not fit its layout");
        let layout = self.layouts.get(layout as usize);
        let mut graph = layout.ok_or_else(misfit)?.clone();
        if graph.sizes_mut().count() != sizes.len() {
            return Err(misfit());
        }
        for (place, size) in graph.sizes_mut().zip(sizes) {
            *place = size;
        }
        let expert_counts = validate::graph(&self.info, &graph).map_err(Fault::damaged)?;
        let graph = Arc::new(graph);
        *self.slots.get_mut(slot as usize).ok_or_else(misfit)? = Some(Slot {
            graph,
            expert_counts,
        });
        Ok(())
    }

    fn step(&self, body: &[u8]) -> Result<Step, Fault> {
        let ((slot, words, mut step), rest): ((u32, Vec<u64>, Step), _) =
            postcard::take_from_bytes(body).map_err(Fault::damaged)?;
        step_tail::read(rest, &mut step).map_err(Fault::damaged)?;
        let slot = self.slots.get(slot as usize).and_then(Option::as_ref);
        let slot = slot.ok_or_else(|| Fault::damaged("a step names an unknown graph"))?;
        step.graph = Arc::clone(&slot.graph);
        step.timings = timings::decode(&words, step.duration_ns)
            .ok_or_else(|| Fault::damaged("an operator's time lies outside its step"))?;
        validate::step(&self.info, &step, &slot.expert_counts).map_err(Fault::damaged)?;
        Ok(step)
    }
}
