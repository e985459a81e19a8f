//! The limit of a device that bounds a case.

use tokenroof_machine::limits::Loop;
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_results::record::Bound;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    Copy,
    Read,
    /// With operands of this type.
    Matrix(Dtype),
    /// Float32 multiply-adds of the host's vector units, and never of a matrix unit.
    Vector,
}

impl Limit {
    pub(super) fn new(bound: Bound, case: &Case) -> Self {
        match bound {
            Bound::Copy => Self::Copy,
            Bound::Read => Self::Read,
            Bound::Compute => Self::Matrix(case.matrix_dtype().unwrap_or(Dtype::Int8)),
            Bound::Arithmetic => Self::Vector,
        }
    }

    pub(super) fn on_host(self) -> Loop {
        match self {
            Self::Copy => Loop::Copy,
            Self::Read => Loop::Read,
            Self::Matrix(Dtype::Int8) => Loop::Int8Matrix,
            Self::Matrix(Dtype::Bfloat16) => Loop::Bfloat16Matrix,
            Self::Matrix(_) | Self::Vector => Loop::FloatMatrix,
        }
    }

    /// As the PyTorch worker knows it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Read => "read",
            Self::Matrix(dtype) => dtype.name(),
            Self::Vector => "vector",
        }
    }
}
