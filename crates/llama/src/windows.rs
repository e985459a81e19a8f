//! Which layers attend only to a window of recent tokens.

use tokenroof_model::Value;

use crate::architecture::Quirk;
use crate::settings::{Name, Settings, count};

const PATTERN: Name = Name(
    "attention.sliding_window_pattern",
    &[
        "layer_types",
        "hybrid_layer_pattern",
        "sliding_window_pattern",
    ],
);

/// Each layer's window. `None` if the model has one, but nothing tells which layers use it.
pub fn windows(settings: &Settings) -> Option<Vec<Option<u64>>> {
    let layers = settings.layers().unwrap_or(0);
    let (mut window, mut usual_period) = (settings.stated_window(), None);
    for &quirk in settings.quirks {
        match quirk {
            Quirk::UsualWindow(usual) => window = window.or(Some(usual)),
            Quirk::FixedWindow(fixed) if window > Some(0) => window = Some(fixed),
            Quirk::WindowAtDepth(depth) if layers != depth => window = None,
            Quirk::Period(period) => usual_period = Some(period),
            _ => {}
        }
    }
    if window <= Some(0) || settings.is(Name("", &["use_sliding_window"]), false) {
        return Some(vec![None; layers as usize]);
    }
    let pattern = settings.value(PATTERN);
    let slides = |layer: u32| {
        if let Some(Value::Array { items, .. }) = pattern {
            return Some(items.get(layer as usize).is_some_and(says_sliding));
        }
        let period = pattern.map_or(usual_period, count)?;
        let full_last = !settings.has(Quirk::FullFirst);
        Some((u64::from(layer) + u64::from(full_last)).checked_rem(period) != Some(0))
    };
    let window_at = |layer| slides(layer).map(|slides| window.filter(|_| slides));
    (0..layers).map(window_at).collect()
}

fn says_sliding(entry: &Value) -> bool {
    match entry {
        Value::Text(kind) => kind.starts_with("sliding") || kind.starts_with("chunked"),
        _ => matches!(entry, Value::Bool(true) | Value::Natural(1..)),
    }
}
