//! Counts, lists and phases, as sentences have them.

use tokenroof_trace::Phase;
use tokenroof_units::decimals;

pub(crate) fn number(value: f64) -> String {
    format!("{value:.0$}", decimals(value, 3).min(3))
}

pub(crate) fn billions(rate: f64) -> String {
    format!("{:.1$}", rate / 1e9, if rate < 0.995e9 { 2 } else { 1 })
}

/// With a comma between thousands.
pub(crate) fn whole(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", whole(count / 1000), count % 1000),
    }
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        whole(count),
        if count == 1 { "" } else { "s" }
    )
}

/// `a, b and c`
pub(crate) fn listed(items: &[String]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => items.concat(),
    }
}

/// A phase, as it is called in a sentence.
pub(crate) fn activity(phase: Phase) -> &'static str {
    match phase {
        Phase::Load => "loading",
        Phase::Warmup => "warm-up",
        Phase::Prompt => "prompt processing",
        Phase::Generate => "generation",
        Phase::Mixed => "mixed steps",
        Phase::Unknown => "steps of unknown phase",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_marked() {
        assert_eq!(whole(1_002_003), "1,002,003");
    }
}
