//! Finds the placement and the context that fit, and has llama.cpp confirm them.

use std::path::Path;

use tokenroof_llama::allocation::{Allocations, Unanswered};
use tokenroof_llama::command::{CommandLine, Setting};
use tokenroof_llama::dialect::Dialect;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::kv_cache::USUAL_CONTEXT;
use tokenroof_llama::program;
use tokenroof_llama::redact::file_name;
use tokenroof_llama::session::Session;

use super::footprint::{Companions, Correction, Sides, Sizes};
use super::layer_cache::Cache;
use super::placement::{self, Placement, Split};
use super::room::{GPU_RESERVE, Room};
use super::{Caveat, Companion, Context, Error, Options, Subject};

/// llama.cpp rounds a slot's context up to a multiple of this.
const CONTEXT_STEP: u64 = 256;
pub(super) const SHORTEST_USEFUL_CONTEXT: u64 = 512;
/// Each starts llama.cpp once. The second nearly always confirms the first's correction.
const MOST_QUESTIONS: usize = 6;

/// Gives llama.cpp's allocations for the settings of a command.
pub type Ask<'a> = &'a mut dyn FnMut(&CommandLine) -> Result<Allocations, Unanswered>;

/// A subject on a machine, with the user's command.
#[derive(Clone)]
pub(super) struct Planner<'a> {
    pub(super) subject: &'a Subject,
    pub(super) options: &'a Options,
    pub(super) room: Room<'a>,
    pub(super) command: CommandLine,
    /// What the advice calls the model.
    pub(super) model: &'a str,
    /// For the longest context, it has the trained one.
    pub(super) session: Session,
    pub(super) correction: Correction,
}

#[derive(Clone)]
pub(super) struct Fit {
    pub(super) session: Session,
    pub(super) cache: Cache,
    pub(super) placement: Placement,
    pub(super) sides: Sides,
}

impl<'a> Planner<'a> {
    pub(super) fn new(subject: &'a Subject, options: &'a Options) -> Result<Self, Error> {
        let traced = subject.traced.as_ref().map(|traced| traced.command.clone());
        let mut command = options.command.clone().or(traced).unwrap_or_default();
        if command.words.is_empty() {
            command.words.push(program::USUAL.to_owned());
        }
        let own = subject
            .model
            .files
            .first()
            .map_or("MODEL", |file| &file.path);
        let path = options.model_path.as_deref().unwrap_or(own);
        // A traced path may be relative to a wrapper's folder, or the file may have moved.
        let has_moved = options.command.is_none() && Path::new(path).is_absolute();
        // llama.cpp's `-m` takes no URL.
        let model = if path.contains("://") {
            file_name(path)
        } else {
            path
        };
        if options.replaces_model {
            command = command.without(&[Knob::RemoteModel, Knob::RemoteFile]);
        }
        command.name_model(model, has_moved || options.replaces_model);
        Ok(Self {
            subject,
            options,
            room: Room::of(subject, options),
            session: session(subject, options, &command)?,
            command,
            model,
            correction: Correction::default(),
        })
    }

    fn sizes(&self, session: Session) -> Sizes<'_> {
        let mut companions = Companions::default();
        if self.command.drafts_itself() {
            companions.spread = self.subject.drafting_bytes(&session);
        }
        for companion in &self.options.companions {
            let sum = match companion {
                _ if companion.stays_on_host(&self.command) => &mut companions.on_host,
                Companion::Draft(_) => &mut companions.spread,
                Companion::Projector(_) => &mut companions.on_first_gpu,
            };
            *sum = sum.saturating_add(companion.bytes(&session, &self.command));
        }
        Sizes {
            subject: self.subject,
            session,
            cache: self.subject.cache(&session.cache).unwrap_or_default(),
            companions,
            correction: &self.correction,
        }
    }

    pub(super) fn fit(&self) -> Fit {
        match self.options.context {
            Some(Context::Longest) => self.longest(),
            _ => self.fit_at(self.session.cache.context),
        }
    }

    pub(super) fn fit_at(&self, context: u64) -> Fit {
        let mut session = self.session;
        session.cache.context = context;
        let sizes = self.sizes(session);
        let placement = match self.options.gpus {
            Some(_) => Placement::Split(self.best_split(&sizes)),
            None => Placement::Traced,
        };
        Fit {
            session,
            sides: sizes.sides(&placement),
            cache: sizes.cache,
            placement,
        }
    }

    fn best_split(&self, sizes: &Sizes) -> Split {
        let mut splits = placement::splits(self.subject, &self.command, self.room.gpus.len());
        let nothing = splits.pop().expect("the last puts nothing on a GPU");
        let share_out = |split: &Split| self.share_out(split.clone(), sizes);
        // The first needs no room for uploads, so it may fit where the second does not.
        splits.first().and_then(share_out).unwrap_or_else(|| {
            let first = splits.partition_point(|split| share_out(split).is_none());
            splits.get(first).and_then(share_out).unwrap_or(nothing)
        })
    }

    /// Gives the split's layers to the GPUs. Each has a stretch of them, so they fill up from the
    /// end with the faster GPU. `None` if they do not hold all.
    fn share_out(&self, mut split: Split, sizes: &Sizes) -> Option<Split> {
        let gpus = self.room.gpus;
        let mut order = Vec::from_iter(0..gpus.len());
        if gpus.last()?.bytes_per_second > gpus[0].bytes_per_second {
            order.reverse();
        }
        let sides = |split: &Split| sizes.sides(&Placement::Split(split.clone()));
        let mut left = split.gpu_layers();
        split.layers_by_gpu[order[0]] = left;
        for pair in order.windows(2) {
            let mut holds = |layers: u32| {
                split.layers_by_gpu[pair[0]] = layers;
                split.layers_by_gpu[pair[1]] = left - layers;
                self.room.holds_on_gpu(pair[0], &sides(&split))
            };
            let most = Vec::from_iter(1..=left).partition_point(|&layers| holds(layers)) as u32;
            holds(most);
            left -= most;
        }
        self.room.holds_on_gpus(&sides(&split)).then_some(split)
    }

    /// The longest context, up to the trained one, that is placed as well as the shortest.
    fn longest(&self) -> Fit {
        let streams = self.session.streams();
        let trained = self.session.cache.context;
        let shortest = self.fit_at(trained.min(SHORTEST_USEFUL_CONTEXT * streams));
        let (split, fits) = (shortest.placement.split(), self.holds(&shortest));
        let is_as_good = |fit: &Fit| {
            let keeps = |has: fn(&Split) -> bool| {
                !split.is_some_and(has) || fit.placement.split().is_some_and(has)
            };
            self.holds(fit) && keeps(Split::is_whole) && keeps(|it| it.first_gpu_layer == 0)
        };
        let step = CONTEXT_STEP * streams;
        let (mut best, mut beyond) = (shortest.clone(), trained.div_ceil(step) + 1);
        let mut within = best.session.cache.context / step;
        while fits && within + 1 < beyond {
            let middle = within.midpoint(beyond);
            match self.fit_at(trained.min(middle * step)) {
                fit if is_as_good(&fit) => (best, within) = (fit, middle),
                _ => beyond = middle,
            }
        }
        best
    }

    /// Whether every weight and buffer has a place in memory.
    pub(super) fn holds(&self, fit: &Fit) -> bool {
        self.room.holds_on_host(&fit.sides) && self.room.holds_on_gpus(&fit.sides)
    }

    /// The best fit that llama.cpp's own figures bear out, and why it is an estimate if it is one.
    pub(super) fn confirmed(&mut self, ask: Ask) -> (Fit, Option<Caveat>) {
        let (mut fit, mut best, mut tried) = (self.fit(), None, Vec::new());
        let mut doubt = Caveat::Estimated;
        if fit.placement == Placement::Traced && fit.sides.on_gpus().total_bytes > 0 {
            return (fit, Some(doubt));
        }
        for _ in 0..MOST_QUESTIONS {
            let mut settings = self.settings(&fit);
            settings.extend(
                self.command
                    .setting(Knob::Context, fit.session.cache.context),
            );
            if fit.placement == Placement::Traced {
                settings.extend(self.command.setting(Knob::Devices, "none"));
            }
            let answer = match ask(&self.command.changed(&settings)) {
                Ok(answer) => answer,
                Err(Unanswered::NotAsked) => break,
                Err(Unanswered::Failed(complaint)) => {
                    doubt = Caveat::Unanswered { complaint };
                    break;
                }
            };
            let estimated = self.sizes(fit.session).estimate(&fit.placement);
            let lacks_gpus = !estimated.has_devices_of(&answer);
            fit.sides = estimated.answered(&answer);
            let answered = fit.sides.clone();
            self.correction = Correction {
                estimated,
                answered,
            };
            let key = |fit: &Fit| (fit.session.cache.context, fit.placement.clone());
            let next = self.fit();
            let is_too_long = fit.session.cache.context > next.session.cache.context;
            if self.room.holds_on_gpus(&fit.sides) && !is_too_long {
                let doubt = lacks_gpus.then_some(Caveat::AskedWithoutGpus);
                best = Some((fit.clone(), doubt, self.correction.clone()));
            }
            tried.push(key(&fit));
            fit = next;
            if tried.contains(&key(&fit)) {
                break;
            }
        }
        let Some((fit, doubt, correction)) = best else {
            return (fit, Some(doubt));
        };
        self.correction = correction;
        (fit, doubt)
    }

    /// What the command needs to have the fit's placement and KV cache.
    pub(super) fn settings(&self, fit: &Fit) -> Vec<Setting> {
        let (command, cache) = (&self.command, &fit.session.cache);
        let split = fit.placement.split();
        let mut settings = split.map_or_else(Vec::new, |split| split.settings(command));
        if split.is_some_and(|split| split.gpu_layers() == 0) {
            settings.extend(self.options.companions.iter().filter_map(|it| match it {
                Companion::Draft(_) => command.setting(Knob::DraftLayers, 0),
                Companion::Projector(_) => command.switch(Knob::NoProjectorOffload),
            }));
        }
        // Without it llama.cpp would take the trained context, which may be far longer.
        let is_ours = self.subject.traced.is_none() || self.options.context.is_some();
        if cache.context > 0
            && (split.is_some() || is_ours && command.context() != Some(cache.context))
        {
            settings.extend(command.setting(Knob::Context, cache.context));
        }
        settings.extend(command.cache_settings(cache));
        settings
    }

    /// The longest context, of the powers of two, with which everything would fit.
    pub(super) fn context_to_fit(&self, fit: &Fit) -> Option<u64> {
        if self.room.memory.is_none() || self.subject.layout.is_none() || self.holds(fit) {
            return None;
        }
        let powers = (SHORTEST_USEFUL_CONTEXT.ilog2()..u32::BITS).rev();
        let mut shorter = powers
            .map(|power| 1 << power)
            .filter(|&it| it < fit.session.cache.context);
        shorter.find(|&context| self.holds(&self.fit_at(context)))
    }

    /// The free memory of one GPU with which the rest fits the host.
    pub(super) fn vram_to_fit(&self, fit: &Fit) -> Option<u64> {
        let (sizes, splits) = (
            self.sizes(fit.session),
            placement::splits(self.subject, &self.command, 1),
        );
        let mut sides = splits.into_iter().rev().map(|mut split| {
            split.layers_by_gpu[0] = split.gpu_layers();
            sizes.sides(&Placement::Split(split))
        });
        let enough = sides.find(|sides| self.room.holds_on_host(sides))?;
        let is_one_card = self.room.gpus.len() < 2 && !self.room.is_unified();
        is_one_card.then(|| GPU_RESERVE.memory_for(enough.on_gpus().total_bytes))
    }
}

/// The options come first, then the command, then the trace.
fn session(subject: &Subject, options: &Options, command: &CommandLine) -> Result<Session, Error> {
    let traced = subject.traced.as_ref().map(|traced| traced.session);
    let types = options.kv_types.or(command.kv_types());
    let types = types
        .or(traced.map(|it| it.cache.types))
        .unwrap_or_default();
    let mut session = Session::of(command, 0, types);
    if let Some(traced) = traced {
        let is_decided = command.mentions(Knob::FlashAttention) || command.lacks_flash_attention();
        let flash_attention = match options.command.is_some() && is_decided {
            true => session.cache.flash_attention,
            false => traced.cache.flash_attention || types.need_flash_attention(),
        };
        session = if options.command.is_some() {
            session
        } else {
            traced
        };
        (session.cache.types, session.cache.flash_attention) = (types, flash_attention);
    }
    let usual = USUAL_CONTEXT.min(subject.trained_context().unwrap_or(u64::MAX));
    let lacking = || {
        subject
            .shape
            .as_ref()
            .map_or(Error::NeedsModel, |_| Error::UnknownCache)
    };
    session.cache.context = match options.context {
        Some(Context::Tokens(tokens)) => tokens,
        Some(Context::Longest) if subject.layout.is_none() => return Err(lacking()),
        Some(Context::Longest) => {
            let trained = subject.trained_context().ok_or(Error::NoTrainedContext)?;
            trained
                .saturating_mul(session.streams())
                .min(u32::MAX.into())
        }
        None => command
            .context()
            .filter(|_| options.command.is_some())
            .or(traced.map(|it| it.cache.context))
            .unwrap_or(usual),
    };
    if subject
        .layout
        .as_ref()
        .is_some_and(|layout| !layout.takes(types))
    {
        return Err(Error::RefusedKvTypes(types));
    } else if command.dialect == Dialect::Ollama && types.key_type != types.value_type {
        return Err(Error::OllamaKvTypes);
    }
    let has_traced_cache = subject
        .traced
        .as_ref()
        .is_some_and(|it| it.cache.bytes() > 0);
    let is_retyped = traced.is_some_and(|traced| traced.cache.types != types);
    match subject.cache(&session.cache) {
        None if is_retyped || has_traced_cache && traced.is_some_and(|it| it.cache.context > 0) => {
            Err(lacking())
        }
        _ => Ok(session),
    }
}
