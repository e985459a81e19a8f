//! Internal to tokenroof, with no stable API: the one spelling of sizes and times.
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

/// Microseconds are `us`, as in the columns and keys of results.
pub fn duration(nanoseconds: f64) -> String {
    scaled(nanoseconds, &["ns", "us", "ms", "s"])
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
}
