//! Finds the cases that lie along a curve.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use tokenroof_ops::params::Arguments;

use super::{Case, CaseId};

const FEWEST_POINTS: usize = 3;
/// Bounds the work for an operator that we do not define.
const MOST_PARAMETERS: usize = 32;

/// Cases of one operator that differ only along one axis.
#[derive(Clone, Debug, PartialEq)]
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
        let mut found: Vec<_> = (axes(same).iter())
            .flat_map(|axis| along(axis, same, first))
            .collect();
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
    let numeric = (cases.iter().flat_map(|case| &case.arguments))
        .filter(|(name, value)| value.is_number() && seen.insert(*name));
    for (name, _) in numeric.take(MOST_PARAMETERS) {
        let moves_with = |axis: &&mut Vec<String>| {
            (cases.iter()).all(|case| case.arguments.get(name) == case.arguments.get(&axis[0]))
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
    let mut curves: Vec<Vec<(f64, CaseId)>> = Vec::new();
    let mut places = HashMap::new();
    for (id, case) in (first..).zip(cases) {
        let Some(value) = case.arguments.get(&axis[0]).and_then(Value::as_f64) else {
            continue;
        };
        let mut fixed: Vec<_> =
            (case.arguments.iter().filter(|(name, _)| is_fixed(name))).collect();
        fixed.sort_by_key(|(name, _)| *name);
        let place = *places.entry(fixed).or_insert(curves.len());
        curves.resize(curves.len().max(place + 1), Vec::new());
        curves[place].push((value, id));
    }
    let sweep = |points: Vec<(f64, CaseId)>| {
        let case = &cases[points[0].1 - first];
        let mut fixed = case.arguments.clone();
        fixed.retain(|name, _| {
            let is_shared =
                |&(_, id): &(f64, CaseId)| cases[id - first].arguments.contains_key(name);
            !axis.contains(name) && points.iter().all(is_shared)
        });
        Sweep {
            operator: case.operator.clone(),
            axis: axis.to_vec(),
            fixed,
            points,
        }
    };
    let by_routing = |mut points: Vec<(f64, CaseId)>| {
        points.sort_by(|one, other| one.0.total_cmp(&other.0));
        if points.is_sorted_by(|one, other| one.0 < other.0) {
            return vec![points];
        }
        // Both routings ran at one size, so each is a curve.
        let is_named =
            |&(_, id): &(f64, CaseId)| cases[id - first].arguments.contains_key("routing");
        <[_; 2]>::from(points.into_iter().partition::<Vec<_>, _>(is_named)).into()
    };
    (curves.into_iter().flat_map(by_routing))
        .filter(|points| points.len() >= FEWEST_POINTS)
        .map(sweep)
        .collect()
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
