//! Compares every element of an output with what the reference expects.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::dtype::Dtype;
use crate::tensor::{Tensor, Tensors};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub status: Status,
    /// The largest finite difference from the reference.
    pub max_error: f64,
    /// The largest finite difference as a share of what is allowed there; over 1 fails.
    pub max_error_over_tolerance: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Fail,
}

/// The size of the pieces that [`Checker::elements`] takes.
pub(crate) const CHECKED_AT_ONCE: usize = 4096;

/// What one element of an output should hold.
#[derive(Clone, Copy)]
pub(crate) enum Expected {
    /// What it held before the run.
    Untouched,
    /// `value`, give or take `allowed`.
    Within { value: f64, allowed: f64 },
    /// `value`, give or take one step of the output's type and the arithmetic's error on terms
    /// whose sizes add up to `magnitude`.
    Computed { value: f64, magnitude: f64 },
}

impl Expected {
    pub(crate) fn exactly(value: f64) -> Self {
        Self::Within {
            value,
            allowed: 0.0,
        }
    }

    /// A result in which no terms cancel.
    pub(crate) fn near(value: f64) -> Self {
        Self::Computed {
            value,
            magnitude: value.abs(),
        }
    }

    pub(crate) fn sum(terms: impl IntoIterator<Item = f64> + Clone) -> Self {
        Self::Computed {
            value: terms.clone().into_iter().sum(),
            magnitude: terms.into_iter().map(f64::abs).sum(),
        }
    }
}

pub(crate) struct Checker<'a> {
    pub(crate) before: &'a Tensors,
    pub(crate) results: &'a Tensors,
    /// The type that the provider computes in.
    pub(crate) precision: Dtype,
}

impl Checker<'_> {
    /// The relative error that a chain of operations may gather before the final rounding.
    pub(crate) fn slack(&self) -> f64 {
        match self.precision {
            Dtype::Float32 => 1e-5,
            narrow => 2.0 * narrow.spacing_at(1.0),
        }
    }

    /// A sum of `terms` terms of either sign, whose squares add up to about `typical²`. Their
    /// errors cancel too, so a bound from the sum of their sizes would let wrong results pass.
    pub(crate) fn signed_sum(&self, value: f64, typical: f64, terms: usize) -> Expected {
        let from_adding = 4e-7 * (terms as f64).sqrt();
        Expected::Computed {
            value,
            magnitude: (typical + value.abs()) * (1.0 + from_adding / self.slack()),
        }
    }

    /// Checks `name` element by element.
    pub(crate) fn elements(
        &self,
        name: &str,
        reference: impl Fn(usize) -> Expected + Sync,
    ) -> Verdict {
        self.pieces(name, CHECKED_AT_ONCE, &|piece, expected| {
            for (at, expected) in (piece * CHECKED_AT_ONCE..).zip(expected) {
                *expected = reference(at);
            }
        })
    }

    /// Checks output `name` row by row; a vector has one element in each. `reference` is given a
    /// row's number and fills in what it should hold. Whatever it leaves must be untouched.
    pub(crate) fn rows(
        &self,
        name: &str,
        reference: impl Fn(usize, &mut [Expected]) + Sync,
    ) -> Verdict {
        let width = self.results[name].shape[1..].last().map_or(1, |&size| size);
        self.pieces(name, width, &reference)
    }

    fn pieces(
        &self,
        name: &str,
        width: usize,
        reference: &(dyn Fn(usize, &mut [Expected]) + Sync),
    ) -> Verdict {
        let (result, before, slack) = (&self.results[name], &self.before[name], self.slack());
        let len = result.element_count();
        (0..len.div_ceil(width))
            .into_par_iter()
            .map_init(Vec::new, |expected, row| {
                expected.clear();
                expected.resize(width.min(len - row * width), Expected::Untouched);
                reference(row, expected);
                let mut verdict = Verdict::default();
                for (at, &expected) in (row * width..).zip(&*expected) {
                    let (value, allowed) = match expected {
                        Expected::Untouched => (before.at(at), 0.0),
                        Expected::Within { value, allowed } => (value, allowed),
                        Expected::Computed { value, magnitude } => {
                            (value, result.dtype.spacing_at(value) + slack * magnitude)
                        }
                    };
                    verdict.compare(result, at, value, allowed);
                }
                verdict
            })
            .reduce(Verdict::default, Verdict::and)
    }
}

/// The outcome of a check.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    max_error: f64,
    max_error_over_tolerance: f64,
    wrong: usize,
    first_wrong: Option<String>,
}

impl Verdict {
    #[inline]
    fn compare(&mut self, result: &Tensor, at: usize, expected: f64, allowed: f64) {
        let got = result.at(at);
        let error = (got - expected).abs();
        let right = if error.is_finite() {
            self.max_error = self.max_error.max(error);
            if allowed > 0.0 && error > allowed * self.max_error_over_tolerance {
                self.max_error_over_tolerance = error / allowed;
            }
            error <= allowed
        } else {
            // A value within the tolerance may overflow the type.
            let outermost = result.dtype.round(expected + allowed.copysign(expected));
            got == expected || got == outermost || (got.is_nan() && expected.is_nan())
        };
        if !right {
            let (name, shape) = (result.name, &result.shape);
            self.fail(|| {
                format!(
                    "{name}{:?} is {got}, not {expected}",
                    coordinates(at, shape)
                )
            });
        }
    }

    pub(crate) fn fail(&mut self, describe: impl FnOnce() -> String) {
        self.wrong += 1;
        self.first_wrong.get_or_insert_with(describe);
    }

    #[must_use]
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            max_error: self.max_error.max(other.max_error),
            max_error_over_tolerance: self
                .max_error_over_tolerance
                .max(other.max_error_over_tolerance),
            wrong: self.wrong + other.wrong,
            first_wrong: self.first_wrong.or(other.first_wrong),
        }
    }

    /// What is wrong, if anything is.
    pub fn failure(&self) -> Option<String> {
        let (first, count) = (self.first_wrong.as_ref()?, self.wrong);
        Some(format!("wrong output: {first} (wrong elements: {count})"))
    }

    pub fn summary(&self) -> Check {
        Check {
            status: if self.wrong == 0 {
                Status::Pass
            } else {
                Status::Fail
            },
            max_error: self.max_error,
            max_error_over_tolerance: self.max_error_over_tolerance.min(f64::MAX),
        }
    }
}

fn coordinates(mut at: usize, shape: &[usize]) -> Vec<usize> {
    let mut coordinates = shape.to_vec();
    for size in coordinates.iter_mut().rev() {
        (at, *size) = (at / *size, at % *size);
    }
    coordinates
}
