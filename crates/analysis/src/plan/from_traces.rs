//! A subject from one or more traces of the same model.

use std::collections::BTreeSet;
use std::slice;

use tokenroof_llama::Operator;
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::dialect::Dialect;
use tokenroof_llama::session::Session;
use tokenroof_trace::{Context, Info, ModelTable, Node, Phase, Place, Role, Step};

use super::layer_cache::Cache;
use super::peaks::Widths;
use super::subject::{Site, Subject, Traced};
use super::timing::Timing;
use super::{Caveat, Error, Speeds};
use crate::by_model::ByModel;
use crate::cache::{AccessLog, Items, Simulator};
use crate::cost::Costs;
use crate::notices;
use crate::outliers::{Counter, LeftOut, Sieve, Sifted};

/// With fewer, miss rates say more about the cold start than about the model.
const ENOUGH_TOKENS: u64 = 100;

/// Collects what a plan needs from one trace.
pub type Collector = Sieve<Models>;

#[derive(Clone, Default)]
pub struct Models {
    max_accesses: usize,
    costs: Costs,
    models: ByModel<OfModel>,
}

#[derive(Clone, Default)]
struct OfModel {
    /// `None` if there are too many.
    items: Option<Items>,
    site_of: Vec<Site>,
    run: AccessLog,
    timing: Timing,
    /// The first step that generated.
    sample: Option<Step>,
    unseen_routing: u64,
    unreplayed_tokens: u64,
}

/// One trace, as far as it was read.
pub struct Collected {
    location: String,
    info: Info,
    model: usize,
    other_models: usize,
    items: Items,
    sample: Step,
    seen: OfModel,
    left_out: LeftOut,
}

impl Collector {
    /// Steps beyond `max_accesses` are timed but not replayed.
    pub fn new(max_accesses: usize) -> Self {
        let mut collector = Self::default();
        collector.counter.max_accesses = max_accesses;
        collector
    }

    pub fn snapshot(&self, location: &str, info: &Info) -> Result<Collected, Error> {
        let (settled, location) = (self.settled(info), location.to_owned());
        let models = &settled.counter.models;
        let Some((model, mut seen)) = models.main(info).map(|(model, seen)| (model, seen.clone()))
        else {
            return Err(Error::NoGeneration(location));
        };
        match (seen.items.take(), seen.sample.take()) {
            (None, _) => Err(Error::TooLargeInTrace(location)),
            (Some(items), Some(sample)) if seen.run.accesses() > 0 => Ok(Collected {
                location,
                info: info.clone(),
                model,
                other_models: models.len() - 1,
                items,
                sample,
                seen,
                left_out: settled.left_out,
            }),
            _ if seen.unseen_routing > 0 => Err(Error::NoRouting(location)),
            (_, Some(_)) => Err(Error::NoWeights(location)),
            _ => Err(Error::NoGeneration(location)),
        }
    }
}

impl Counter for Models {
    fn count(&mut self, sifted: &Sifted, info: &Info) {
        let step = &sifted.step;
        if matches!(step.phase, Phase::Load | Phase::Warmup) || step.tokens == 0 {
            return;
        }
        let seen = self.models.of(step, info);
        let model = info.context_of(step).model;
        if seen.site_of.is_empty() {
            let tensors = &info.models[model as usize].tensors;
            (seen.site_of, seen.items) = (Site::of_tensors(tensors), Items::of(tensors));
        }
        let Some(items) = &seen.items else { return };
        if !step.routing.iter().all(|routing| routing.complete) {
            seen.unseen_routing += 1;
            return;
        }
        let generates = step.phase == Phase::Generate;
        // Prompts may not use up the room before any token is generated.
        let room = self.max_accesses / if seen.sample.is_some() { 1 } else { 2 };
        if seen.run.accesses() < room || (generates && seen.sample.is_none()) {
            seen.run.add(step, info, items);
        } else if generates {
            seen.unreplayed_tokens += u64::from(step.tokens);
        }
        if generates && !sifted.is_outlier {
            seen.sample.get_or_insert_with(|| step.clone());
            let (costs, _) = self.costs.of(step, info);
            seen.timing.add(step, costs, model, &seen.site_of);
        }
    }
}

impl Collected {
    pub fn model(&self) -> &ModelTable {
        &self.info.models[self.model]
    }

    pub fn items(&self) -> &Items {
        &self.items
    }

    pub fn simulator(&self) -> Simulator<'_> {
        Simulator::new(&self.items, slice::from_ref(&self.seen.run))
    }

    /// Those that bear on a replay of this trace alone, which has no times.
    pub fn replay_caveats(&self) -> Vec<Caveat> {
        let mut caveats = doubts(slice::from_ref(self), slice::from_ref(&self.seen.run));
        caveats.retain(|caveat| !matches!(caveat, Caveat::Outliers(_)));
        caveats
    }

    fn context(&self) -> &Context {
        self.info.context_of(&self.sample)
    }

    /// What must be equal for two traces' times to be pooled.
    fn setup(&self) -> impl PartialEq {
        let process = &self.info.processes[self.context().process as usize];
        let machine = &self.info.run.machine.cpu;
        (machine, &process.build, self.sample.threads, self.places())
    }

    fn places(&self) -> Vec<(u32, Place)> {
        let weights = self.sample.graph.nodes.iter().flat_map(Node::weights);
        let own = weights.filter(|(_, weight)| weight.model == self.context().model);
        own.map(|(_, weight)| (weight.tensor, weight.place))
            .collect()
    }

    fn command(&self) -> CommandLine {
        let process = &self.info.processes[self.context().process as usize];
        // Ollama starts a server of llama.cpp's, whose flags its user cannot set.
        match Dialect::of(&self.info.run.command) {
            Dialect::Ollama => CommandLine::ollama(),
            _ => process.command_line(),
        }
    }

    /// The heads of the largest node of `operator`, which counts them along `axis`.
    fn heads(&self, operator: Operator, axis: usize) -> Option<u64> {
        let nodes = self.sample.graph.nodes.iter();
        let own = nodes.filter(|node| node.operator() == operator);
        own.map(|node| node.result.dims[axis]).max()
    }

    fn widths(&self) -> Widths {
        let per_token = self.sample.routing.iter().map(|routing| routing.per_token);
        let heads = self.heads(Operator::FlashAttention, 1);
        let heads = heads.or(self.heads(Operator::SoftMax, 2)).unwrap_or(0);
        let tensors = &self.info.models[self.model].tensors;
        Widths::of(tensors, heads, per_token.max().unwrap_or(1).into())
    }

    fn session(&self) -> Session {
        let process = &self.info.processes[self.context().process as usize];
        let command = CommandLine::new(&process.command, process.flags.as_ref());
        let context = self.context().length.unwrap_or(0).into();
        let mut session = Session::of(&command, context, command.kv_types().unwrap_or_default());
        session.cache.flash_attention = self.heads(Operator::FlashAttention, 1).is_some()
            || self.heads(Operator::SoftMax, 2).is_none();
        session
    }

    fn cache(&self) -> Cache {
        let caches = |node: &&Node| node.sources.iter().any(|it| it.role == Role::KvCache);
        let nodes = self.sample.graph.nodes.iter().filter(caches);
        let layers = BTreeSet::from_iter(nodes.filter_map(|node| node.layer));
        let buffers = self.context().kv_buffers.values().copied();
        Cache::even(buffers.fold(0, u64::saturating_add), layers.into_iter())
    }
}

impl Subject {
    /// The first trace sets the machine, the build and the context.
    pub fn of_traces(traces: &[Collected]) -> Result<Self, Error> {
        let (first, others) = traces.split_first().expect("a plan has a trace");
        let model = first.info.models[first.model].clone();
        let mut timing = first.seen.timing.clone();
        let mut runs = vec![first.seen.run.clone()];
        let mut caveats = Vec::new();
        for other in others {
            let trace = || other.location.clone();
            if other.info.models[other.model].tensors != model.tensors {
                return Err(Error::OtherModel(first.location.clone(), trace()));
            }
            match other.setup() == first.setup() {
                true => timing.merge(&other.seen.timing),
                false => caveats.push(Caveat::OtherSetup { trace: trace() }),
            }
            let run = &other.seen.run;
            let Some(known) = runs.iter_mut().find(|known| known.repeats(run)) else {
                runs.push(run.clone());
                continue;
            };
            if run.accesses() > known.accesses() {
                known.clone_from(run);
            }
            let routes = !other.sample.routing.is_empty();
            caveats.extend(routes.then(|| Caveat::Repeated { trace: trace() }));
        }
        caveats.extend(doubts(traces, &runs));

        let tokens = runs.iter().map(AccessLog::generated_tokens).sum::<u64>() as f64;
        let read_bytes = first.items.generating_bytes(&runs).into_iter();
        let read_bytes = read_bytes.map(|bytes| bytes / tokens).collect();
        let mut subject = Self::new(model, first.items.clone(), read_bytes, first.widths());
        subject.runs = runs.into();
        let places = first.places();
        for &(tensor, place) in &places {
            let site = subject.site_of[tensor as usize];
            if place == Place::Device {
                subject.sites.entry(site).or_default().traced_on_gpu = true;
            }
        }
        let alike = traces.iter().filter(|it| it.setup() == first.setup());
        let ends = alike.filter_map(|trace| trace.info.end.as_ref());
        let readings: Vec<_> = ends.map(|end| Speeds::from(&end.speeds)).collect();
        let mut traced = Traced {
            command: first.command(),
            session: first.session(),
            cache: first.cache(),
            speeds: Speeds::mean(&readings),
            machine: first.info.run.machine.clone(),
            copies_weights: places.iter().any(|&(_, place)| place == Place::Copied),
            tokens_per_second: 0.0,
            gpu_seconds: 0.0,
            other_seconds: 0.0,
        };
        caveats.extend(timing.share_out(&mut subject.sites, &mut traced));
        subject.traced = Some(traced);
        Ok(Self { caveats, ..subject })
    }
}

fn doubts(traces: &[Collected], runs: &[AccessLog]) -> Vec<Caveat> {
    let (all, first) = (|| traces.iter(), &traces[0]);
    let sum = |count: fn(&OfModel) -> u64| all().map(|trace| count(&trace.seen)).sum();
    let (steps, tokens) = (sum(|it| it.unseen_routing), sum(|it| it.unreplayed_tokens));
    let generated = runs.iter().map(AccessLog::generated_tokens).sum();
    let few = generated < ENOUGH_TOKENS && !first.sample.routing.is_empty();
    let left_out = LeftOut {
        // A plan says nothing of the start.
        start: false,
        ..all().fold(LeftOut::default(), |sum, trace| sum.and(trace.left_out))
    };
    let caveats = [
        (!left_out.is_empty()).then_some(Caveat::Outliers(left_out)),
        (steps > 0).then_some(Caveat::UnseenRouting { steps }),
        (tokens > 0).then_some(Caveat::NotReplayed { tokens }),
        few.then_some(Caveat::FewTokens { tokens: generated }),
        (first.other_models > 0).then_some(Caveat::OtherModels),
    ];
    let notices: BTreeSet<_> = all().flat_map(|trace| notices::of(&trace.info)).collect();
    let notices = notices.into_iter().map(Caveat::Notice);
    caveats.into_iter().flatten().chain(notices).collect()
}
