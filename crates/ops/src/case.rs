//! An operator at one choice of parameters.

use std::io;

use crate::check::{Checker, Expected, Verdict};
use crate::dtype::Dtype;
use crate::operators::Operator;
use crate::params::{Args, Arguments, ParamError};
use crate::tensor::{Data, Spec, Tensor, Tensors};

/// The least that an operator must do: every needed input read once, every output written once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    pub read_bytes: f64,
    pub write_bytes: f64,
    pub operations: f64,
}

/// What an operator's file defines for one choice of parameters.
pub trait Problem: Sync {
    fn inputs(&self) -> Vec<Spec>;
    fn outputs(&self) -> Vec<Spec>;
    fn work(&self) -> Work;

    /// The work of reading every input and writing every output.
    fn whole_tensors(&self, operations: f64) -> Work {
        Work {
            read_bytes: self.inputs().iter().map(Spec::bytes).sum(),
            write_bytes: self.outputs().iter().map(Spec::bytes).sum(),
            operations,
        }
    }

    /// The type of the matrix peak that can bound it, if one can.
    fn matrix_dtype(&self) -> Option<Dtype> {
        None
    }

    /// The most elements that `verify` works on at once.
    fn longest_row(&self) -> usize {
        let matrices = self
            .inputs()
            .into_iter()
            .chain(self.outputs())
            .filter(|spec| spec.shape.len() > 1);
        matrices
            .filter_map(|spec| spec.shape.last().copied())
            .max()
            .unwrap_or(0)
    }

    /// The reference: plain `f64` code that shares nothing with any kernel.
    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict;
}

pub struct Case {
    pub operator: &'static Operator,
    /// Every parameter, in the operator's order.
    pub arguments: Arguments,
    pub problem: Box<dyn Problem>,
}

impl Case {
    /// The operator's standard case, with `changes` to its parameters.
    pub fn new(operator: &'static Operator, changes: &Arguments) -> Result<Self, ParamError> {
        let mut arguments: Arguments = operator
            .params
            .iter()
            .map(|param| (param.name.to_owned(), param.standard()))
            .collect();
        arguments.extend(changes.clone());
        let arguments = operator.canonical(&arguments)?;
        let problem = operator
            .params
            .iter()
            .filter_map(|param| Some((param, arguments.get(param.name)?)))
            .try_for_each(|(param, value)| param.admit(value))
            .and_then(|()| (operator.define)(Args(&arguments)))
            .map_err(|error| ParamError(format!("{}: {error}", operator.name)))?;
        Ok(Self {
            operator,
            arguments,
            problem,
        })
    }

    pub fn args(&self) -> Args<'_> {
        Args(&self.arguments)
    }

    pub fn inputs(&self) -> Vec<Spec> {
        self.problem.inputs()
    }

    pub fn outputs(&self) -> Vec<Spec> {
        self.problem.outputs()
    }

    /// Of an input or output with `N` dimensions.
    pub fn shape<const N: usize>(&self, tensor: &str) -> [usize; N] {
        let mut specs = self.inputs().into_iter().chain(self.outputs());
        let spec = specs.find(|spec| spec.name == tensor);
        spec.and_then(|spec| spec.shape.try_into().ok())
            .expect("the operator declares the tensor")
    }

    pub fn work(&self) -> Work {
        self.problem.work()
    }

    pub fn is_matrix_product(&self) -> bool {
        self.matrix_dtype().is_some()
    }

    pub fn matrix_dtype(&self) -> Option<Dtype> {
        self.problem.matrix_dtype()
    }

    pub fn input_bytes(&self) -> f64 {
        self.problem.inputs().iter().map(Spec::bytes).sum()
    }

    pub fn output_bytes(&self) -> f64 {
        self.problem.outputs().iter().map(Spec::bytes).sum()
    }

    /// The memory that `verify` takes: a row of expectations and one of `f64` on each thread.
    pub fn check_bytes(&self) -> f64 {
        let row = self.problem.longest_row() as f64;
        let elements = (row * rayon::current_num_threads() as f64)
            .min(self.input_bytes() + self.output_bytes());
        elements * (size_of::<Expected>() + size_of::<f64>()) as f64
    }

    pub fn generate(&self) -> io::Result<Data> {
        let generate = |specs: Vec<Spec>, first_seed: u64| {
            let tensors = specs
                .iter()
                .zip(first_seed..)
                .map(|(spec, seed)| Tensor::generate(spec, seed));
            tensors.collect::<io::Result<_>>().map(Tensors)
        };
        Ok(Data {
            inputs: generate(self.problem.inputs(), 0)?,
            outputs: generate(self.problem.outputs(), 1000)?,
        })
    }

    /// Checks `results`, the outputs of one run from `data` that computed in `precision`.
    pub fn verify(&self, data: &Data, results: &Tensors, precision: Dtype) -> Verdict {
        self.problem.verify(
            &data.inputs,
            &Checker {
                before: &data.outputs,
                results,
                precision,
            },
        )
    }
}
