//! A subject from one or more traces of the same model.

use std::collections::{BTreeMap, BTreeSet};

use tokenroof_trace::{Context, Info, Phase, Place, Role, Step};

use super::buffers::Session;
use super::command::CommandLine;
use super::subject::{Site, Subject, Traced};
use super::timing::Timing;
use super::{Caveat, Error, Speeds};
use crate::by_model::ByModel;
use crate::cache::{Items, Run};
use crate::cost::Costs;
use crate::notices;
use crate::outliers::{LeftOut, Sieve, Sifted};

/// With fewer, miss rates say more about the cold start than about the model.
const ENOUGH_TOKENS: u64 = 100;

/// Collects what a plan needs from one trace.
pub struct Recorder {
    max_accesses: usize,
    sieve: Sieve,
    costs: Costs,
    models: ByModel<Recorded>,
}

#[derive(Default)]
struct Recorded {
    items: Option<Items>,
    site_of: Vec<Site>,
    run: Run,
    timing: Timing,
    /// The first step that generated.
    sample: Option<Step>,
    unseen_routing: u64,
    unreplayed_tokens: u64,
}

/// One trace, read to its end.
pub struct Recording {
    location: String,
    info: Info,
    model: usize,
    other_models: usize,
    items: Items,
    sample: Step,
    recorded: Recorded,
    left_out: LeftOut,
}

impl Recorder {
    /// Steps beyond `max_accesses` are timed but not replayed.
    pub fn new(max_accesses: usize) -> Self {
        Self {
            max_accesses,
            sieve: Sieve::default(),
            costs: Costs::default(),
            models: ByModel::default(),
        }
    }

    pub fn add(&mut self, step: &Step, info: &Info) -> Result<(), Error> {
        (self.sieve.push(step, info)).map_or(Ok(()), |sifted| self.count(&sifted, info))
    }

    fn count(&mut self, sifted: &Sifted, info: &Info) -> Result<(), Error> {
        let step = &sifted.step;
        if matches!(step.phase, Phase::Load | Phase::Warmup) || step.tokens == 0 {
            return Ok(());
        }
        let recorded = self.models.of(step, info);
        let model = info.contexts[step.context as usize].model;
        let items = match &mut recorded.items {
            Some(items) => items,
            none => {
                let tensors = &info.models[model as usize].tensors;
                recorded.site_of = Site::of_tensors(tensors);
                none.insert(Items::of(tensors).ok_or(Error::TooLarge)?)
            }
        };
        if !step.routing.iter().all(|routing| routing.complete) {
            recorded.unseen_routing += 1;
            return Ok(());
        }
        let generates = step.phase == Phase::Generate;
        // Prompts may not use up the room before any token is generated.
        let room = self.max_accesses / if recorded.sample.is_some() { 1 } else { 2 };
        if recorded.run.accesses() < room || (generates && recorded.sample.is_none()) {
            recorded.run.add(step, info, items);
        } else if generates {
            recorded.unreplayed_tokens += u64::from(step.tokens);
        }
        if generates && !sifted.is_outlier {
            recorded.sample.get_or_insert_with(|| step.clone());
            let (costs, _) = self.costs.of(step, info);
            recorded.timing.add(step, costs, model, &recorded.site_of);
        }
        Ok(())
    }

    pub fn finish(mut self, location: &str, info: Info) -> Result<Recording, Error> {
        while let Some(sifted) = self.sieve.pop() {
            self.count(&sifted, &info)?;
        }
        let location = location.to_owned();
        let other_models = self.models.len().saturating_sub(1);
        let (model, mut recorded) = self.models.into_main(&info).unwrap_or_default();
        match (recorded.items.take(), recorded.sample.take()) {
            (Some(items), Some(sample)) if recorded.run.accesses() > 0 => Ok(Recording {
                location,
                info,
                model,
                other_models,
                items,
                sample,
                recorded,
                left_out: self.sieve.left_out,
            }),
            _ if recorded.unseen_routing > 0 => Err(Error::NoRouting(location)),
            (_, Some(_)) => Err(Error::NoWeights(location)),
            _ => Err(Error::NoGeneration(location)),
        }
    }
}

impl Recording {
    fn context(&self) -> &Context {
        &self.info.contexts[self.sample.context as usize]
    }

    /// What must be equal for two traces' times to be pooled.
    fn setup(&self) -> impl PartialEq {
        let process = &self.info.processes[self.context().process as usize];
        let machine = &self.info.run.machine.cpu;
        (machine, &process.build, self.sample.threads, self.places())
    }

    fn places(&self) -> Vec<(u32, Place)> {
        let weights = (self.sample.graph.nodes.iter()).flat_map(|node| node.weights());
        let own = weights.filter(|(_, weight)| weight.model == self.context().model);
        own.map(|(_, weight)| (weight.tensor, weight.place))
            .collect()
    }

    fn session(&self, command: &CommandLine) -> Session {
        let (nodes, context) = (&self.sample.graph.nodes, self.context());
        let per_token = self.sample.routing.iter().map(|routing| routing.per_token);
        let experts_used = per_token.max().unwrap_or(1).into();
        let mut session = Session::new(context.length.unwrap_or(0).into(), experts_used);
        session.read_batch_size(command);
        let most = |op: &str, axis: usize| {
            let nodes = nodes.iter().filter(|node| node.op == op);
            nodes.map(|node| node.result.dims[axis]).max()
        };
        let (flash_heads, scored_heads) = (most("FLASH_ATTN_EXT", 1), most("SOFT_MAX", 2));
        session.heads = flash_heads.or(scored_heads).unwrap_or(0);
        session.flash_attention = flash_heads.is_some() || scored_heads.is_none();
        let caching = nodes
            .iter()
            .filter(|node| (node.sources.iter()).any(|source| source.role == Role::KvCache));
        let layers: BTreeSet<_> = caching.filter_map(|node| node.layer).collect();
        let total = |buffers: &BTreeMap<String, u64>| {
            (buffers.values()).fold(0_u64, |sum, &bytes| sum.saturating_add(bytes))
        };
        let each = total(&context.kv_buffers) / layers.len().max(1) as u64;
        session.kv_bytes = layers.into_iter().map(|layer| (layer, each)).collect();
        session.kv_types = command.kv_types().unwrap_or_default();
        session
    }
}

impl Subject {
    /// The first trace sets the machine, the build and the context.
    pub fn of_traces(first: Recording, others: Vec<Recording>) -> Result<Self, Error> {
        let model = first.info.models[first.model].clone();
        let mut timing = first.recorded.timing.clone();
        let mut runs = vec![first.recorded.run.clone()];
        let mut caveats = Vec::new();
        for other in &others {
            let location = other.location.clone();
            let tensors = &other.info.models[other.model].tensors;
            if *tensors != model.tensors {
                return Err(Error::OtherModel(first.location, location));
            }
            if other.setup() == first.setup() {
                timing.merge(&other.recorded.timing);
            } else {
                let trace = location.clone();
                caveats.push(Caveat::OtherSetup { trace });
            }
            let run = &other.recorded.run;
            match runs.iter_mut().find(|known| known.repeats(run)) {
                None => runs.push(run.clone()),
                Some(known) => {
                    if run.accesses() > known.accesses() {
                        known.clone_from(run);
                    }
                    let routes = !other.sample.routing.is_empty();
                    caveats.extend(routes.then_some(Caveat::Repeated { trace: location }));
                }
            }
        }
        caveats.extend(doubts(&first, &others, &runs));

        let process = first.info.processes[first.context().process as usize].clone();
        let session = first.session(&CommandLine::of(&process));
        let mut subject = Self::new(model, first.items.clone(), runs, session);
        let places = first.places();
        for &(tensor, place) in &places {
            let site = subject.site_of[tensor as usize];
            if place == Place::Device {
                subject.sites.entry(site).or_default().traced_on_gpu = true;
            }
        }
        let alike = others.iter().filter(|other| other.setup() == first.setup());
        let ends = alike
            .chain([&first])
            .filter_map(|recording| recording.info.end.as_ref());
        let readings: Vec<_> = ends.map(|end| Speeds::from(&end.speeds)).collect();
        let mut traced = Traced {
            process,
            speeds: Speeds::mean(&readings),
            machine: first.info.run.machine.clone(),
            copies_weights: places.iter().any(|&(_, place)| place == Place::Copied),
            ..Traced::default()
        };
        caveats.extend(timing.share_out(&mut subject.sites, &mut traced));
        subject.traced = Some(traced);
        subject.caveats = caveats;
        Ok(subject)
    }
}

fn doubts(first: &Recording, others: &[Recording], runs: &[Run]) -> Vec<Caveat> {
    let all = || [first].into_iter().chain(others);
    let sum = |count: fn(&Recorded) -> u64| all().map(|trace| count(&trace.recorded)).sum();
    let (steps, tokens) = (sum(|it| it.unseen_routing), sum(|it| it.unreplayed_tokens));
    let generated = runs.iter().map(Run::generated_tokens).sum();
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
    let notices = (notices.into_iter()).map(|text| Caveat::Notice { text });
    caveats.into_iter().flatten().chain(notices).collect()
}
