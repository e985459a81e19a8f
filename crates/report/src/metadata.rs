//! A model's metadata values: short for people, whole for JSON.

use serde::{Serialize, Serializer};
use tokenroof_model::{Key, Value};

const SHOWN_CHARACTERS: usize = 72;
const SHOWN_ITEMS: usize = 8;
/// `enum llama_ftype` by number. The gaps are types that llama.cpp has dropped.
const FILE_TYPES: [&str; 41] = [
    "F32",
    "F16",
    "Q4_0",
    "Q4_1",
    "",
    "",
    "",
    "Q8_0",
    "Q5_0",
    "Q5_1",
    "Q2_K",
    "Q3_K_S",
    "Q3_K_M",
    "Q3_K_L",
    "Q4_K_S",
    "Q4_K_M",
    "Q5_K_S",
    "Q5_K_M",
    "Q6_K",
    "IQ2_XXS",
    "IQ2_XS",
    "Q2_K_S",
    "IQ3_XS",
    "IQ3_XXS",
    "IQ1_S",
    "IQ4_NL",
    "IQ3_S",
    "IQ3_M",
    "IQ2_S",
    "IQ2_M",
    "IQ4_XS",
    "IQ1_M",
    "BF16",
    "",
    "",
    "",
    "TQ1_0",
    "TQ2_0",
    "MXFP4_MOE",
    "NVFP4",
    "Q1_0",
];

/// The name behind a number that stands for one.
pub(crate) fn meaning(key: &Key) -> Option<&'static str> {
    let ("general.file_type", &Value::Natural(number)) = (&*key.name, &key.value) else {
        return None;
    };
    let name = *FILE_TYPES.get(usize::try_from(number).ok()?)?;
    (!name.is_empty()).then_some(name)
}

/// `u32`, or for an array `u32[30]`.
pub(crate) fn type_name(key: &Key) -> String {
    match &key.value {
        Value::Array { len, .. } => format!("{}[{len}]", key.stored_as),
        _ => key.stored_as.to_string(),
    }
}

/// The value on one line, from its item or character `from` on.
pub(crate) fn brief(value: &Value, from: usize) -> String {
    let before = if from > 0 { "..." } else { "" };
    match value {
        Value::Natural(number) => number.to_string(),
        Value::Negative(number) => number.to_string(),
        Value::F32(number) => format!("{number:?}"),
        Value::F64(number) => format!("{number:?}"),
        Value::Bool(truth) => truth.to_string(),
        Value::Text(text) => {
            let mut rest = text.chars().skip(from);
            let shown: String = rest.by_ref().take(SHOWN_CHARACTERS).collect();
            let after = rest.next().map(|_| format!("... ({} bytes)", text.len()));
            format!("{before}\"{shown}\"{}", after.unwrap_or_default())
        }
        Value::Array { len, items, .. } => {
            let (mut shown, mut width) = (Vec::new(), 0);
            for item in items.iter().skip(from).take(SHOWN_ITEMS) {
                if width < SHOWN_CHARACTERS {
                    let text = brief(item, 0);
                    width += text.len();
                    shown.push(text);
                }
            }
            let left = len.saturating_sub((from + shown.len()) as u64);
            shown.extend((left > 0).then(|| format!("... {left} more")));
            let space = if from > 0 { " " } else { "" };
            format!("[{before}{space}{}]", shown.join(", "))
        }
        Value::SkippedText { bytes, .. } => format!("({bytes} bytes of text)"),
        _ => "?".to_owned(),
    }
}

/// Serializes as the plain JSON value. NaN, an infinity and a skipped string become null.
pub(crate) struct Whole<'a>(pub(crate) &'a Value);

impl Serialize for Whole<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Natural(number) => number.serialize(serializer),
            Value::Negative(number) => number.serialize(serializer),
            Value::F32(number) => number.serialize(serializer),
            Value::F64(number) => number.serialize(serializer),
            Value::Bool(truth) => truth.serialize(serializer),
            Value::Text(text) => text.serialize(serializer),
            Value::Array { items, .. } => serializer.collect_seq(items.iter().map(Whole)),
            _ => serializer.serialize_none(),
        }
    }
}
