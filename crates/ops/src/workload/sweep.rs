//! One group of a workload: every combination of its axes' values.

use std::collections::HashSet;

use serde_json::Value;

use super::Request;
use crate::selection::Setting;
use crate::{operators, xpu_perf};

#[derive(Debug)]
pub(super) struct Sweep {
    pub(super) operator: String,
    /// The last varies fastest.
    axes: Vec<Axis>,
}

/// Parameters that vary together. Each step has a value for each name.
#[derive(Debug)]
pub(super) struct Axis {
    pub(super) names: Vec<String>,
    pub(super) steps: Vec<Vec<Value>>,
}

impl Sweep {
    pub(super) fn new(operator: &str, axes: Vec<Axis>) -> Self {
        Self {
            operator: operator.trim().to_lowercase(),
            axes,
        }
    }

    /// One case, with any lists as they are.
    pub(super) fn single(
        operator: &str,
        arguments: impl IntoIterator<Item = (String, Value)>,
    ) -> Self {
        let (names, values) = arguments.into_iter().unzip();
        let steps = vec![values];
        Self::new(operator, vec![Axis { names, steps }])
    }

    pub(super) fn len(&self) -> usize {
        let lengths = self.axes.iter().map(|axis| axis.steps.len());
        lengths.fold(1, usize::saturating_mul)
    }

    pub(super) fn expanded_bytes(&self) -> usize {
        let mean_bytes = |axis: &Axis| {
            let names: usize = axis.names.iter().map(|name| name.len() + 4).sum();
            let values = axis.steps.iter().flatten();
            let values: usize = values.map(|value| value.to_string().len()).sum();
            names + values.div_ceil(axis.steps.len().max(1))
        };
        let each = self.operator.len() + self.axes.iter().map(mean_bytes).sum::<usize>();
        each.saturating_mul(self.len())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let names = self.axes.iter().flat_map(|axis| &axis.names);
        names.map(String::as_str)
    }

    pub(super) fn cases(&self) -> impl Iterator<Item = Request> {
        (0..self.len()).map(|number| {
            let mut period = self.len();
            let mut chosen: Vec<_> = self
                .axes
                .iter()
                .map(|axis| {
                    period /= axis.steps.len();
                    (&axis.names, &axis.steps[number / period % axis.steps.len()])
                })
                .collect();
            // Tied parameters come last, and so override a plain one of the same name.
            chosen.sort_by_key(|(names, _)| names.len() > 1);
            let pairs = chosen
                .into_iter()
                .flat_map(|(names, values)| names.iter().cloned().zip(values.iter().cloned()));
            Request {
                operator: self.operator.clone(),
                arguments: pairs.collect(),
            }
        })
    }

    /// Returns whether the group or its operator has the parameter.
    pub(super) fn set(&mut self, Setting { key, values }: &Setting) -> bool {
        let operator = operators::find(&self.operator);
        let ours = |name: &str| xpu_perf::parameter_in_file(operator?, name);
        let is_it = |name: &str| {
            name.eq_ignore_ascii_case(key) || ours(key).is_some_and(|key| ours(name) == Some(key))
        };
        let is_declared =
            operator.is_some_and(|operator| xpu_perf::parameter(operator, key).is_some());
        let is_in_file = self.names().any(is_it);
        let is_spelled_so = self.names().any(|name| name.eq_ignore_ascii_case(key));
        if !is_declared && !is_spelled_so {
            return false;
        }
        if self.len() == 0 {
            return true;
        }
        if is_in_file {
            self.axes.iter_mut().for_each(|axis| axis.remove(is_it));
        }
        self.axes.push(Axis {
            names: vec![key.clone()],
            steps: values.iter().map(|it| vec![it.as_str().into()]).collect(),
        });
        true
    }
}

impl Axis {
    /// Steps that differed only in what is removed become one.
    fn remove(&mut self, is_it: impl Fn(&str) -> bool) {
        let kept: Vec<bool> = self.names.iter().map(|name| !is_it(name)).collect();
        if !kept.contains(&false) {
            return;
        }
        self.names.retain(|name| !is_it(name));
        let mut seen = HashSet::new();
        self.steps.retain_mut(|step| {
            let mut kept = kept.iter();
            step.retain(|_| kept.next() == Some(&true));
            seen.insert(step.clone())
        });
    }
}
