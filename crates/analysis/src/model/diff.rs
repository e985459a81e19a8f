//! The tensors and the metadata in which two models' headers differ.

use std::collections::HashMap;

use tokenroof_model::{Key, Model, Tensor, Value};

use super::{Summary, summarize};

pub struct Difference<'a> {
    pub models: [&'a Model; 2],
    pub summaries: [Summary; 2],
    pub tensors: Vec<Change<'a, Tensor>>,
    pub keys: Vec<Change<'a, Key>>,
    pub same_tensors: usize,
    pub same_keys: usize,
}

/// An entry in the first model and in the second. At least one of them has it.
pub struct Change<'a, T> {
    pub name: &'a str,
    pub sides: [Option<&'a T>; 2],
}

impl Difference<'_> {
    pub fn is_empty(&self) -> bool {
        self.tensors.is_empty() && self.keys.is_empty()
    }
}

/// Pairs entries by name. Where a tensor lies, and how a model is split, are no differences.
pub fn diff<'a>(models: [&'a Model; 2]) -> Difference<'a> {
    let tensors = models.map(|model| {
        let named = |tensor: &'a Tensor| (tensor.name.as_str(), tensor);
        model.tensors().iter().map(named).collect()
    });
    let keys = models.map(|model| {
        let keys = model.keys().iter().map(|key| (key.name.as_str(), key));
        keys.filter(|(name, _)| !name.starts_with("split."))
            .collect()
    });
    let (tensors, same_tensors) = changes(tensors, |a, b| {
        // By name, since each format has its own F16.
        let same_type = a.data_type.to_string() == b.data_type.to_string();
        same_type && without_trailing_ones(&a.dims) == without_trailing_ones(&b.dims)
    });
    let (keys, same_keys) = changes(keys, |a, b| {
        a.stored_as == b.stored_as && same_value(&a.value, &b.value)
    });
    Difference {
        models,
        summaries: models.map(summarize),
        tensors,
        keys,
        same_tensors,
        same_keys,
    }
}

/// The entries that differ, and the number that do not. Repeated names pair up in order.
fn changes<'a, T>(
    [first, second]: [Vec<(&'a str, &'a T)>; 2],
    same: impl Fn(&T, &T) -> bool,
) -> (Vec<Change<'a, T>>, usize) {
    let mut places = HashMap::<_, Vec<usize>>::new();
    for (place, (name, _)) in second.iter().enumerate().rev() {
        places.entry(*name).or_default().push(place);
    }
    let mut unpaired: Vec<_> = second.into_iter().map(Some).collect();
    let (mut changes, mut alike) = (Vec::new(), 0);
    for (name, entry) in first {
        let place = places.get_mut(name).and_then(Vec::pop);
        match place.and_then(|place| unpaired[place].take()) {
            Some((_, other)) if same(entry, other) => alike += 1,
            other => changes.push(Change {
                name,
                sides: [Some(entry), other.map(|(_, other)| other)],
            }),
        }
    }
    changes.extend(unpaired.into_iter().flatten().map(|(name, entry)| Change {
        name,
        sides: [None, Some(entry)],
    }));
    (changes, alike)
}

fn without_trailing_ones(dims: &[u64]) -> &[u64] {
    let last = dims.iter().rposition(|&dim| dim != 1);
    &dims[..last.map_or(0, |last| last + 1)]
}

/// Unlike `==`, this takes a NaN to equal itself.
fn same_value(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::F32(a), Value::F32(b)) => a.to_bits() == b.to_bits(),
        (Value::F64(a), Value::F64(b)) => a.to_bits() == b.to_bits(),
        (Value::Array { len, .. }, Value::Array { len: other, .. }) => {
            len == other && first_unlike_item(a, b).is_none()
        }
        _ => a == b,
    }
}

fn first_unlike_item(a: &Value, b: &Value) -> Option<usize> {
    let (Value::Array { items: a, .. }, Value::Array { items: b, .. }) = (a, b) else {
        return None;
    };
    a.iter().zip(b).position(|(a, b)| !same_value(a, b))
}

impl Change<'_, Key> {
    /// The first item of two arrays, or character of two strings, at which they part.
    pub fn parts_at(&self) -> Option<usize> {
        let (a, b) = (&self.sides[0]?.value, &self.sides[1]?.value);
        match (a, b) {
            (Value::Text(a), Value::Text(b)) => {
                Some(a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count())
            }
            (Value::Array { len, .. }, Value::Array { len: other, .. }) => {
                first_unlike_item(a, b).or((len != other).then_some(*len.min(other) as usize))
            }
            _ => None,
        }
    }
}
