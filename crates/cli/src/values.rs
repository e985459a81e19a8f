//! The values of flags that have a unit.

use std::time::Duration;

use bytesize::ByteSize;
use tokenroof_api::plan::{Amount, Context};
use tokenroof_results::compare::Peak;

/// A size without a unit below this was surely not meant as bytes.
const LEAST_BARE_BYTES: f64 = 1e6;
const LEAST_TRACE_BYTES: u64 = 100_000;
const MAX_CONTEXT: u64 = 1 << 32;
const MAX_LATENCY_SECONDS: f64 = 60.0;

pub(crate) fn size(text: &str) -> Result<u64, &'static str> {
    let size = match number(text) {
        Some(bare) if bare != 0.0 && bare < LEAST_BARE_BYTES => None,
        _ => bytes(text),
    };
    size.ok_or("give a size with its unit, such as 8GB or 512MiB")
}

/// A trace needs room for its tensor table and its graphs too.
pub(crate) fn trace_size(text: &str) -> Result<u64, &'static str> {
    let size = size(text).ok().filter(|&bytes| bytes >= LEAST_TRACE_BYTES);
    size.ok_or("give a size of 100kB or more, with its unit, such as 500MB")
}

/// The sign is required: a bare 0.1 could mean 10% or 0.1%.
pub(crate) fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%').and_then(number);
    let percent = percent.filter(|percent| (0.0..=1e6).contains(percent));
    Ok(percent.ok_or("give a percentage with its sign, such as 10%")? / 100.0)
}

pub fn amount(text: &str) -> Result<Amount, &'static str> {
    let amount = share(text).map(Amount::Share);
    let amount = amount.or_else(|_| size(text).map(Amount::Bytes));
    amount.or(Err(
        "give a size with its unit, such as 8GB or 512MiB, or a share such as 40%",
    ))
}

/// A number of tokens, where `k` is 1,024.
pub(crate) fn context(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let mut units = [("k", 1 << 10), ("m", 1 << 20)].into_iter();
    let scaled = units.find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (digits, unit) = scaled.unwrap_or((&text, 1));
    let number = digits.parse::<u64>();
    match number.map(|number| number.saturating_mul(unit)) {
        Ok(tokens @ 1..=MAX_CONTEXT) => Ok(tokens),
        _ => Err(format!(
            "give a number of tokens from 1 to {MAX_CONTEXT}, such as 8192 or 32k"
        )),
    }
}

pub(crate) fn context_or_longest(text: &str) -> Result<Context, String> {
    match text.trim().eq_ignore_ascii_case("max") {
        true => Ok(Context::Longest),
        false => context(text)
            .map(Context::Tokens)
            .map_err(|advice| advice + ", or max"),
    }
}

/// Bytes a second. A number without a unit is in GB/s.
pub(crate) fn rate(text: &str) -> Result<f64, &'static str> {
    let text = text.trim().to_lowercase();
    let size = text.strip_suffix("/s").unwrap_or(&text);
    let rate = match number(size) {
        Some(gigabytes) => Some(gigabytes * 1e9),
        None => bytes(size).map(|bytes| bytes as f64),
    };
    rate.filter(|rate| (1.0..=1e17).contains(rate))
        .ok_or("give a rate with its unit, such as 273GB/s or 3.35TB/s")
}

/// A device's name, its memory's speed and, if given, its matrix peak. Each needs its unit.
pub(crate) fn peak(text: &str) -> Result<(String, Peak), &'static str> {
    let tera_ops = |text: &str| {
        let digits = text.strip_suffix("top/s").or(text.strip_suffix("tops"))?;
        number(digits).filter(|&rate| rate.is_finite() && rate > 0.0)
    };
    let parsed = text.rsplit_once('=').and_then(|(device, limits)| {
        let limits = limits.to_lowercase();
        let mut limits = limits.split(',').map(str::trim);
        let memory = limits.next().filter(|memory| memory.ends_with("b/s"))?;
        let peak = Peak {
            gb_per_s: rate(memory).ok()? / 1e9,
            matrix_tera_ops_per_s: match limits.next() {
                Some(matrix) => Some(tera_ops(matrix)?),
                None => None,
            },
        };
        limits
            .next()
            .is_none()
            .then(|| (device.trim().to_owned(), peak))
    });
    parsed.ok_or("write it with units, as GPU=900GB/s or GPU=2TB/s,240TOP/s")
}

/// A number without a unit is in seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = number(text).or_else(|| seconds(text));
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds, or a time with its unit, such as 90s, 5m or 2h")
}

/// In seconds.
pub(crate) fn latency(text: &str) -> Result<f64, &'static str> {
    seconds(text)
        .filter(|latency| (0.0..=MAX_LATENCY_SECONDS).contains(latency))
        .ok_or("give a time with its unit, such as 80us or 8ms")
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok()
}

fn bytes(text: &str) -> Option<u64> {
    text.trim().parse::<ByteSize>().ok().map(|size| size.0)
}

/// Not `humantime`, which refuses exponents and fractions of a nanosecond, as scripts print them.
fn seconds(text: &str) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let units = [
        ("us", 1e-6),
        ("µs", 1e-6),
        ("ms", 1e-3),
        ("s", 1.0),
        ("min", 60.0),
        ("m", 60.0),
        ("h", 3600.0),
        ("d", 86_400.0),
    ];
    let scaled = |(unit, scale)| Some(number(text.strip_suffix(unit)?)? * scale);
    units.into_iter().find_map(scaled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_reads_as_a_script_would_print_it() {
        for text in ["80us", "80 µs", "0.08MS", "8e-5s", "80.00000001us"] {
            assert!((latency(text).unwrap() / 8e-5 - 1.0).abs() < 1e-9, "{text}");
        }
        for text in ["0.5", "0.5s", "500ms", "0.50000000001s"] {
            assert_eq!(duration(text), Ok(Duration::from_millis(500)), "{text}");
        }
        for text in ["90", "1.5m", "1.5 min", "0.025h"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for wrong in ["80", "-1us", "61s", "NaNs"] {
            assert!(latency(wrong).is_err(), "{wrong}");
        }
    }
}
