//! An operator's parameters: what each may be, and what to say when it is not.

use indexmap::IndexSet;
use serde_json::Value;

use crate::dtype::Dtype;

/// A case's parameters, in the operator's own order.
pub type Arguments = serde_json::Map<String, serde_json::Value>;

/// Counts and lengths travel in `int32` tensors.
pub(crate) const MAX_COUNT: usize = i32::MAX as usize;

pub(crate) const FLOATS: &[&str] = &["float32", "float16", "bfloat16"];
pub(crate) const FLAG: &[&str] = &["false", "true"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{0}")]
pub struct ParamError(pub String);

/// `Err` with `message` unless `holds`.
pub fn require(holds: bool, message: &str) -> Result<(), ParamError> {
    if holds {
        Ok(())
    } else {
        Err(ParamError(message.to_owned()))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    domain: Domain,
    /// Whether a file may leave it out.
    optional: bool,
    implied: bool,
}

/// What a parameter may be, and what it is in the standard case.
#[derive(Clone, Copy, Debug)]
enum Domain {
    Count { least: usize, standard: usize },
    Choice(Words, &'static str),
}

type Words = &'static [&'static str];

impl Param {
    const fn new(name: &'static str, domain: Domain, optional: bool) -> Self {
        Self {
            name,
            domain,
            optional,
            implied: false,
        }
    }

    /// A required number from 1 up.
    pub(crate) const fn size(name: &'static str, standard: usize) -> Self {
        Self::new(name, Domain::Count { least: 1, standard }, false)
    }

    /// A number from `least` up, which is also its default.
    pub(crate) const fn optional(name: &'static str, least: usize, standard: usize) -> Self {
        Self::new(name, Domain::Count { least, standard }, true)
    }

    pub(crate) const fn choice(name: &'static str, choices: Words, standard: &'static str) -> Self {
        Self::new(name, Domain::Choice(choices, standard), false)
    }

    /// A choice whose default is its standard value.
    pub(crate) const fn optional_choice(
        name: &'static str,
        choices: Words,
        standard: &'static str,
    ) -> Self {
        Self::new(name, Domain::Choice(choices, standard), true)
    }

    /// A case names it only away from its default, so cases stored before it existed still fit.
    pub(crate) const fn implied(mut self) -> Self {
        self.implied = true;
        self
    }

    /// Whether a case leaves the parameter out at this normalised value.
    pub(crate) fn is_implied(&self, value: &Value) -> bool {
        self.implied && self.default().as_ref() == Some(value)
    }

    pub fn standard(&self) -> Value {
        match self.domain {
            Domain::Count { standard, .. } => standard.into(),
            Domain::Choice(_, standard) => standard.into(),
        }
    }

    pub fn default(&self) -> Option<Value> {
        self.optional.then(|| match self.domain {
            Domain::Count { least, .. } => least.into(),
            Domain::Choice(_, standard) => standard.into(),
        })
    }

    /// One spelling for each value: `"1024"` is 1024, and `BF16` is `bfloat16`.
    pub fn normalise(&self, value: &Value) -> Value {
        let text = plain(value).trim().to_ascii_lowercase();
        match self.domain {
            Domain::Count { .. } => whole(value).map_or(value.clone(), Value::from),
            Domain::Choice(..) => Dtype::from_name(&text)
                .map_or(text.as_str(), |dtype| dtype.name())
                .into(),
        }
    }

    /// Checks that our back ends can run a normalised value.
    pub(crate) fn admit(&self, value: &Value) -> Result<(), ParamError> {
        let (name, given) = (self.name, plain(value));
        let is_from = |least: usize| {
            let counts = least as u64..=MAX_COUNT as u64;
            value.as_u64().is_some_and(|count| counts.contains(&count))
        };
        let wanted = match self.domain {
            Domain::Count { least, .. } if !is_from(least) => {
                format!("a whole number from {least} to {MAX_COUNT}")
            }
            Domain::Choice(choices, _) if !choices.contains(&&*given) => choices.join(" or "),
            _ => return Ok(()),
        };
        Err(ParamError(format!(
            "{name} must be {wanted}, not `{given}`"
        )))
    }
}

/// A value without JSON's quotes.
pub fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// A count, however it is spelled: `1024`, `1024.0` or `"1_024"`.
pub fn whole(value: &Value) -> Option<u64> {
    let text = plain(value).replace('_', "");
    text.trim().trim_end_matches(".0").parse().ok()
}

/// Says that `given` is no known `what`, and names the nearest one or else all.
pub fn unknown<'a>(
    what: &str,
    given: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> ParamError {
    let names = Vec::from_iter(IndexSet::<_>::from_iter(known));
    let lower = given.to_ascii_lowercase();
    let likeness = |name: &str| {
        let contains = lower.len() > 3 && name.contains(&lower);
        strsim::jaro_winkler(&lower, name).max(if contains { 0.85 } else { 0.0 })
    };
    let nearest = names
        .iter()
        .rev()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    ParamError(match nearest.filter(|name| likeness(name) >= 0.8) {
        Some(name) => format!("unknown {what} `{given}`; did you mean `{name}`?"),
        None => format!("unknown {what} `{given}`; choose from {}", names.join(", ")),
    })
}

/// Arguments that have been checked against their operator's parameters.
#[derive(Clone, Copy)]
pub struct Args<'a>(pub(crate) &'a Arguments);

impl<'a> Args<'a> {
    pub fn count(self, name: &str) -> usize {
        self.0[name].as_u64().expect("the parameter is a count") as usize
    }

    pub fn counts<const N: usize>(self, names: [&str; N]) -> [usize; N] {
        names.map(|name| self.count(name))
    }

    pub fn text(self, name: &str) -> &'a str {
        self.0[name].as_str().expect("the parameter is a choice")
    }

    /// Of a parameter that is left out at its implied value.
    pub fn count_if_given(self, name: &str) -> Option<usize> {
        self.0.contains_key(name).then(|| self.count(name))
    }

    pub fn is(self, name: &str, choice: &str) -> bool {
        self.0.get(name).is_some_and(|value| value == choice)
    }

    pub fn dtype(self, name: &str) -> Dtype {
        Dtype::from_name(self.text(name)).expect("the parameter is a choice of types")
    }
}
