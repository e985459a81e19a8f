//! Why a kernel refused to run, and the checks that say so.

use crate::Isa;

/// Why a kernel refused to run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A slice's length does not fit the shape.
    #[error("`{name}` has {actual} elements, but the shape needs {expected}")]
    #[non_exhaustive]
    Length {
        /// The argument.
        name: &'static str,
        /// The length that it needs.
        expected: usize,
        /// The length that it has.
        actual: usize,
    },
    /// An argument breaks one of the kernel's rules.
    #[error("`{name}` must {rule}")]
    #[non_exhaustive]
    Argument {
        /// The argument.
        name: &'static str,
        /// What it must do, in words.
        rule: &'static str,
    },
    /// This processor lacks the instruction set.
    #[error("this processor does not support {0}")]
    #[non_exhaustive]
    Unsupported(Isa),
    /// The operating system would not start the threads.
    #[error("could not start the threads: {0}")]
    #[non_exhaustive]
    Threads(String),
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

pub(crate) fn require(holds: bool, name: &'static str, rule: &'static str) -> Result {
    if holds {
        Ok(())
    } else {
        Err(Error::Argument { name, rule })
    }
}

/// Saturates, since no slice is that long and so a length check still fails.
pub(crate) fn product(shape: &[usize]) -> usize {
    shape
        .iter()
        .fold(1, |product, &size| product.saturating_mul(size))
}

pub(crate) fn require_shape<T>(name: &'static str, slice: &[T], shape: &[usize]) -> Result {
    let (expected, actual) = (product(shape), slice.len());
    if expected == actual {
        Ok(())
    } else {
        Err(Error::Length {
            name,
            expected,
            actual,
        })
    }
}

/// The number of rows of `width` elements that `slice` holds.
pub(crate) fn row_count<T>(name: &'static str, slice: &[T], width: usize) -> Result<usize> {
    require(width > 0, name, "have rows of at least one element")?;
    let rows = slice.len().div_ceil(width);
    require_shape(name, slice, &[rows, width])?;
    Ok(rows)
}
