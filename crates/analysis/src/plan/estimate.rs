//! A figure that is not known exactly.

use std::iter::Sum;
use std::ops::{Add, Mul};

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Estimate {
    pub low: f64,
    pub expected: f64,
    pub high: f64,
}

impl Estimate {
    pub(super) const fn new(low: f64, expected: f64, high: f64) -> Self {
        Self {
            low,
            expected,
            high,
        }
    }

    /// `expected`, in a range that holds all of `others`.
    pub(super) fn among(expected: f64, others: impl IntoIterator<Item = f64>) -> Self {
        let widen = |range: Self, other: f64| {
            Self::new(range.low.min(other), expected, range.high.max(other))
        };
        let exact = Self::new(expected, expected, expected);
        others.into_iter().fold(exact, widen)
    }

    pub(super) fn inverse(self) -> Self {
        Self::new(self.high.recip(), self.expected.recip(), self.low.recip())
    }
}

impl Add for Estimate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (low, high) = (self.low + other.low, self.high + other.high);
        Self::new(low, self.expected + other.expected, high)
    }
}

/// Both must be positive.
impl Mul for Estimate {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let (low, high) = (self.low * other.low, self.high * other.high);
        Self::new(low, self.expected * other.expected, high)
    }
}

impl Mul<f64> for Estimate {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self * Self::new(factor, factor, factor)
    }
}

impl Sum for Estimate {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
