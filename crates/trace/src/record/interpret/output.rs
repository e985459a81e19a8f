//! What all processes' interpreters write to.

use std::collections::HashMap;
use std::io;

use super::tables::{Header, IndexedModel, Key};
use crate::record::stops::Sighting;
use crate::record::{Options, Sink};
use crate::{Cores, Event, Fact, Happening, Info, Obstacle, Phase, Step, Stop};

/// A process may be busy for long without a step.
const MOST_READINGS: usize = 1024;

pub(crate) struct Output<'a> {
    pub(crate) info: Info,
    pub(crate) was_failed: bool,
    pub(super) records_tokens: bool,
    pub(super) records_router_weights: bool,
    pub(super) is_traced: bool,
    /// The tensor tables read so far, whether or not a step has used them.
    pub(super) tables: Vec<IndexedModel>,
    table_numbers: HashMap<Vec<Key>, usize>,
    /// In order of time.
    pub(crate) stops: Vec<Sighting>,
    /// By process id, until that process has a step to carry them.
    cores: HashMap<u32, Vec<Event>>,
    /// When each process's last step ended.
    ends_ns: HashMap<u32, u64>,
    sink: &'a mut dyn Sink,
    unsaid: Vec<String>,
    error: Option<io::Error>,
    start_ns: u64,
}

impl<'a> Output<'a> {
    pub(crate) fn new(sink: &'a mut dyn Sink, start_ns: u64, options: &Options) -> Self {
        Self {
            info: Info::default(),
            was_failed: false,
            records_tokens: options.records_tokens,
            records_router_weights: options.records_router_weights,
            is_traced: options.budget.is_none_or(|budget| budget.is_traced),
            tables: Vec::new(),
            table_numbers: HashMap::new(),
            stops: Vec::new(),
            cores: HashMap::new(),
            ends_ns: HashMap::new(),
            sink,
            unsaid: Vec::new(),
            error: None,
            start_ns,
        }
    }

    pub(crate) fn since_start(&self, time_ns: u64) -> u64 {
        time_ns.saturating_sub(self.start_ns)
    }

    fn write(&mut self, write: impl FnOnce(&mut dyn Sink, &Info) -> io::Result<()>) {
        if self.error.is_none() {
            self.error = write(self.sink, &self.info).err();
            if let Some(error) = &self.error {
                self.sink.warn(&format!(
                    "the trace cannot be written ({error}), so tracing has switched off and the command runs on"
                ));
            }
        }
    }

    pub(crate) fn fact(&mut self, fact: Fact) {
        self.write(|sink, _| sink.fact(&fact));
        self.info.add(fact);
    }

    /// The table of a model's files, given in the order of their shards.
    pub(super) fn table_of(&mut self, headers: &[&Header]) -> usize {
        let key = headers.iter().map(|header| header.key.clone()).collect();
        *self.table_numbers.entry(key).or_insert_with(|| {
            self.tables.push(IndexedModel::join(headers));
            self.tables.len() - 1
        })
    }

    /// Stands for the model of a program that opened no GGUF file.
    pub(super) fn nameless_model(&mut self) -> u32 {
        let table = self.table_of(&[]);
        self.model_number(table)
    }

    /// A table's number among the trace's models, which it joins if it must.
    pub(super) fn model_number(&mut self, table: usize) -> u32 {
        self.tables[table].number.unwrap_or_else(|| {
            let number = self.info.models.len() as u32;
            self.tables[table].number = Some(number);
            self.fact(Fact::Model(self.tables[table].model.clone()));
            number
        })
    }

    /// Stores a notice once. The user hears it at the end, not in the middle of generated text.
    pub(crate) fn notice(&mut self, notice: String) {
        if !self.info.notices.contains(&notice) {
            self.unsaid.push(notice.clone());
            self.fact(Fact::Notice(notice));
        }
    }

    /// A notice that cannot wait.
    pub(crate) fn alert(&mut self, notice: String) {
        self.notice(notice);
        self.say_notices();
    }

    /// The probe has made a load or a step fail.
    pub(super) fn fail(&mut self, error: String) {
        self.was_failed = true;
        if !self.info.notices.contains(&error) {
            self.sink.fail(&error);
            self.fact(Fact::Notice(error));
        }
    }

    pub(crate) fn meet(&mut self, obstacle: Obstacle) {
        self.sink.meet(obstacle);
    }

    fn say_notices(&mut self) {
        self.unsaid
            .drain(..)
            .for_each(|notice| self.sink.warn(&notice));
    }

    pub(crate) fn add_cores(&mut self, readings: Vec<(u32, Cores)>, now_ns: u64) {
        let time_ns = self.since_start(now_ns);
        for (pid, cores) in readings {
            let (what, waiting) = (Happening::Cores(cores), self.cores.entry(pid).or_default());
            if waiting.len() < MOST_READINGS {
                waiting.push(Event { time_ns, what });
            }
        }
    }

    pub(super) fn step(&mut self, mut step: Step) {
        let process = self.info.context_of(&step).process;
        // The overhead may lie on either side of the graph.
        let (overhead_ns, start_ns) = (step.overhead_ns.unwrap_or(0), self.start_ns + step.time_ns);
        let end_ns = start_ns + step.duration_ns;
        let last_end_ns = self.ends_ns.insert(process, end_ns).unwrap_or(0);
        let pid = self.info.processes[process as usize].pid;
        let was_stopped = |from_ns: u64, to_ns: u64| {
            let later = &self.stops[self.stops.partition_point(|stop| stop.time_ns < from_ns)..];
            let mut within = later.iter().take_while(|stop| stop.time_ns < to_ns);
            within.any(|stop| stop.pid.is_none_or(|stopped| stopped == pid))
        };
        step.stop = match was_stopped(start_ns.saturating_sub(overhead_ns), end_ns + overhead_ns) {
            true => Some(Stop::During),
            false => was_stopped(last_end_ns, start_ns).then_some(Stop::Before),
        };
        if let Some(readings) = self.cores.get_mut(&pid) {
            let due = readings.partition_point(|reading| reading.time_ns <= step.end_ns());
            // Those from before the first token say how loading went.
            let is_start = matches!(step.phase, Phase::Load | Phase::Warmup);
            step.events
                .extend(readings.drain(..due).filter(|_| !is_start));
        }
        step.events.sort_by_key(|event| event.time_ns);
        self.write(|sink, info| sink.step(&step, info));
    }

    pub(crate) fn flush(&mut self) {
        self.write(|sink, _| sink.flush());
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    pub(crate) fn finish(mut self) -> (Info, Option<io::Error>) {
        self.say_notices();
        (self.info, self.error)
    }
}
