//! Internal to tokenroof, with no stable API: the one spelling of sizes, times and counts.
//!
//! Figures have three digits, and bytes are decimal, as bandwidths are. The pages'
//! `ui/format.js` spells them the same way.
#![doc(hidden)]

/// How many decimals give `number` this many significant digits.
pub fn decimals(number: f64, digits: i32) -> usize {
    if number == 0.0 {
        return 0;
    }
    (f64::from(digits - 1) - number.log10().floor()).clamp(0.0, 9.0) as usize
}

fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = ((value / 1000.0).max(1.0), unit + 1);
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn bytes(amount: f64) -> String {
    scaled(amount, &["B", "kB", "MB", "GB", "TB", "PB", "EB"])
}

pub fn size(amount: u64) -> String {
    bytes(amount as f64)
}

/// A size that is enough when it is typed back.
pub fn size_at_least(amount: u64) -> String {
    let step = 10_u64.pow(amount.max(1).ilog10().saturating_sub(2));
    size(amount.div_ceil(step).saturating_mul(step))
}

/// As `--ram` takes it: exact if a unit divides it, and otherwise rounded down.
pub fn size_argument(amount: u64) -> String {
    let units = [
        ("GiB", 1 << 30),
        ("GB", 1_000_000_000),
        ("MiB", 1 << 20),
        ("MB", 1_000_000),
    ];
    let exact = units.into_iter().find(|unit| amount.is_multiple_of(unit.1));
    let (name, unit) = exact.unwrap_or(match amount {
        ..100_000_000 => ("kB", 1000),
        _ => ("MB", 1_000_000),
    });
    format!("{}{name}", (amount / unit).max(1))
}

/// Microseconds are `us`, as in the columns and keys of results.
pub fn duration(nanoseconds: f64) -> String {
    scaled(nanoseconds, &["ns", "us", "ms", "s"])
}

/// Two decimals, as in the published table, and more where that would be too few digits.
pub fn microseconds(time: f64) -> String {
    format!("{time:.0$}", decimals(time, 3).max(2))
}

pub fn factor(ratio: f64) -> String {
    format!("{ratio:.0$}x", decimals(ratio, 3))
}

/// Three significant digits, or all those before the point.
pub fn significant(value: f64) -> String {
    format!("{value:.0$}", decimals(value, 3))
}

pub fn percent(share: f64) -> String {
    let percent = share * 100.0;
    format!("{percent:.0$}%", usize::from(percent < 9.95))
}

/// Three significant digits, in three decimals at most.
pub fn number(value: f64) -> String {
    format!("{value:.0$}", decimals(value, 3).min(3))
}

/// For a column in GB/s or the like.
pub fn billions(rate: f64) -> String {
    format!("{:.1$}", rate / 1e9, if rate < 0.995e9 { 2 } else { 1 })
}

/// With a comma between thousands.
pub fn whole(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", whole(count / 1000), count % 1000),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        whole(count),
        if count == 1 { "" } else { "s" }
    )
}

/// `a, b and c`
pub fn listed(items: &[String]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => items.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits_in_the_unit_that_they_round_to() {
        let sizes = [999, 999_700, 9_997_000, 83_000_000, 99_960_000, 1 << 30].map(size);
        let expected = [
            "999 B", "1.00 MB", "10.0 MB", "83.0 MB", "100 MB", "1.07 GB",
        ];
        assert_eq!(sizes, expected);
        let times = [161e3, 21_540e3, 4e12].map(duration);
        assert_eq!(times, ["161 us", "21.5 ms", "4000 s"]);
    }

    #[test]
    fn thousands_are_marked() {
        assert_eq!(whole(1_002_003), "1,002,003");
    }
}
