//! How a model's figures are spelled.

use tokenroof_units::significant;

/// As models are named: `135 M`, `1.33 B`.
pub(crate) fn parameters(count: u64) -> String {
    let units = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K")];
    match units.into_iter().find(|&(unit, _)| count as f64 >= unit) {
        Some((unit, name)) => format!("{} {name}", significant(count as f64 / unit)),
        None => count.to_string(),
    }
}

pub(crate) fn shape(dims: &[u64]) -> String {
    let dims: Vec<_> = dims.iter().map(u64::to_string).collect();
    format!("[{}]", dims.join(", "))
}

pub(crate) fn or_dash(text: Option<String>) -> String {
    text.unwrap_or_else(|| "-".to_owned())
}
