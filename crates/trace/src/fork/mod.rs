//! Traces from the llama.cpp fork that patches tensor tracing into ggml.
//!
//! They are a bare run of records, one for each operator, and name no model.

mod join;
mod operators;
mod record;
mod steps;
mod table;

use std::io::{self, Read};
use std::sync::Arc;

use join::Join;
pub use record::Layout;
use record::Record;
pub use table::{MAX_CSV_BYTES, table_from_csv};
use tokenroof_llama::Operator;

use crate::format::validate;
use crate::{
    Context, End, Error, Fact, Fault, Info, Invocation, ModelTable, Phase, Process, Source, Step,
};

/// More operators than any graph has. A longer run without a boundary is cut into steps.
const MAX_STEP_RECORDS: usize = 1 << 16;

const TIMES: &str = "the fork records only when each operator starts, so a step's last one is \
    not timed, and a step that generation follows includes the time until the next";
const NO_EXPERTS: &str = "records of 256 bytes do not say which experts were chosen";
const SOME_EXPERTS: &str = "the fork records at most 16 experts, and only those of a step's first \
    token; the others are not known";
const ONLY_EXPERTS: &str = "the fork recorded only the experts' operators, so none is timed";
const WARMUP: &str = "steps that route each token to every expert count as warm-up, whatever the \
    fork calls them";
const SINKS: &str = "the fork drops an operator's fifth source, so attention sinks look unread";
const CUT_SHORT: &str = "the file ends within a record, so its last step may be incomplete";

pub struct Reader<R> {
    location: String,
    input: R,
    layout: Layout,
    info: Info,
    join: Join,
    /// The first record of the next step.
    next: Option<Record>,
    first_ns: Option<u64>,
    latest: Step,
    has_sinks: bool,
}

impl<R: Read> Reader<R> {
    /// `location` names the input in messages. `layout` comes from [`Layout::of`].
    pub fn new(location: &str, input: R, layout: Layout, table: ModelTable) -> Result<Self, Error> {
        let mut info = Info::default();
        let join = Join::new(&table, layout);
        let mut names = table.tensors.iter().map(|tensor| &tensor.name);
        let has_sinks = names.any(|name| name.contains("attn_sinks"));
        let run = Invocation {
            recorder: format!("the llama.cpp fork, in records of {} bytes", layout.len()),
            ..Invocation::default()
        };
        for fact in [
            Fact::Run(run),
            Fact::Process(Process::default()),
            Fact::Model(table),
            Fact::Context(Context::default()),
            Fact::Notice(TIMES.into()),
        ] {
            validate::fact(&info, &fact).map_err(|cause| Fault::damaged(cause).at(location))?;
            info.add(fact);
        }
        Ok(Self {
            location: location.to_owned(),
            input,
            layout,
            info,
            join,
            next: None,
            first_ns: None,
            latest: Step::default(),
            has_sinks,
        })
    }

    fn notice(&mut self, holds: bool, notice: &str) {
        if holds && !self.info.notices.iter().any(|known| known == notice) {
            self.info.notices.push(notice.to_owned());
        }
    }

    fn record(&mut self) -> Result<Option<Record>, Fault> {
        let mut bytes = Vec::with_capacity(self.layout.len());
        loop {
            bytes.clear();
            let mut input = self.input.by_ref().take(self.layout.len() as u64);
            let cut = match input.read_to_end(&mut bytes) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => true,
                outcome => outcome? > 0 && bytes.iter().any(|&byte| byte != 0),
            };
            if bytes.len() < self.layout.len() {
                self.notice(cut, CUT_SHORT);
                return Ok(None);
            }
            if !record::is_empty(&bytes) {
                let record = Record::parse(&bytes, self.layout);
                let record = record.ok_or_else(|| Fault::damaged("a record makes no sense"))?;
                return Ok(Some(record));
            }
        }
    }

    /// One step's records. The fork's token number does not always move between steps.
    fn records(&mut self) -> Result<Vec<Record>, Fault> {
        let mut records = Vec::from_iter(self.next.take());
        while let Some(record) = self.record()? {
            let begins = |first: &Record| record.begins_step_after(first);
            if records.first().is_some_and(begins) || records.len() == MAX_STEP_RECORDS {
                self.next = Some(record);
                break;
            }
            records.push(record);
        }
        Ok(records)
    }

    fn advance(&mut self) -> Result<Option<Step>, Fault> {
        if self.info.end.is_some() {
            return Ok(None);
        }
        let records = self.records()?;
        let Some(first) = records.first() else {
            self.info.notices.extend(self.join.notices());
            self.info.end = Some(End {
                time_ns: self.latest.end_ns(),
                ..End::default()
            });
            return Ok(None);
        };
        let first_ns = *self.first_ns.get_or_insert(first.time_ns);
        self.join.learn(&records, &mut self.info.models[0])?;
        let may_warm_up = matches!(self.latest.phase, Phase::Unknown | Phase::Warmup);
        let (next, table) = (self.next.as_ref(), &self.info.models[0]);
        let mut step = steps::build(&records, next, may_warm_up, &mut self.join, table);
        step.time_ns = first.time_ns.saturating_sub(first_ns);
        if step.graph == self.latest.graph {
            step.graph = Arc::clone(&self.latest.graph);
        }
        let expert_counts = validate::graph(&self.info, &step.graph).map_err(Fault::damaged)?;
        validate::step(&self.info, &step, &expert_counts).map_err(Fault::damaged)?;

        let incomplete = step.routing.iter().any(|routing| !routing.complete);
        self.notice(step.phase == Phase::Warmup, WARMUP);
        self.notice(incomplete && self.layout == Layout::Short, NO_EXPERTS);
        self.notice(incomplete && self.layout == Layout::Long, SOME_EXPERTS);
        self.notice(steps::has_only_experts(&records), ONLY_EXPERTS);
        let is_flash = |record: &Record| record.operator() == Operator::FlashAttention;
        self.notice(self.has_sinks && records.iter().any(is_flash), SINKS);
        self.latest = step.clone();
        Ok(Some(step))
    }
}

impl<R: Read> Source for Reader<R> {
    fn next_step(&mut self) -> Result<Option<Step>, Error> {
        self.advance().map_err(|fault| fault.at(&self.location))
    }

    fn info(&self) -> &Info {
        &self.info
    }
}
