//! The host, as back ends describe and measure it.

use std::collections::BTreeMap;

use tokenroof_machine::host;
use tokenroof_machine::limits::{self, Loop};
pub(super) use tokenroof_machine::limits::{HostLimits, buffer_bytes};
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_results::record::{Bound, Machine};

use super::Failure;

/// What a loop measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Copy,
    Read,
    /// With operands of this type.
    Matrix(Dtype),
}

impl Limit {
    pub fn new(bound: Bound, case: &Case) -> Self {
        match bound {
            Bound::Copy => Self::Copy,
            Bound::Read => Self::Read,
            Bound::Compute => Self::Matrix(case.matrix_dtype().unwrap_or(Dtype::Int8)),
        }
    }

    /// Our kernels widen every float type to float32.
    pub(super) fn on_host(self) -> Loop {
        match self {
            Self::Copy => Loop::Copy,
            Self::Read => Loop::Read,
            Self::Matrix(Dtype::Int8) => Loop::Int8Matrix,
            Self::Matrix(_) => Loop::FloatMatrix,
        }
    }

    /// As the PyTorch worker knows it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Read => "read",
            Self::Matrix(dtype) => dtype.name(),
        }
    }
}

impl From<limits::Error> for Failure {
    fn from(error: limits::Error) -> Self {
        Self(error.to_string())
    }
}

/// A description to which a back end adds its own instruction set and versions.
pub(super) fn machine(threads: usize) -> Machine {
    Machine {
        os: std::env::consts::OS.to_owned(),
        arch: std::env::consts::ARCH.to_owned(),
        cpu: host::cpu_name(),
        threads,
        isa: None,
        versions: BTreeMap::from([("tokenroof".to_owned(), env!("CARGO_PKG_VERSION").to_owned())]),
    }
}
