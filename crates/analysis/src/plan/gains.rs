//! The changes to a plan's settings that would gain most.

use serde::Serialize;
use tokenroof_llama::flags::{Knob, USUAL_MICRO_BATCH};
use tokenroof_llama::kv_type::{KvType, KvTypes};

use super::fit::{Planner, SHORTEST_USEFUL_CONTEXT};
use super::{Context, Options, Outcome, Speeds};

/// A smaller gain is within a prediction's error.
const WORTHWHILE: f64 = 1.1;
const MOST_GAINS: usize = 3;
/// Less than this is rarely of use, unless the plan's own context is as short.
const SHORTEST_ADVISED_CONTEXT: u64 = 4096;

#[derive(Clone, Debug, Serialize)]
pub struct Gain {
    pub change: Change,
    /// Of generation with the context full.
    pub speed_up: Option<f64>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// It costs precision.
    KvType,
    Context,
    OneSlot,
    NoSwaFull,
    FlashAttention,
    UsualMicroBatch,
}

impl Planner<'_> {
    /// The cache types below the plan's own that each gain on all before them.
    pub(super) fn coarser_caches(&self, base: &Outcome, speeds: Speeds) -> Vec<Outcome> {
        let mut found = Vec::new();
        let coarser = [KvType::Q8_0, KvType::Q4_0].map(KvTypes::both);
        for types in coarser
            .into_iter()
            .filter(|it| it.bits() < base.kv_types.bits())
        {
            let changed = self.with(speeds, |options| options.kv_types = Some(types));
            let finer = found.last().unwrap_or(base);
            // Four bits lose much, so reading the cache faster is not enough.
            let gains = |it: &Outcome| {
                it.gains_on(finer) && (types.bits() > 8.0 || it.has_more_room_than(finer))
            };
            found.extend(changed.filter(gains));
        }
        found
    }

    /// The best first.
    pub(super) fn gains(&self, base: &Outcome, speeds: Speeds) -> Vec<Gain> {
        let cache = self.session.cache;
        let with_flag = |knob, value: &str| {
            let setting = self.command.setting(knob, value)?;
            let command = self.command.changed(&[setting]);
            self.with(speeds, |options| options.command = Some(command))
        };
        let without_swa_full = || {
            let command = self.command.without(&[Knob::SwaFull]);
            self.with(speeds, |options| options.command = Some(command))
        };
        let with_flash_attention = || {
            let command = self.command.changed(&[self.command.flash_attention(true)?]);
            self.with(speeds, |options| options.command = Some(command))
        };
        let usual_batch = USUAL_MICRO_BATCH.to_string();
        let changes = [
            (Change::Context, self.shorter_context(base, speeds)),
            (
                Change::OneSlot,
                (cache.slots > 1 && self.session.shares_context)
                    .then(|| with_flag(Knob::Slots, "1"))
                    .flatten(),
            ),
            (
                Change::NoSwaFull,
                cache.swa_full.then(without_swa_full).flatten(),
            ),
            (
                Change::FlashAttention,
                (!cache.flash_attention)
                    .then(with_flash_attention)
                    .flatten(),
            ),
            (
                Change::UsualMicroBatch,
                (cache.micro_batch > USUAL_MICRO_BATCH)
                    .then(|| with_flag(Knob::MicroBatch, &usual_batch))
                    .flatten(),
            ),
        ];
        let changes = changes
            .into_iter()
            .filter_map(|(change, outcome)| Some((change, outcome?)));
        let coarser = self
            .coarser_caches(base, speeds)
            .into_iter()
            .map(|it| (Change::KvType, it));
        let worthwhile = changes
            .filter(|(_, outcome)| outcome.gains_on(base))
            .chain(coarser);
        let mut gains = Vec::from_iter(worthwhile.map(|(change, outcome)| Gain {
            change,
            speed_up: outcome.speed_up(base),
            outcome,
        }));
        let merit = |gain: &Gain| (gain.outcome.advice.verdict.grade(), gain.speed_up);
        gains.sort_by(|a, b| {
            merit(b)
                .partial_cmp(&merit(a))
                .expect("a speed is a number")
        });
        gains.truncate(MOST_GAINS);
        gains
    }

    /// The longest context that comes near all that a shorter one can gain by a better placement.
    /// That a full context is slower than a shorter one is no gain, since few fill theirs.
    fn shorter_context(&self, base: &Outcome, speeds: Speeds) -> Option<Outcome> {
        let context = base.context?;
        let least = match context > SHORTEST_ADVISED_CONTEXT {
            true => SHORTEST_ADVISED_CONTEXT,
            false => SHORTEST_USEFUL_CONTEXT,
        };
        let at = |tokens| {
            self.with(speeds, |options| {
                options.context = Some(Context::Tokens(tokens))
            })
        };
        let shortest = at(least).filter(|_| least < context)?;
        let is_as_good = |other: &Outcome| {
            other.advice.verdict.grade() >= shortest.advice.verdict.grade()
                && other.best_speed().map(|speed| speed * WORTHWHILE) >= shortest.best_speed()
        };
        if is_as_good(base) {
            return None;
        }
        // Powers of two and the halfway points between them, from the longest down.
        let powers = (least.ilog2()..=context.ilog2()).rev();
        let round = powers.flat_map(|power| [3 << (power - 1), 1 << power]);
        round
            .filter(|&tokens| tokens < context)
            .filter_map(at)
            .find(is_as_good)
    }

    /// `None` if the changed options cannot be planned for.
    fn with(&self, speeds: Speeds, change: impl FnOnce(&mut Options)) -> Option<Outcome> {
        let mut options = self.options.clone();
        change(&mut options);
        let mut planner = Planner::new(self.subject, &options).ok()?;
        planner.correction = self.correction.upward();
        Some(planner.outcome(&planner.fit(), speeds))
    }
}

impl Outcome {
    fn has_more_room_than(&self, other: &Self) -> bool {
        (&self.split, self.context, self.advice.verdict.grade())
            != (&other.split, other.context, other.advice.verdict.grade())
    }

    fn gains_on(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| it.advice.verdict.grade());
        let longer = self
            .context
            .zip(other.context)
            .map(|(own, other)| own as f64 / other as f64);
        own > others
            || own == others
                && own > 0
                && [self.speed_up(other), longer]
                    .iter()
                    .any(|&gain| gain >= Some(WORTHWHILE))
    }
}
