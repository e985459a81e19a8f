//! What an operator's file defines for one choice of parameters.

use crate::check::{Checker, Expected, Verdict};
use crate::dtype::Dtype;
use crate::tensor::{Spec, Tensors, elements, total_bytes};

/// The least that an operator must do: every needed input read once, every output written once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    pub read_bytes: f64,
    pub write_bytes: f64,
    pub operations: f64,
    /// Those of an operator that is no matrix product, where they can bound it. A multiply-add is one.
    pub multiplications: f64,
}

/// What an exponential takes at the least: two to reduce its range, and a cubic. Additions and
/// conversions are not counted, since some processors have other units for them.
pub(crate) const EXP_MULTIPLICATIONS: f64 = 5.0;

/// Checks the outputs for these inputs, in plain `f64` code that shares nothing with any kernel.
type Reference = dyn Fn(&Tensors, &Checker) -> Verdict + Sync;

pub(crate) struct Problem {
    pub(crate) inputs: Vec<Spec>,
    pub(crate) outputs: Vec<Spec>,
    pub(crate) reference: Box<Reference>,
    pub(crate) work: Work,
    /// The type of the matrix peak that can bound it, if one can.
    pub(crate) matrix_dtype: Option<Dtype>,
    /// The most elements that the reference works on at once, on each thread.
    longest_row: usize,
    /// The `f64` values that it holds for all threads.
    held: f64,
}

impl Problem {
    /// One that reads every input, writes every output and counts no operations.
    pub(crate) fn new(
        inputs: Vec<Spec>,
        outputs: Vec<Spec>,
        reference: impl Fn(&Tensors, &Checker) -> Verdict + Sync + 'static,
    ) -> Self {
        let specs = inputs.iter().chain(&outputs);
        let widths = specs.filter_map(|spec| spec.shape.iter().skip(1).next_back());
        Self {
            longest_row: widths.max().map_or(0, |&width| width),
            held: 0.0,
            work: Work {
                read_bytes: total_bytes(&inputs),
                write_bytes: total_bytes(&outputs),
                ..Work::default()
            },
            matrix_dtype: None,
            reference: Box::new(reference),
            inputs,
            outputs,
        }
    }

    pub(crate) fn reading(mut self, bytes: f64) -> Self {
        self.work.read_bytes = bytes;
        self
    }

    pub(crate) fn writing(mut self, bytes: f64) -> Self {
        self.work.write_bytes = bytes;
        self
    }

    /// Its tensors stay in the caches, so memory sets it no limit.
    pub(crate) fn in_cache(self) -> Self {
        self.reading(0.0).writing(0.0)
    }

    pub(crate) fn computing(mut self, operations: f64) -> Self {
        self.work.operations = operations;
        self
    }

    /// `each` multiplications for every element of the first output.
    pub(crate) fn evaluating(mut self, each: f64) -> Self {
        self.work.multiplications = each * elements(&self.outputs[0].shape);
        self
    }

    /// A product, each of whose multiply-adds is two operations.
    pub(crate) fn multiplying(mut self, dtype: Dtype, multiply_adds: f64) -> Self {
        self.matrix_dtype = Some(dtype);
        self.computing(2.0 * multiply_adds)
    }

    /// For a reference that does not go by the rows of the tensors.
    pub(crate) fn checked_with(mut self, longest_row: usize, held: f64) -> Self {
        (self.longest_row, self.held) = (longest_row, held);
        self
    }

    /// The memory that the reference takes: on each thread a row of expectations and one of `f64`.
    pub(crate) fn check_bytes(&self) -> f64 {
        let each = (size_of::<Expected>() + size_of::<f64>()) as f64;
        let rows = self.longest_row as f64 * rayon::current_num_threads() as f64;
        let most = total_bytes(&self.inputs) + total_bytes(&self.outputs);
        (rows * each + self.held * size_of::<f64>() as f64).min(most * each)
    }
}
