//! Finds the placement and the context that fit.

use tokenroof_llama::command::{CommandLine, Setting};
use tokenroof_llama::flags::Knob;
use tokenroof_llama::kv_cache::CELL_STEP;
use tokenroof_llama::session::Session;

use super::footprint::{Correction, Sides, Sizes};
use super::layer_cache::Cache;
use super::placement::{self, Placement, Split};
use super::room::{GPU_RESERVE, Room};
use super::{Companion, Context, Error, Options, Subject, companion, request};

pub(super) const SHORTEST_USEFUL_CONTEXT: u64 = 512;
/// The longest context leaves room for this many a slot, or an edited prompt is computed again whole.
const FEWEST_CHECKPOINTS: u64 = 2;
/// Where weights come from disk, the longest context takes one part in this many of their memory.
const PARTS_FOR_CONTEXT: u64 = 8;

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
        let (command, model) = request::command(subject, options);
        Ok(Self {
            subject,
            options,
            room: Room::of(subject, options),
            session: request::session(subject, options, &command)?,
            command,
            model,
            correction: Correction::default(),
        })
    }

    pub(super) fn sizes(&self, session: Session) -> Sizes<'_> {
        let cache = self.subject.cache(&session.cache).unwrap_or_default();
        Sizes {
            subject: self.subject,
            session,
            companions: companion::beside(
                self.subject,
                &self.command,
                &self.options.companions,
                &session,
                &cache,
            ),
            cache,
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
            sides: sizes.sides(&placement, &self.correction),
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
        let sides = |split: &Split| sizes.sides(&Placement::Split(split.clone()), &self.correction);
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

    /// The longest context, up to the trained one, that keeps the model whole on the GPUs, or
    /// else every layer, if the shortest does.
    fn longest(&self) -> Fit {
        let streams = self.session.streams();
        let trained = self.session.cache.context;
        let shortest = self.fit_at(trained.min(SHORTEST_USEFUL_CONTEXT * streams));
        let (split, fits) = (shortest.placement.split(), self.holds(&shortest));
        let ram = self.room.ram(&shortest.sides);
        let goes_on = fits || self.subject.has_experts();
        let is_as_good = |fit: &Fit| {
            let keeps = |has: fn(&Split) -> bool| {
                !split.is_some_and(has) || fit.placement.split().is_some_and(has)
            };
            let (sides, checkpoints) = (&fit.sides, fit.session.saved_prompts.checkpoints);
            let saved = fit
                .cache
                .checkpoint_bytes
                .saturating_mul(checkpoints.min(FEWEST_CHECKPOINTS));
            let has_room = match fits {
                true => {
                    self.holds(fit)
                        && self.room.left(sides)
                            >= Some(sides.host.weight_bytes.saturating_add(saved))
                }
                false => {
                    self.room.left(sides).is_some()
                        && self.room.ram(sides) >= ram - ram / PARTS_FOR_CONTEXT
                }
            };
            has_room && keeps(Split::is_whole) && keeps(|it| it.first_gpu_layer == 0)
        };
        let step = CELL_STEP * streams;
        let (mut best, mut beyond) = (shortest.clone(), trained.div_ceil(step) + 1);
        let mut within = best.session.cache.context / step;
        while goes_on && within + 1 < beyond {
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
        let is_ours = self.subject.traced.is_none()
            || self.options.context.is_some()
            || self.options.command.is_some();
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
            sizes.sides(&Placement::Split(split), &self.correction)
        });
        let enough = sides.find(|sides| self.room.holds_on_host(sides))?;
        let is_one_card = self.room.gpus.len() < 2 && !self.room.is_unified();
        is_one_card.then(|| GPU_RESERVE.memory_for(enough.on_gpus().total_bytes))
    }
}
