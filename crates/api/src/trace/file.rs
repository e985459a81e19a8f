//! The file that a recording is written to, which may keep only its newest part.

use std::collections::VecDeque;
use std::io::{self, Write};

use tokenroof_trace::{Fact, Info, Invocation, Step, Writer};

use crate::output::Draft;

/// A file that has reached its size keeps between a half and three quarters of that.
const PARTS: u64 = 4;

pub(super) struct TraceFile<'a> {
    /// Its frames wait here until it is known that they fit.
    writer: Writer<Vec<u8>>,
    draft: &'a mut Draft,
    max_bytes: Option<u64>,
    /// Positions count every byte that was ever written, the dropped ones too.
    written: u64,
    len: u64,
    marks: VecDeque<Mark>,
    is_in_call: bool,
}

/// A place from which the steps can stand alone.
struct Mark {
    position: u64,
    /// What a file has to begin with for that.
    start: Vec<u8>,
}

impl<'a> TraceFile<'a> {
    pub(super) fn new(draft: &'a mut Draft, max_bytes: Option<u64>) -> io::Result<Self> {
        let mut file = Self {
            writer: Writer::new(Vec::new())?,
            draft,
            max_bytes,
            written: 0,
            len: 0,
            marks: VecDeque::new(),
            is_in_call: false,
        };
        // A place that takes nothing should fail before the command starts.
        file.write_frames().map(|()| file)
    }

    pub(super) fn fact(&mut self, fact: &Fact) -> io::Result<()> {
        self.writer.fact(fact)
    }

    pub(super) fn step(&mut self, step: &Step, info: &Info) -> io::Result<()> {
        let since_mark = self.position() - self.marks.back().map_or(0, |mark| mark.position);
        // A request that lost part of a call could not be told from a new one.
        let is_in_call = std::mem::replace(&mut self.is_in_call, step.ends_call == Some(false));
        if !is_in_call && self.max_bytes.is_some_and(|max| since_mark >= max / PARTS) {
            let start = self.writer.fresh_start(&Fact::Run(Invocation {
                dropped_until_ns: Some(step.called_ns()),
                ..info.run.clone()
            }))?;
            let position = self.position();
            self.marks.push_back(Mark { position, start });
        }
        self.writer.step(step)?;
        self.write_frames()
    }

    fn position(&mut self) -> u64 {
        self.written + (self.writer.get_mut().len() + self.writer.pending_bytes()) as u64
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        self.write_frames()?;
        self.draft.flush()
    }

    pub(super) fn publish(&mut self) -> io::Result<()> {
        self.draft.publish()
    }

    fn write_frames(&mut self) -> io::Result<()> {
        let frames = std::mem::take(self.writer.get_mut());
        let end = self.written + frames.len() as u64;
        let mut rest = frames.as_slice();
        if let Some(max) = self
            .max_bytes
            .filter(|&max| self.len + frames.len() as u64 > max)
        {
            let is_too_early =
                |mark: &Mark| mark.start.len() as u64 + end - mark.position > max - max / PARTS;
            while self.marks.len() > 1 && is_too_early(&self.marks[0]) {
                self.marks.pop_front();
            }
            let fits = |mark: &&Mark| mark.start.len() as u64 + end - mark.position <= max;
            let too_small = || {
                io::Error::other("the model's tables alone need more room than --max-size gives")
            };
            let mark = self.marks.front().filter(fits).ok_or_else(too_small)?;
            let kept = self.written.saturating_sub(mark.position);
            self.draft.keep_end(&mark.start, kept)?;
            self.len = mark.start.len() as u64 + kept;
            rest = &frames[mark.position.saturating_sub(self.written) as usize..];
        }
        self.draft.write_all(rest)?;
        (self.written, self.len) = (end, self.len + rest.len() as u64);
        Ok(())
    }
}
