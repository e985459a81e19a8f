//! Which layers attend only to a window of recent tokens.

use tokenroof_model::Value;

use super::settings::{Name, Settings, count};

const WINDOW: Name = Name(
    "attention.sliding_window",
    &["sliding_window", "attention_chunk_size"],
);
const PATTERN: Name = Name(
    "attention.sliding_window_pattern",
    &["layer_types", "sliding_window_pattern"],
);

pub(super) enum Windows<'a> {
    None,
    /// The model has a window, but nothing tells which layers use it.
    Unplaced,
    /// Every layer has the window but one in each `period`, or all if that is 0.
    Periodic {
        window: u64,
        period: u64,
        full_first: bool,
    },
    Listed {
        window: u64,
        layers: &'a [Value],
    },
}

impl<'a> Windows<'a> {
    pub(super) fn of(settings: &Settings<'a>) -> Self {
        let architecture = settings.architecture;
        let stated = settings.number(WINDOW);
        // llama.cpp fixes some windows in code, and turns Phi-3's off.
        let window = match architecture {
            "phi3" => None,
            "llama4" if stated != Some(0) => Some(8192),
            "smallthinker" => stated.filter(|&window| window > 0).map(|_| 4096),
            "gemma2" => stated.or(Some(4096)),
            "exaone4" => stated
                .or(Some(4096))
                .filter(|_| settings.layers() == Some(64)),
            _ if settings.is(Name("", &["use_sliding_window"]), false) => None,
            _ => stated,
        };
        let Some(window @ 1..) = window else {
            return Self::None;
        };
        let period = match settings.value(PATTERN) {
            Some(Value::Array { items, .. }) => {
                return Self::Listed {
                    window,
                    layers: items,
                };
            }
            Some(period) => count(period),
            None => usual_period(architecture),
        };
        period.map_or(Self::Unplaced, |period| Self::Periodic {
            window,
            period,
            full_first: matches!(architecture, "cohere2moe" | "laguna" | "smallthinker"),
        })
    }

    pub(super) fn at(&self, layer: u32) -> Option<u64> {
        match *self {
            Self::None | Self::Unplaced => None,
            Self::Periodic {
                window,
                period,
                full_first,
            } => {
                let place = u64::from(layer).checked_rem(period);
                let full =
                    place.is_some_and(|place| place == if full_first { 0 } else { period - 1 });
                (!full).then_some(window)
            }
            Self::Listed { window, layers } => match layers.get(layer as usize)? {
                Value::Bool(true) | Value::Natural(1..) => Some(window),
                Value::Text(kind) if kind.starts_with("sliding") || kind.starts_with("chunked") => {
                    Some(window)
                }
                _ => None,
            },
        }
    }
}

/// The periods that llama.cpp assumes where the file states none.
fn usual_period(architecture: &str) -> Option<u64> {
    Some(match architecture {
        "lfm2" => 0,
        "gemma2" | "gpt-oss" | "gpt_oss" => 2,
        "afmoe" | "cohere2" | "cohere2moe" | "exaone4" | "exaone-moe" | "laguna" | "limite"
        | "llama4" | "mellum" | "muse-glimmer" | "olmo2" | "smallthinker" => 4,
        "gemma3n" | "ricursive" => 5,
        "gemma3" | "gemma3_text" => 6,
        "plamo3" => 8,
        _ => return None,
    })
}
