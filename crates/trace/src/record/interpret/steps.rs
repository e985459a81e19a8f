//! Makes a step of the probe's record of one, and the facts that it is the first to need.

use std::collections::HashMap;
use std::rc::Rc;

use tokenroof_probe::records::{self as raw, Address, Usage};

use super::graphs::{self, Joined, Router};
use super::pages::{self, Runs};
use super::phases::{Content, History, is_language_model, token_ids};
use super::{Context, Interpreter, Output, Slot, timings};
use crate::{
    Event, Extent, Fact, Happening, Load, ModelTable, Paged, Phase, Place, Routing, Rows, Step,
};

/// A step with the times and counts between two moments.
fn spanning(start: Usage, end: Usage, output: &Output) -> Step {
    Step {
        time_ns: output.since_start(start.time_ns),
        duration_ns: end.time_ns.saturating_sub(start.time_ns),
        major_faults: Some(end.major_faults.saturating_sub(start.major_faults)),
        disk_bytes: Some(end.disk_bytes.saturating_sub(start.disk_bytes)),
        ..Step::default()
    }
}

fn routing(router: &Router, choices: &mut [Option<Vec<u32>>]) -> Routing {
    let choice = choices.get_mut(router.number as usize);
    let experts = choice.and_then(Option::take);
    let experts = experts.filter(|ids| ids.iter().all(|&id| id < router.expert_count));
    Routing {
        layer: router.layer,
        per_token: router.per_token,
        complete: experts.is_some(),
        experts: experts.unwrap_or_default(),
    }
}

fn weights(router: &Router, routing: &Routing, bits: &[Option<Vec<u32>>]) -> Vec<f32> {
    let bits = bits.get(router.number as usize).into_iter().flatten();
    let bits = bits.filter(|bits| bits.len() == routing.experts.len());
    bits.flatten().copied().map(f32::from_bits).collect()
}

impl Interpreter {
    pub(super) fn step(&mut self, mut raw: raw::Step, output: &mut Output) {
        let Some(joined) = self.joined_graph(&raw, output) else {
            return;
        };
        let in_call = self.calls.get(&raw.thread).map(|call| call.context);
        let key = in_call.or(joined.cache).unwrap_or(raw.scheduler);
        if in_call.is_none() {
            self.held.settle(raw.thread);
        }
        if !self.contexts.contains_key(&key) {
            let context = self.begin_context(key, &joined, raw.thread, output);
            self.contexts.insert(key, context);
        }
        let (Some(context), mut call) =
            (self.contexts.get_mut(&key), self.calls.get_mut(&raw.thread))
        else {
            return;
        };

        let lookups = raw.lookups.iter().filter_map(|(index, numbers)| {
            let node = joined.indices.binary_search(index).ok()? as u32;
            let numbers = numbers.clone();
            Some(Rows { node, numbers })
        });
        let mut rows: Vec<_> = lookups.collect();
        // Those of speech and image models are not the tokens that any figure is about.
        let is_of_text = call.is_some() || is_language_model(&joined.graph);
        let tokens = token_ids(&joined.graph, &rows);
        let (batch, history) = (call.as_mut().map(|it| &mut it.batch), &mut context.history);
        let content = match is_of_text {
            true => Content::of(&joined.graph, tokens, &raw.positions, batch, history),
            false => Content::default(),
        };
        if !output.records_tokens {
            rows.clear();
        }
        let warms_up =
            self.warming_up.contains(&key) || (self.warms_up_silently && !context.was_cleared);
        let mut phase = Phase::Warmup;
        if !warms_up {
            phase = content.phase();
            context.tokens += u64::from(content.tokens);
        }
        let route = |router| routing(router, &mut raw.choices);
        let mut step = Step {
            graph: joined.graph.clone(),
            timings: timings::of_nodes(&joined.indices, &raw.parts, &raw.marks, &raw.spans),
            context: context.number,
            phase,
            tokens: content.tokens,
            outputs: content.outputs,
            prompt_tokens: content.prompt_tokens,
            batch: content.batch,
            threads: raw.threads,
            rows,
            routing: joined.routers.iter().map(route).collect(),
            ..spanning(raw.start, raw.end, output)
        };
        if output.records_router_weights {
            let routers = joined.routers.iter().zip(&step.routing);
            let read = |(router, routing)| weights(router, routing, &raw.weights);
            step.router_weights = routers.map(read).collect();
            let mut routers = step.routing.iter().zip(&step.router_weights);
            if routers.any(|(routing, weights)| weights.len() < routing.experts.len()) {
                output.notice(
                    "some routers' weights could not be read, and are left empty".to_owned(),
                );
            }
        }
        self.samples.apply(&raw, &joined.indices, &mut step);
        if let Some(call) = call {
            step.overhead_ns = Some(raw.start.time_ns.saturating_sub(call.counted_ns));
            step.ends_call = Some(false);
            (call.counted_ns, call.has_steps) = (raw.end.time_ns, true);
        }
        step.events.extend(raw.paging.map(|paging| Event {
            time_ns: step.time_ns,
            what: Happening::Paged(Paged {
                budget: paging.budget,
                missed_bytes: paging.missed_bytes,
                waited_ns: paging.waited_ns,
            }),
        }));
        let load = context.load;
        self.add_pages(&mut step, &raw, load, output);
        self.last_context.insert(raw.thread, key);
        self.held.push(step, raw.thread, raw.end.time_ns);
    }

    fn joined_graph(&mut self, step: &raw::Step, output: &mut Output) -> Option<Rc<Joined>> {
        let slot = self.graphs.get_mut(&(step.scheduler, step.slot))?;
        let joined = match slot {
            Slot::Joined(joined) => return Some(Rc::clone(joined)),
            Slot::Raw(graph) => {
                self.loads.caches.extend(graphs::unnamed_caches(graph));
                Rc::new(graphs::join(graph, &step.parts, &self.loads, output))
            }
        };
        *slot = Slot::Joined(Rc::clone(&joined));
        Some(joined)
    }

    fn begin_context(
        &mut self,
        key: Address,
        joined: &Joined,
        thread: Address,
        output: &mut Output,
    ) -> Context {
        let process = self.process_number(output);
        let load = joined.load.map(|load| &mut self.loads.loads[load]);
        let model = match &load {
            Some(load) => output.model_number(load.table),
            None => output.nameless_model(),
        };
        let number = output.info.contexts.len() as u32;
        let length = self.calls.get(&thread).and_then(|call| call.context_length);
        let weight_buffers = load.as_ref().map(|load| load.buffers.clone());
        let made = self.made.get(&key);
        output.fact(Fact::Context(crate::Context {
            process,
            model,
            length: length.or(joined.cache_length),
            slots: made.and_then(|made| made.raw.sequences),
            is_draft: Some(made.is_some_and(|made| made.is_draft)),
            made_ns: made.map(|made| output.since_start(made.raw.end_ns)),
            making_ns: made.map(|made| made.raw.end_ns - made.raw.start_ns),
            weight_buffers: weight_buffers.unwrap_or_default(),
            kv_buffers: joined.kv_buffers.clone(),
            compute_buffers: joined.compute_buffers.clone(),
        }));
        if let Some(load) = load.filter(|load| !load.is_written) {
            load.is_written = true;
            let (table, arrived) = (&output.tables[load.table], load.arrived.take());
            let step = Step {
                context: number,
                phase: Phase::Load,
                resident_bytes: load.resident_bytes.map(|bytes| within(bytes, &table.model)),
                misses: arrived.map(|runs| pages::misses(table, model, runs)),
                ..spanning(load.start, load.end, output)
            };
            if step.misses.is_none() && output.is_traced {
                output.notice("resident bytes and misses are not measured: Linux tells them only to a user who owns the model's file or may write it".to_owned());
            }
            output.fact(Fact::Load(Load {
                process,
                model,
                time_ns: step.time_ns,
                duration_ns: step.duration_ns,
                major_faults: step.major_faults,
                disk_bytes: step.disk_bytes,
            }));
            self.held.push(step, thread, load.end.time_ns);
        }
        Context {
            number,
            load: joined.load,
            history: History::default(),
            tokens: 0,
            was_cleared: false,
        }
    }

    fn add_pages(
        &mut self,
        step: &mut Step,
        raw: &raw::Step,
        load: Option<usize>,
        output: &Output,
    ) {
        // Readahead that the last step started may have finished after it.
        let mut arrived = self.residency.apply(&raw.pages_before);
        let read_disk = step.disk_bytes > Some(0);
        if !std::mem::replace(&mut self.last_step_read_disk, read_disk) {
            arrived.clear();
        }
        let load = load.map(|load| &self.loads.loads[load]);
        let mut runs = HashMap::<u32, Runs>::new();
        if let Some(load) = load.filter(|_| read_disk) {
            // What the step read and was not there came from disk, even if it has left again.
            let (table, mut accesses) = (&output.tables[load.table], Vec::new());
            step.accesses(&output.info, &mut accesses);
            accesses.retain(|access| {
                let mut weights = step.graph.nodes[access.node as usize].weights();
                Some(access.model) == table.number
                    && access.place == Place::Mapped
                    && weights.all(|(_, weight)| weight.extent != Extent::Rows)
            });
            for access in accesses {
                let file = load.files[table.model.tensors[access.tensor as usize].file as usize];
                let bytes = access.file_offset..access.file_offset + access.bytes;
                self.residency
                    .add_absent(file, bytes, runs.entry(file).or_default());
            }
        }
        let after = self.residency.apply(&raw.pages_after);
        for (file, more) in arrived.into_iter().chain(after) {
            runs.entry(file).or_default().extend(more);
        }

        let Some(load) = load else { return };
        let table = &output.tables[load.table];
        let Some(model) = table.number else { return };
        if !load.files.iter().any(|it| raw.mapped_files.contains(it)) {
            // The weights were copied, and the file is not read again.
            step.misses = Some(Vec::new());
        } else if let Some(bytes) = self.residency.resident_bytes(&load.files) {
            step.resident_bytes = Some(within(bytes, &table.model));
            let runs_of = |file| runs.remove(file).unwrap_or_default();
            let runs = load.files.iter().map(runs_of);
            let mut misses = pages::misses(table, model, runs.collect());
            if !output.records_tokens && !misses.is_empty() {
                pages::hide_rows(&mut misses, &step.graph, &table.model);
            }
            step.misses = Some(misses);
        }
    }
}

/// A file's last page is not full.
fn within(bytes: u64, model: &ModelTable) -> u64 {
    bytes.min(model.files.iter().filter_map(|file| file.len).sum())
}
