//! The six tables. `docs/export.md` describes their columns.

use std::io;

use tokenroof_analysis::cost::{Cost, Costs};
use tokenroof_analysis::routing::by_token;
use tokenroof_analysis::usage::{Usage, unnamed_experts};
use tokenroof_trace::{Access, Extent, Info, Place, Step, Timing};

use super::rows::Kind::{Integer, Text};
use super::rows::{Cell, Column, Rows};
use super::{Exporter, Run};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Accesses,
    Tensors,
    Experts,
    Ops,
    Steps,
    Misses,
}

impl Table {
    /// Whether `start` begins with the header of any table.
    pub fn heads_csv(start: &[u8]) -> bool {
        let header = String::from_utf8_lossy(start);
        Self::has_columns(&Vec::from_iter(
            header.lines().take(1).flat_map(|line| line.split(',')),
        ))
    }

    pub(super) fn has_columns(names: &[&str]) -> bool {
        use Table::{Accesses, Experts, Misses, Ops, Steps, Tensors};
        let has = |table: &Self| table.columns().iter().map(|column| &column.0).eq(names);
        [Accesses, Tensors, Experts, Ops, Steps, Misses]
            .iter()
            .any(has)
    }

    #[rustfmt::skip]
    pub(super) fn columns(self) -> &'static [Column] {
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
            ],
            Self::Ops => &[
                ("step", Integer), ("time_ns", Integer), ("duration_ns", Integer), ("op", Text),
                ("name", Text), ("backend", Text), ("run", Integer), ("pid", Integer),
                ("context", Integer), ("model", Integer), ("phase", Text), ("node", Integer),
                ("timing", Text), ("layer_id", Integer), ("component_type", Text),
                ("weight_bytes", Integer), ("kv_bytes", Integer), ("type", Text),
                ("dim0", Integer), ("dim1", Integer), ("dim2", Integer), ("dim3", Integer),
            ],
            Self::Steps => &[
                ("step", Integer), ("phase", Text), ("tokens", Integer), ("time_ns", Integer),
                ("duration_ns", Integer), ("outputs", Integer), ("major_faults", Integer),
                ("disk_bytes", Integer), ("resident_bytes", Integer), ("run", Integer),
                ("pid", Integer), ("context", Integer), ("model", Integer),
                ("prompt_tokens", Integer), ("overhead_ns", Integer), ("threads", Integer),
                ("weight_bytes", Integer), ("kv_bytes", Integer), ("uploaded_bytes", Integer),
            ],
            Self::Misses => &[
                ("step", Integer), ("time_ns", Integer), ("tensor_name", Text),
                ("expert_id", Integer), ("file_offset", Integer), ("size_bytes", Integer),
                ("run", Integer), ("pid", Integer), ("context", Integer), ("model", Integer),
                ("shard", Integer), ("phase", Text),
            ],
        }
    }
}

macro_rules! cells {
    ($($value:expr),* $(,)?) => { &[$(Cell::from($value)),*] };
}

/// Turns steps into the rows of one table.
pub struct Tabulator<R> {
    table: Table,
    rows: R,
    costs: Costs,
    usage: Usage,
    accesses: Vec<Access>,
}

/// A step, and where it ran.
#[derive(Clone, Copy)]
struct Site<'a> {
    number: u64,
    step: &'a Step,
    info: &'a Info,
    phase: &'a str,
    run: u32,
    pid: u32,
    model: u32,
}

impl<R: Rows> Exporter for Tabulator<R> {
    fn step(&mut self, run: Run, number: u64, step: &Step, info: &Info) -> io::Result<()> {
        let context = &info.contexts[step.context as usize];
        let site = Site {
            number,
            step,
            info,
            phase: step.phase.name(),
            run: run.number,
            pid: info.processes[context.process as usize].pid,
            model: context.model,
        };
        match self.table {
            Table::Accesses => self.accesses(site),
            Table::Experts => self.experts(site),
            Table::Ops => self.ops(site),
            Table::Steps => self.steps(site),
            Table::Misses => self.misses(site),
            Table::Tensors => {
                step.accesses(info, &mut self.accesses);
                self.usage.add(step, &self.accesses, info);
                Ok(())
            }
        }
    }

    fn end_run(&mut self, run: Run, info: &Info) -> io::Result<()> {
        if self.table == Table::Tensors {
            self.tensors(run.number, info)?;
        }
        (self.costs, self.usage) = Default::default();
        Ok(())
    }

    fn finish(self) -> io::Result<()> {
        self.rows.finish()
    }
}

#[rustfmt::skip::macros(cells)]
impl<R: Rows> Tabulator<R> {
    pub fn new(table: Table, rows: R) -> Self {
        Self {
            table,
            rows,
            costs: Costs::default(),
            usage: Usage::default(),
            accesses: Vec::new(),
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

    fn tensors(&mut self, run: u32, info: &Info) -> io::Result<()> {
        for (model, table) in (0_u32..).zip(&info.models) {
            for (tensor, used) in table
                .tensors
                .iter()
                .zip(self.usage.tensors(model as usize, table))
            {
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
        let step = site.step;
        for routing in &step.routing {
            for (token, experts) in by_token(step, routing) {
                let entry = token.and_then(|token| step.batch.get(token as usize));
                for (rank, &expert) in (0_u32..).zip(experts) {
                    self.rows.row(cells![
                        site.number, token, index(routing.layer), rank, expert, site.run, site.pid,
                        step.context, site.model, entry.map(|entry| entry.sequence),
                        entry.map(|entry| entry.position), site.phase,
                    ])?;
                }
            }
        }
        Ok(())
    }

    fn ops(&mut self, site: Site) -> io::Result<()> {
        let step = site.step;
        let starts = node_starts(step);
        let (costs, labels) = self.costs.of(step, site.info);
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
                let dim = |axis: usize| {
                    Some(node.result.dims[axis]).filter(|_| node.result.dims != [0; 4])
                };
                self.rows.row(cells![
                    site.number, starts[number as usize], own.and_then(|own| own.time_ns), &node.op,
                    &node.result.name, &node.backend, site.run, site.pid, step.context, site.model,
                    site.phase, number, timing, index(label.layer), &label.component,
                    own.filter(|own| !own.partial).map(|own| own.weight_bytes),
                    own.map(|own| own.kv_bytes), named(&node.result.data_type),
                    dim(0), dim(1), dim(2), dim(3),
                ])?;
            }
        }
        Ok(())
    }

    fn steps(&mut self, site: Site) -> io::Result<()> {
        let step = site.step;
        let (costs, _) = self.costs.of(step, site.info);
        let total = |part: fn(&Cost) -> u64| costs.iter().map(part).fold(0, u64::saturating_add);
        let known = |bytes: u64| costs.iter().all(|cost| !cost.partial).then_some(bytes);
        self.rows.row(cells![
            site.number, site.phase, step.tokens, step.time_ns, step.duration_ns, step.outputs,
            step.major_faults, step.disk_bytes, step.resident_bytes, site.run, site.pid,
            step.context, site.model, step.prompt_tokens, step.overhead_ns, step.threads,
            known(total(|cost| cost.weight_bytes)), total(|cost| cost.kv_bytes),
            known(total(|cost| cost.uploaded_bytes)),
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
    match access.place {
        Place::Mapped => Some("mapped"),
        Place::Copied => Some("copied"),
        Place::Device => Some("device"),
        Place::Uploaded => Some("uploaded"),
        Place::Unknown => None,
    }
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
