//! Turns operator names and `--set` values into cases.

use crate::case::Case;
use crate::operators::{self, Operator};
use crate::params::{Arguments, ParamError, unknown};
use crate::xpu_perf;

pub(crate) const MOST_CASES: usize = 100_000;

/// A parameter and the values to run it at.
#[derive(Clone, Debug)]
pub struct Setting {
    pub key: String,
    pub values: Vec<String>,
}

impl std::str::FromStr for Setting {
    type Err = ParamError;

    fn from_str(text: &str) -> Result<Self, ParamError> {
        let (key, values) = text
            .split_once('=')
            .ok_or_else(|| ParamError("write KEY=VALUE, such as dim_size=4096".to_owned()))?;
        Ok(Self {
            key: key.trim().to_ascii_lowercase(),
            values: values.split(',').map(str::to_owned).collect(),
        })
    }
}

#[derive(Default)]
pub struct Selection {
    pub cases: Vec<Case>,
    /// Why cases of operators that nobody named were left out.
    pub skipped: Vec<ParamError>,
}

/// Every combination of the settings for each named operator, or for all if none is named.
/// A setting applies to the operators that have its parameter.
pub fn select(names: &[String], settings: &[Setting]) -> Result<Selection, ParamError> {
    let known = || operators::every().map(|operator| operator.name);
    if let Some(setting) = names.iter().find(|name| name.contains('=')) {
        return Err(ParamError(format!(
            "`{setting}` is not an operator; did you mean `--set {setting}`?"
        )));
    }
    let named = names
        .iter()
        .map(|name| operators::find(name).ok_or_else(|| unknown("operator", name, known())));
    let operators = if names.is_empty() {
        operators::STANDARD.to_vec()
    } else {
        named.collect::<Result<_, _>>()?
    };
    require_distinct(settings)?;
    for Setting { key, .. } in settings {
        let has_it = |operator: &&Operator| xpu_perf::parameter(operator, key).is_some();
        if !operators.iter().any(has_it) {
            let known = operators.iter().flat_map(|operator| operator.param_names());
            return Err(unknown("parameter", key, known));
        }
    }

    let mut selection = Selection::default();
    for operator in operators {
        for changes in combinations(operator, settings)? {
            match Case::new(operator, &changes) {
                Ok(case) => selection.cases.push(case),
                Err(error) if names.is_empty() && applies_elsewhere(operator, &changes) => {
                    selection.skipped.push(error)
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(selection)
}

pub(crate) fn require_distinct(settings: &[Setting]) -> Result<(), ParamError> {
    for (at, Setting { key, .. }) in settings.iter().enumerate() {
        if settings[..at].iter().any(|earlier| earlier.key == *key) {
            return Err(ParamError(format!(
                "{key} is set twice; for several values write {key}=A,B"
            )));
        }
    }
    Ok(())
}

/// Whether every change suits some other operator, as `dtype=float32` does beside an int8 product.
fn applies_elsewhere(operator: &Operator, changes: &Arguments) -> bool {
    changes.iter().all(|(key, value)| {
        let change = Arguments::from_iter([(key.clone(), value.clone())]);
        operators::STANDARD
            .iter()
            .any(|other| other.name != operator.name && Case::new(other, &change).is_ok())
    })
}

fn combinations(operator: &Operator, settings: &[Setting]) -> Result<Vec<Arguments>, ParamError> {
    let mut all = vec![Arguments::new()];
    let applies = |setting: &&Setting| xpu_perf::parameter(operator, &setting.key).is_some();
    for Setting { key, values } in settings.iter().filter(applies) {
        if all.len() * values.len() > MOST_CASES {
            return Err(ParamError(format!(
                "the values make over {MOST_CASES} cases of {}; set fewer",
                operator.name
            )));
        }
        let with = |changes: &Arguments, value: &String| {
            let mut changes = changes.clone();
            changes.insert(key.clone(), value.as_str().into());
            changes
        };
        all = all
            .iter()
            .flat_map(|changes| values.iter().map(move |value| with(changes, value)))
            .collect();
    }
    all.into_iter()
        .map(|changes| xpu_perf::rename(operator, changes))
        .collect()
}
