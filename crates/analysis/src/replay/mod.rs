//! A traced run's distinct operators as cases for `bench`, each with its count and its time.

mod cases;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokenroof_llama::{is_cpu_backend, is_repacking_buffer};
use tokenroof_trace::{Graph, Info, Phase, Step};

use self::cases::{Circumstances, request_for};
use crate::by_model::ByModel;
use crate::cost::{Costs, filled_cells};
use crate::model::CountedCase;
use crate::model_cases::{ModelCases, Unreplayed};
use crate::outliers::{Counter, Sieve, Sifted};

/// A server meets ever new shapes, and those that took least time make way.
const MOST_SHAPES: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("the trace has no prompt and no generated token; record a run that reaches one")]
pub struct NothingToReplay;

pub struct Replay {
    pub cases: ModelCases,
    pub threads: Option<u32>,
    /// A step that ran with another number of threads, and that number.
    pub left_out: Option<(&'static str, u32)>,
    /// The other back ends on which products ran.
    pub elsewhere: BTreeSet<String>,
}

pub type Replayer = Sieve<Replayed>;

#[derive(Clone, Default)]
pub struct Replayed {
    costs: Costs,
    models: ByModel<BTreeMap<Phase, Shapes>>,
}

#[derive(Clone, Default)]
struct Shapes {
    groups: Vec<Alike>,
    time_ns: u64,
}

/// Steps with one graph, and sums over them.
#[derive(Clone)]
struct Alike {
    first: Step,
    /// The latest's, which the next most likely shares.
    graph: Arc<Graph>,
    steps: u64,
    time_ns: u64,
    /// For each of a step's costs.
    times_ns: Vec<Option<u64>>,
    positions: u64,
    filled_cells: u64,
    used_experts: f64,
}

impl Counter for Replayed {
    fn count(&mut self, sifted: &Sifted, info: &Info) {
        let step = &sifted.step;
        if sifted.is_outlier || !matches!(step.phase, Phase::Prompt | Phase::Generate) {
            return;
        }
        let (costs, _) = self.costs.of(step, info);
        let shapes = self.models.of(step, info).entry(step.phase).or_default();
        shapes.time_ns += step.duration_ns;
        let groups = &mut shapes.groups;
        let is_alike = |it: &Alike| {
            (it.first.threads, it.times_ns.len()) == (step.threads, costs.len())
                && (Arc::ptr_eq(&it.graph, &step.graph) || it.graph == step.graph)
        };
        let place = groups.iter().rposition(is_alike).unwrap_or_else(|| {
            if groups.len() == MOST_SHAPES {
                groups.sort_by_key(|group| group.time_ns);
                groups.remove(0);
            }
            groups.push(Alike {
                first: step.clone(),
                graph: step.graph.clone(),
                steps: 0,
                time_ns: 0,
                times_ns: vec![Some(0); costs.len()],
                positions: 0,
                filled_cells: 0,
                used_experts: 0.0,
            });
            groups.len() - 1
        });
        let group = &mut groups[place];
        (group.graph, group.steps) = (step.graph.clone(), group.steps + 1);
        group.time_ns += step.duration_ns;
        for (sum, cost) in group.times_ns.iter_mut().zip(costs) {
            *sum = sum.zip(cost.time_ns).map(|(sum, time_ns)| sum + time_ns);
        }
        let ends = step.batch.iter().map(|token| u64::from(token.position) + 1);
        group.positions += ends.max().unwrap_or(0);
        group.filled_cells += filled_cells(&step.batch).unwrap_or(0);
        let routed = step.routing.iter().filter(|routing| routing.complete);
        group.used_experts +=
            tokenroof_stats::mean(routed.map(|it| it.chosen().len() as f64)).unwrap_or(0.0);
    }
}

impl Replayer {
    /// For the prompt and for generation, the kind of step that the largest model spent longest in.
    /// A benchmark has one number of threads, which is `threads` or else that of the longer phase.
    /// A traced time is kept only if its operator ran on `backend`.
    pub fn snapshot(
        &self,
        info: &Info,
        threads: Option<u32>,
        backend: &str,
    ) -> Result<Replay, NothingToReplay> {
        let settled = self.settled(info).counter;
        let (_, phases) = settled.models.main(info).ok_or(NothingToReplay)?;
        let mains = Vec::from_iter(phases.iter().filter_map(|(&phase, shapes)| {
            Some((
                phase,
                shapes,
                shapes.groups.iter().max_by_key(|it| it.time_ns)?,
            ))
        }));
        let longest = mains.iter().max_by_key(|(_, shapes, _)| shapes.time_ns);
        let threads = threads.or(longest.and_then(|(.., group)| group.first.threads));
        let is_as_traced = mains.iter().any(|(.., it)| it.first.threads == threads);
        let (mut cases, mut left_out) = (ModelCases::in_own_types(), None);
        let mut elsewhere = BTreeSet::new();
        for (phase, shapes, group) in mains {
            let name = if phase == Phase::Prompt {
                "prompt"
            } else {
                "generation"
            };
            if let Some(own) =
                (group.first.threads).filter(|&own| is_as_traced && Some(own) != threads)
            {
                left_out = Some((name, own));
                continue;
            }
            let tokens = u64::from(group.first.tokens);
            let cached = (group.positions / group.steps).saturating_sub(tokens);
            let (calls, unreplayed) = group.calls(info, backend);
            let nodes = group
                .first
                .graph
                .nodes
                .iter()
                .filter(|it| it.operator().is_product());
            let others = nodes
                .map(|it| &it.backend)
                .filter(|it| !is_same_side(it, backend));
            elsewhere.extend(others.cloned());
            let step = cases.add_step(name, tokens, cached, calls);
            step.unreplayed.extend(unreplayed);
            step.share_of_phase = Some(group.time_ns as f64 / shapes.time_ns.max(1) as f64);
        }
        Ok(Replay {
            cases,
            threads,
            left_out,
            elsewhere,
        })
    }
}

fn is_same_side(traced: &str, replayed: &str) -> bool {
    traced.eq_ignore_ascii_case(replayed) || is_cpu_backend(traced) && is_cpu_backend(replayed)
}

impl Alike {
    fn calls(&self, info: &Info, backend: &str) -> (Vec<CountedCase>, Vec<Unreplayed>) {
        let mut buffers = info.context_of(&self.first).weight_buffers.keys();
        let circumstances = Circumstances {
            repacks: buffers.any(|name| is_repacking_buffer(name)),
            filled_cells: self.filled_cells / self.steps,
            used_experts: (self.used_experts / self.steps as f64).round() as u64,
        };
        let (mut calls, mut unreplayed, mut costs) = (Vec::new(), Vec::new(), Costs::default());
        let (costs, labels) = costs.of(&self.first, info);
        let pieces = costs
            .iter()
            .zip(&self.times_ns)
            .flat_map(|(cost, time_ns)| {
                let (label, nodes) = (&labels[cost.label], cost.nodes(&self.first.graph));
                let traced_ns = time_ns
                    .filter(|_| is_same_side(&label.backend, backend))
                    .map(|it| it / self.steps);
                // A device times more as one than `bench` can run as one.
                match nodes.len() > 1 && request_for(&label.op, nodes, circumstances).is_none() {
                    true if !label.is_on_cpu() => {
                        Vec::from_iter(nodes.chunks(1).map(|it| (&it[0].op, it, None, false)))
                    }
                    _ => vec![(&label.op, nodes, traced_ns, label.is_on_blas())],
                }
            });
        for (op, nodes, traced_ns, is_on_blas) in pieces {
            match request_for(op, nodes, circumstances).filter(|_| !is_on_blas) {
                Some((operator, arguments)) => CountedCase {
                    traced_ns,
                    ..CountedCase::once(op, operator, arguments)
                }
                .add_to(&mut calls),
                None => unreplayed.push(Unreplayed {
                    name: op.clone(),
                    refusal: is_on_blas.then(|| "it ran on BLAS".to_owned()),
                    traced_ns,
                }),
            }
        }
        (calls, unreplayed)
    }
}
