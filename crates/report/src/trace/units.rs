//! Sizes, times and counts to three digits. Bytes are decimal, as bandwidths are.

use tokenroof_trace::Phase;

use crate::figures::decimals;

pub(crate) fn number(value: f64) -> String {
    format!("{value:.0$}", decimals(value, 3).min(3))
}

fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = ((value / 1000.0).max(1.0), unit + 1);
    }
    match unit {
        0 => format!("{value:.0} {}", units[0]),
        _ => format!("{} {}", number(value), units[unit]),
    }
}

pub(crate) fn bytes(amount: f64) -> String {
    scaled(amount, &["B", "kB", "MB", "GB", "TB", "PB"])
}

pub(crate) fn size(amount: u64) -> String {
    bytes(amount as f64)
}

pub(crate) fn duration(nanoseconds: f64) -> String {
    scaled(nanoseconds, &["ns", "µs", "ms", "s"])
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
    fn figures_take_the_unit_that_they_round_to() {
        assert_eq!(bytes(999.0), "999 B");
        assert_eq!(bytes(999_700.0), "1.00 MB");
        assert_eq!(duration(21_540_000.0), "21.5 ms");
        assert_eq!(duration(4e12), "4000 s");
        assert_eq!(whole(1_002_003), "1,002,003");
    }
}
