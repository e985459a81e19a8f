//! A trace file that takes its name only once it has a step, so a failed run replaces nothing.

use std::io;

use tokenroof_api::output::Draft;
use tokenroof_trace::record::Sink;
use tokenroof_trace::{Fact, Info, Step, Writer};

pub(super) struct TraceFile<'a> {
    writer: Writer<&'a mut Draft>,
    has_steps: bool,
    /// Whether there is a trace at the path.
    pub(super) is_saved: bool,
}

impl<'a> TraceFile<'a> {
    pub(super) fn new(draft: &'a mut Draft) -> io::Result<Self> {
        Ok(Self {
            writer: Writer::new(draft)?,
            has_steps: false,
            is_saved: false,
        })
    }
}

impl Sink for TraceFile<'_> {
    fn fact(&mut self, fact: &Fact) -> io::Result<()> {
        self.writer.fact(fact)
    }

    fn step(&mut self, step: &Step, _: &Info) -> io::Result<()> {
        self.has_steps = true;
        self.writer.step(step)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        if self.has_steps {
            self.writer.get_mut().publish()?;
            self.is_saved = true;
        }
        Ok(())
    }
}
