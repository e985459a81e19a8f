//! An operator at one choice of parameters.

use std::io;

use crate::backend::cpu::Kernel;
use crate::check::{Checker, Verdict};
use crate::dtype::Dtype;
use crate::ops::Operator;
use crate::params::{Args, ParamError};
use crate::record::{Arguments, Work};
use crate::tensor::{Data, Spec, Tensor, Tensors};

/// What an operator's file defines for one choice of parameters.
pub(crate) trait Problem: Sync {
    fn inputs(&self) -> Vec<Spec>;
    fn outputs(&self) -> Vec<Spec>;
    fn work(&self) -> Work;

    /// Whether the int8 matrix peak can bound it.
    fn is_matrix_product(&self) -> bool {
        false
    }

    /// The reference: plain `f64` code that shares nothing with any kernel.
    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict;

    /// The call to our own kernel. What this does before returning is not timed.
    fn cpu_kernel(
        &self,
        cpu: &tokenroof_kernels::Cpu,
        inputs: &Tensors,
    ) -> Result<Kernel<'_>, tokenroof_kernels::Error>;
}

pub struct Case {
    pub operator: &'static Operator,
    /// Every parameter, in the operator's order.
    pub arguments: Arguments,
    pub(crate) problem: Box<dyn Problem>,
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
            .try_for_each(|param| param.admit(&arguments[param.name]))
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

    pub fn work(&self) -> Work {
        self.problem.work()
    }

    pub fn is_matrix_product(&self) -> bool {
        self.problem.is_matrix_product()
    }

    pub fn input_bytes(&self) -> f64 {
        self.problem.inputs().iter().map(Spec::bytes).sum()
    }

    pub fn output_bytes(&self) -> f64 {
        self.problem.outputs().iter().map(Spec::bytes).sum()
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
