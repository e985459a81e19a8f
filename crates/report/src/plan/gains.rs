//! The changes to a plan that would gain most, in words.

use tokenroof_analysis::plan::{Change, Gain, Outcome, Verdict};
use tokenroof_units::{factor, listed, significant, whole};

use super::words::brief_placement;

pub(super) fn sentence(gain: &Gain, base: &Outcome) -> String {
    let outcome = &gain.outcome;
    let context = outcome.context.unwrap_or(0);
    let (change, price) = match gain.change {
        Change::KvType => (
            format!("--kv-type {}", outcome.kv_types),
            " It trades quality for that.",
        ),
        Change::Context => (format!("--context {context}"), ""),
        Change::OneSlot => (
            "-np 1 in your command".to_owned(),
            " Requests then take turns.",
        ),
        Change::NoSwaFull => (
            "Leaving out --swa-full".to_owned(),
            " An edited prompt is then computed again more often.",
        ),
        Change::FlashAttention => ("Flash attention (-fa) in your command".to_owned(), ""),
        Change::UsualMicroBatch => (
            "-ub 512 in your command".to_owned(),
            " Long prompts may then be slower.",
        ),
    };
    let memory = match (base.advice.verdict, outcome.advice.verdict) {
        (Verdict::Run { .. } | Verdict::TooSmall { .. }, Verdict::Fits { .. }) => {
            Some("a place in memory for everything")
        }
        (Verdict::TooSmall { .. }, Verdict::Run { .. }) => {
            Some("enough memory for `tokenroof run`")
        }
        _ => None,
    };
    let speed = outcome.prediction.tokens_per_second.map(|speed| {
        let speed = format!("{} tokens a second", significant(speed.expected));
        gain.speed_up.map_or(speed.clone(), |ratio| {
            format!("{speed} ({})", factor(ratio))
        })
    });
    let longer = base
        .context
        .filter(|&shorter| shorter < context)
        .map(|shorter| {
            format!(
                "a context of {} ({})",
                whole(context),
                factor(context as f64 / shorter as f64)
            )
        });
    // At another depth it would not compare.
    let speed = speed.filter(|_| longer.is_none());
    let results = Vec::from_iter(
        [memory.map(String::from), longer, speed]
            .into_iter()
            .flatten(),
    );
    let moved = match outcome.split != base.split {
        true => format!(", with {}", brief_placement(outcome)),
        false => String::new(),
    };
    format!("{change} gives {}{moved}.{price}", listed(&results))
}
