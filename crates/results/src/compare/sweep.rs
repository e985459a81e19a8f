//! Finds the cases that lie along a curve.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use tokenroof_ops::params::Arguments;

use super::{Case, CaseId};

const FEWEST_POINTS: usize = 3;
/// Bounds the work for an operator that we do not define.
const MOST_PARAMETERS: usize = 32;

/// Cases of one operator that differ only along one axis.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sweep {
    pub operator: String,
    /// A parameter, or several that always have the same value.
    pub axis: Vec<String>,
    /// The other parameters.
    pub fixed: Arguments,
    /// By rising value of the axis.
    pub points: Vec<(f64, CaseId)>,
}

/// For each operator the longest sweeps first, and only those that add a case to the earlier ones.
pub fn sweeps(cases: &[Case]) -> Vec<Sweep> {
    let mut all = Vec::new();
    let mut first = 0;
    for same in cases.chunk_by(|one, other| one.operator == other.operator) {
        let mut found = Vec::from_iter(axes(same).iter().flat_map(|it| along(it, same, first)));
        found.sort_by_key(|sweep| std::cmp::Reverse(sweep.points.len()));
        let mut covered = HashSet::new();
        found.retain(|sweep| {
            let before = covered.len();
            covered.extend(sweep.points.iter().map(|&(_, case)| case));
            covered.len() > before
        });
        all.extend(found);
        first += same.len();
    }
    all
}

fn axes(cases: &[Case]) -> Vec<Vec<String>> {
    let mut axes: Vec<Vec<String>> = Vec::new();
    let mut seen = HashSet::new();
    let arguments = cases.iter().flat_map(|case| &case.arguments);
    let numeric = arguments.filter(|(name, value)| value.is_number() && seen.insert(*name));
    for (name, _) in numeric.take(MOST_PARAMETERS) {
        let moves_with = |axis: &&mut Vec<String>| {
            let mut all = cases.iter().map(|case| &case.arguments);
            all.all(|arguments| arguments.get(name) == arguments.get(&axis[0]))
        };
        match axes.iter_mut().find(moves_with) {
            Some(axis) => axis.push(name.clone()),
            None => axes.push(vec![name.clone()]),
        }
    }
    axes
}

fn along(axis: &[String], cases: &[Case], first: CaseId) -> Vec<Sweep> {
    // `routing` is named only at the sizes where it matters, which must not break a curve.
    let is_fixed = |name: &String| !axis.contains(name) && name != "routing";
    let mut curves = IndexMap::<BTreeMap<_, _>, Vec<_>>::new();
    for (id, Case { arguments, .. }) in (first..).zip(cases) {
        if let Some(value) = arguments.get(&axis[0]).and_then(Value::as_f64) {
            let fixed = arguments.iter().filter(|(name, _)| is_fixed(name));
            curves.entry(fixed.collect()).or_default().push((value, id));
        }
    }
    let has = |&(_, id): &(f64, CaseId), name: &str| cases[id - first].arguments.contains_key(name);
    let by_routing = |mut points: Vec<(f64, CaseId)>| {
        points.sort_by(|one, other| one.0.total_cmp(&other.0));
        if points.is_sorted_by(|one, other| one.0 < other.0) {
            return vec![points];
        }
        // Both routings ran at one size, so each is a curve.
        let (named, others) = points.into_iter().partition(|point| has(point, "routing"));
        vec![named, others]
    };
    let sweep = |points: Vec<(f64, CaseId)>| {
        let case = &cases[points[0].1 - first];
        let mut fixed = case.arguments.clone();
        fixed.retain(|name, _| !axis.contains(name) && points.iter().all(|point| has(point, name)));
        Sweep {
            operator: case.operator.clone(),
            axis: axis.to_vec(),
            fixed,
            points,
        }
    };
    let curves = curves.into_values().flat_map(by_routing);
    let long = curves.filter(|points| points.len() >= FEWEST_POINTS);
    long.map(sweep).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_grid_gives_its_long_curves_and_equal_parameters_are_one_axis() {
        let case = |rows: u32, k: u32| Case {
            operator: "any".into(),
            group: None,
            arguments: serde_json::from_value(json!({"src": rows, "dst": rows, "k": k})).unwrap(),
            flag: None,
        };
        let cases: Vec<_> = [8, 1, 2, 4]
            .into_iter()
            .flat_map(|rows| [5, 6, 7].map(|k| case(rows, k)))
            .collect();
        let found = sweeps(&cases);
        assert_eq!(found.len(), 3);
        assert_eq!(found[0].axis, ["src", "dst"]);
        assert_eq!(json!(found[0].fixed), json!({"k": 5}));
        assert_eq!(found[0].points, [(1.0, 3), (2.0, 6), (4.0, 9), (8.0, 0)]);
    }
}
