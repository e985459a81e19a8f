//! The tables. `docs/export.md` describes their columns.

use std::io;

use tokenroof_analysis::cost::{Cost, Costs};
use tokenroof_analysis::handover::Handover;
use tokenroof_analysis::requests::Request;
use tokenroof_analysis::routing::by_token;
use tokenroof_analysis::usage::{Usage, unnamed_experts};
use tokenroof_trace::{Access, Extent, Info, Place, Step, Timing};

use self::TraceTable::{Accesses, Experts, Misses, Ops, Requests, Steps, Tensors, Tokens};
use super::Site;
use super::rows::CellType::{Float, Integer, Text};
use super::rows::{Cell, Column, Rows};

/// With fewer, a file is a user's own selection, or a `dump`.
const FEWEST_COLUMNS: usize = 11;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TraceTable {
    #[default]
    Accesses,
    Tensors,
    Experts,
    Ops,
    Steps,
    Misses,
    Requests,
    Tokens,
}

impl TraceTable {
    /// Whether `start` begins with the header of any table.
    pub fn heads_csv(start: &[u8]) -> bool {
        let start = String::from_utf8_lossy(start);
        let header = start.lines().next().unwrap_or_default();
        Self::has_columns(&Vec::from_iter(header.split(',')))
    }

    /// A release only adds columns at the end, so an earlier one's table has the first few.
    pub(super) fn has_columns(names: &[&str]) -> bool {
        let all = [
            Accesses, Tensors, Experts, Ops, Steps, Misses, Requests, Tokens,
        ];
        names.len() >= FEWEST_COLUMNS && all.into_iter().any(|it| it.header().starts_with(names))
    }

    pub(super) fn header(self) -> Vec<&'static str> {
        self.columns().iter().map(|&(name, _)| name).collect()
    }

    #[rustfmt::skip]
    pub fn columns(self) -> &'static [Column] {
        match self {
            Self::Accesses => &[
                ("step", Integer), ("phase", Text), ("time_ns", Integer), ("op", Text),
                ("tensor_name", Text), ("expert_id", Integer), ("file_offset", Integer),
                ("size_bytes", Integer), ("layer_id", Integer), ("component_type", Text),
                ("run", Integer), ("pid", Integer), ("context", Integer), ("model", Integer),
                ("shard", Integer), ("node", Integer), ("place", Text), ("extent", Text),
            ],
            Self::Tensors => &[
                ("tensor_name", Text), ("file_offset", Integer), ("size_bytes", Integer),
                ("layer_id", Integer), ("component_type", Text), ("n_dims", Integer),
                ("dim0", Integer), ("dim1", Integer), ("dim2", Integer), ("dim3", Integer),
                ("accesses", Integer), ("bytes_read", Integer), ("run", Integer),
                ("model", Integer), ("shard", Integer), ("type", Text),
                ("never_read_bytes", Integer), ("file", Text),
            ],
            Self::Experts => &[
                ("step", Integer), ("token", Integer), ("layer_id", Integer), ("rank", Integer),
                ("expert_id", Integer), ("run", Integer), ("pid", Integer), ("context", Integer),
                ("model", Integer), ("sequence", Integer), ("position", Integer), ("phase", Text),
                ("weight", Float), ("token_id", Integer),
            ],
            Self::Tokens => &[
                ("step", Integer), ("token", Integer), ("token_id", Integer), ("sequence", Integer),
                ("position", Integer), ("phase", Text), ("time_ns", Integer), ("run", Integer),
                ("pid", Integer), ("context", Integer), ("model", Integer),
            ],
            Self::Ops => &[
                ("step", Integer), ("time_ns", Integer), ("duration_ns", Integer), ("op", Text),
                ("name", Text), ("backend", Text), ("run", Integer), ("pid", Integer),
                ("context", Integer), ("model", Integer), ("phase", Text), ("node", Integer),
                ("timing", Text), ("layer_id", Integer), ("component_type", Text),
                ("weight_bytes", Integer), ("kv_bytes", Integer), ("type", Text),
                ("dim0", Integer), ("dim1", Integer), ("dim2", Integer), ("dim3", Integer),
                ("timer", Text),
            ],
            Self::Steps => &[
                ("step", Integer), ("phase", Text), ("tokens", Integer), ("time_ns", Integer),
                ("duration_ns", Integer), ("outputs", Integer), ("major_faults", Integer),
                ("disk_bytes", Integer), ("resident_bytes", Integer), ("run", Integer),
                ("pid", Integer), ("context", Integer), ("model", Integer),
                ("prompt_tokens", Integer), ("overhead_ns", Integer), ("threads", Integer),
                ("weight_bytes", Integer), ("kv_bytes", Integer), ("uploaded_bytes", Integer),
                ("upload_ns", Integer), ("waiting_ns", Integer),
            ],
            Self::Misses => &[
                ("step", Integer), ("time_ns", Integer), ("tensor_name", Text),
                ("expert_id", Integer), ("file_offset", Integer), ("size_bytes", Integer),
                ("run", Integer), ("pid", Integer), ("context", Integer), ("model", Integer),
                ("shard", Integer), ("phase", Text),
            ],
            Self::Requests => &[
                ("request", Integer), ("sequence", Integer), ("time_ns", Integer),
                ("prompt_tokens", Integer), ("cached_tokens", Integer),
                ("generated_tokens", Integer), ("first_token_ns", Integer),
                ("duration_ns", Integer), ("longest_gap_ns", Integer), ("drafted_tokens", Integer),
                ("accepted_tokens", Integer), ("queue_ns", Integer), ("run", Integer),
                ("pid", Integer), ("context", Integer), ("model", Integer),
            ],
        }
    }
}

macro_rules! cells {
    ($($value:expr),* $(,)?) => { &[$(Cell::from($value)),*] };
}

/// Turns steps into the rows of one table.
pub(super) struct Tabulator<'a> {
    table: TraceTable,
    pub(super) rows: Box<dyn Rows + 'a>,
    usage: Usage,
    accesses: Vec<Access>,
}

#[rustfmt::skip::macros(cells)]
impl<'a> Tabulator<'a> {
    pub(super) fn new(table: TraceTable, rows: Box<dyn Rows + 'a>) -> Self {
        Self {
            table,
            rows,
            usage: Usage::default(),
            accesses: Vec::new(),
        }
    }

    pub(super) fn step(&mut self, site: Site, costs: &mut Costs) -> io::Result<()> {
        match self.table {
            Accesses => self.accesses(site),
            Experts => self.experts(site),
            Ops => self.ops(site, costs),
            Steps => self.steps(site, costs),
            Misses => self.misses(site),
            Tokens => self.tokens(site),
            Requests => Ok(()),
            Tensors => {
                site.step.accesses(site.info, &mut self.accesses);
                self.usage.add(site.step, &self.accesses, site.info);
                Ok(())
            }
        }
    }

    fn accesses(&mut self, site: Site) -> io::Result<()> {
        let Site { step, info, .. } = site;
        step.accesses(info, &mut self.accesses);
        self.accesses.extend(unnamed_experts(step, info));
        self.accesses.sort_by_key(|access| access.node);
        let starts = node_starts(step);
        for access in &self.accesses {
            let tensor = &info.models[access.model as usize].tensors[access.tensor as usize];
            self.rows.row(cells![
                site.number, site.phase, starts[access.node as usize],
                &step.graph.nodes[access.node as usize].op, &tensor.name, index(access.expert),
                access.file_offset, access.bytes, index(tensor.layer), &tensor.component,
                site.run, site.pid, step.context, access.model, tensor.file + 1, access.node,
                place(access), extent(access, step),
            ])?;
        }
        Ok(())
    }

    pub(super) fn request(&mut self, run: u32, it: &Request, info: &Info) -> io::Result<()> {
        let context = &info.contexts[it.context as usize];
        self.rows.row(cells![
            it.request, it.sequence, it.time_ns, it.prompt_tokens, it.cached_tokens,
            it.generated_tokens, it.first_token_ns, it.duration_ns, it.longest_gap_ns,
            it.drafted_tokens, it.accepted_tokens, it.queue_ns, run,
            info.processes[context.process as usize].pid, it.context, context.model,
        ])
    }

    /// Only the table of tensors waits for this.
    pub(super) fn end_trace(&mut self, run: u32, info: &Info) -> io::Result<()> {
        let usage = std::mem::take(&mut self.usage);
        for (model, table) in (0_u32..)
            .zip(&info.models)
            .filter(|_| self.table == Tensors)
        {
            let uses = usage.tensors(model as usize, table);
            for (tensor, used) in table.tensors.iter().zip(uses) {
                let dim = |axis| tensor.dims.get(axis).copied().unwrap_or(0_u64);
                self.rows.row(cells![
                    &tensor.name, tensor.offset, tensor.size, index(tensor.layer),
                    &tensor.component, tensor.dims.len() as u64, dim(0), dim(1), dim(2), dim(3),
                    used.accesses, used.bytes_read, run, model, tensor.file + 1,
                    named(&tensor.data_type), used.never_read_bytes,
                    &table.files[tensor.file as usize].path,
                ])?;
            }
        }
        Ok(())
    }

    fn experts(&mut self, site: Site) -> io::Result<()> {
        let (step, ids) = (site.step, site.step.token_ids());
        for (number, routing) in step.routing.iter().enumerate() {
            let mut weights = step
                .router_weights
                .get(number)
                .into_iter()
                .flatten()
                .copied();
            for (token, experts) in by_token(step, routing) {
                let entry = token.and_then(|token| step.batch.get(token as usize));
                let id = token.zip(ids).map(|(token, ids)| ids[token as usize]);
                for (rank, &expert) in (0_u32..).zip(experts) {
                    self.rows.row(cells![
                        site.number, token, index(routing.layer), rank, expert, site.run, site.pid,
                        step.context, site.model, entry.map(|entry| entry.sequence),
                        entry.map(|entry| entry.position), site.phase, weights.next(), id,
                    ])?;
                }
            }
        }
        Ok(())
    }

    fn tokens(&mut self, site: Site) -> io::Result<()> {
        let step = site.step;
        for (token, &id) in (0_u32..).zip(step.token_ids().unwrap_or_default()) {
            let entry = step.batch.get(token as usize);
            self.rows.row(cells![
                site.number, token, id, entry.map(|entry| entry.sequence),
                entry.map(|entry| entry.position), site.phase, step.time_ns, site.run, site.pid,
                step.context, site.model,
            ])?;
        }
        Ok(())
    }

    fn ops(&mut self, site: Site, costs: &mut Costs) -> io::Result<()> {
        let step = site.step;
        let starts = node_starts(step);
        let (costs, labels) = costs.of(step, site.info);
        for cost in costs {
            let label = &labels[cost.label];
            for number in cost.node..cost.node + cost.node_count {
                let node = &step.graph.nodes[number as usize];
                // The first of fused nodes carries the time and bytes of all.
                let own = (number == cost.node).then_some(cost);
                let timing = match step.timings[number as usize] {
                    Timing::Measured { .. } => "measured",
                    Timing::Fused => "fused",
                    Timing::NotMeasured => "not_measured",
                };
                let dims = node.result.dims;
                let dim = |axis: usize| (dims != [0; 4]).then_some(dims[axis]);
                self.rows.row(cells![
                    site.number, starts[number as usize], own.and_then(|own| own.time_ns), &node.op,
                    &node.result.name, &node.backend, site.run, site.pid, step.context, site.model,
                    site.phase, number, timing, index(label.layer), &label.component,
                    own.filter(|own| !own.partial).map(|own| own.weight_bytes),
                    own.map(|own| own.kv_bytes), named(&node.result.data_type),
                    dim(0), dim(1), dim(2), dim(3),
                    cost.time_ns.map(|_| step.timer_of(&node.backend).name()),
                ])?;
            }
        }
        Ok(())
    }

    fn steps(&mut self, site: Site, costs: &mut Costs) -> io::Result<()> {
        let step = site.step;
        let (costs, _) = costs.of(step, site.info);
        let total = |part: fn(&Cost) -> u64| costs.iter().map(part).fold(0, u64::saturating_add);
        let handover = Handover::of(step);
        let known = |bytes: u64| costs.iter().all(|cost| !cost.partial).then_some(bytes);
        self.rows.row(cells![
            site.number, site.phase, step.tokens, step.time_ns, step.duration_ns, step.outputs,
            step.major_faults, step.disk_bytes, step.resident_bytes, site.run, site.pid,
            step.context, site.model, step.prompt_tokens, step.overhead_ns, step.threads,
            known(total(|cost| cost.weight_bytes)), total(|cost| cost.kv_bytes),
            known(total(|cost| cost.uploaded_bytes)),
            handover.map(|it| it.upload_ns), handover.map(|it| it.waiting_ns),
        ])
    }

    fn misses(&mut self, site: Site) -> io::Result<()> {
        let step = site.step;
        for miss in step.misses.iter().flatten() {
            let tensor = &site.info.models[miss.model as usize].tensors[miss.tensor as usize];
            self.rows.row(cells![
                site.number, step.time_ns, &tensor.name, index(miss.expert), miss.file_offset,
                miss.bytes, site.run, site.pid, step.context, miss.model, tensor.file + 1,
                site.phase,
            ])?;
        }
        Ok(())
    }
}

/// -1 for none, as in `dump`.
fn index(number: Option<u32>) -> Cell<'static> {
    Cell::Integer(number.map_or(-1, i64::from))
}

fn named(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

/// A node that was not timed gets the last time known before it, so that rows keep their order.
fn node_starts(step: &Step) -> Vec<u64> {
    let (mut start, mut end) = (0, 0);
    let starts = step.timings.iter().map(|&timing| {
        match timing {
            Timing::Measured {
                start_ns,
                duration_ns,
            } => (start, end) = (start_ns, start_ns + duration_ns),
            Timing::NotMeasured => start = end,
            Timing::Fused => {}
        }
        step.time_ns + start
    });
    starts.collect()
}

fn place(access: &Access) -> Option<&'static str> {
    (access.place != Place::Unknown).then(|| access.place.name())
}

/// Whether the offset is where the bytes lie, or only their tensor's.
fn extent(access: &Access, step: &Step) -> &'static str {
    let mut weights = step.graph.nodes[access.node as usize].weights();
    let own = weights.find(|(_, weight)| weight.tensor == access.tensor);
    match own.map(|(_, weight)| weight.extent) {
        Some(Extent::Experts) if access.expert.is_none() => "unnamed_experts",
        Some(Extent::Rows) if step.rows.iter().all(|rows| rows.node != access.node) => {
            "unnamed_rows"
        }
        _ => "exact",
    }
}
