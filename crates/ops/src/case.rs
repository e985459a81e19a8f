//! An operator at one choice of parameters.

use std::io;

use crate::check::{Checker, Verdict};
use crate::dtype::Dtype;
use crate::operators::collectives::Exchange;
use crate::operators::moe::Share;
use crate::operators::{Operator, ggml};
use crate::params::{Args, Arguments, Param, ParamError};
use crate::problem::Problem;
pub use crate::problem::Work;
use crate::tensor::{Data, Spec, Tensor, Tensors, total_bytes};

pub struct Case {
    pub operator: &'static Operator,
    /// Every parameter, in the operator's order.
    pub arguments: Arguments,
    problem: Problem,
}

impl Case {
    /// The operator's standard case, with `changes` to its parameters.
    pub fn new(operator: &'static Operator, changes: &Arguments) -> Result<Self, ParamError> {
        let dtype = changes.get("dtype").and_then(|dtype| dtype.as_str());
        let (asked, operator) = (operator, ggml::in_place_of(operator, dtype));
        let standard = |param: &Param| (param.name.to_owned(), param.standard());
        let mut arguments: Arguments = operator.params.iter().map(standard).collect();
        // The case keeps the shape that the operator which was asked for would have had.
        arguments.extend(
            asked
                .params
                .iter()
                .filter(|it| operator.has(it.name))
                .map(standard),
        );
        arguments.extend(changes.clone());
        let arguments = operator.canonical(&arguments)?;
        let problem = operator
            .params
            .iter()
            .filter_map(|param| Some((param, arguments.get(param.name)?)))
            .try_for_each(|(param, value)| param.admit(value))
            .and_then(|()| (operator.define)(Args(&arguments)))
            .map_err(|error| operator.refusal(error))?;
        Ok(Self {
            operator,
            arguments,
            problem,
        })
    }

    /// A rank's part in a collective, and the case with that rank's data. `None` for any other.
    pub fn on_rank(&self, rank: usize) -> Option<(Exchange, Self)> {
        let exchange = Exchange::of(self.operator.name, self.args(), rank)?;
        let own = Self {
            operator: self.operator,
            arguments: self.arguments.clone(),
            problem: exchange.problem(),
        };
        Some((exchange, own))
    }

    pub fn args(&self) -> Args<'_> {
        Args(&self.arguments)
    }

    pub fn inputs(&self) -> &[Spec] {
        &self.problem.inputs
    }

    pub fn outputs(&self) -> &[Spec] {
        &self.problem.outputs
    }

    /// Of an input or output with `N` dimensions.
    pub fn shape<const N: usize>(&self, tensor: &str) -> [usize; N] {
        let mut specs = self.inputs().iter().chain(self.outputs());
        let spec = specs.find(|spec| spec.name == tensor);
        spec.and_then(|spec| spec.shape.as_slice().try_into().ok())
            .expect("the operator declares the tensor")
    }

    /// Of an operator on one rank's experts.
    pub fn share(&self) -> Share {
        Share::new(self.args()).expect("the case was defined from it")
    }

    pub fn work(&self) -> Work {
        self.problem.work
    }

    /// The type of the matrix peak that can bound it, if one can.
    pub fn matrix_dtype(&self) -> Option<Dtype> {
        self.problem.matrix_dtype
    }

    pub fn is_matrix_product(&self) -> bool {
        self.matrix_dtype().is_some()
    }

    pub fn input_bytes(&self) -> f64 {
        total_bytes(self.inputs())
    }

    pub fn output_bytes(&self) -> f64 {
        total_bytes(self.outputs())
    }

    /// The memory that `verify` takes.
    pub fn check_bytes(&self) -> f64 {
        self.problem.check_bytes()
    }

    pub fn generate(&self) -> io::Result<Data> {
        let generate = |specs: &[Spec], first_seed: u64| {
            let seeded = specs.iter().zip(first_seed..);
            let tensors = seeded.map(|(spec, seed)| Tensor::generate(spec, seed));
            tensors.collect::<io::Result<_>>().map(Tensors)
        };
        Ok(Data {
            inputs: generate(self.inputs(), 0)?,
            outputs: generate(self.outputs(), 1000)?,
        })
    }

    /// Checks `results`, the outputs of one run from `data` that computed in `precision`.
    pub fn verify(&self, data: &Data, results: &Tensors, precision: Dtype) -> Verdict {
        let checker = Checker {
            before: &data.outputs,
            results,
            precision,
        };
        (self.problem.reference)(&data.inputs, &checker)
    }
}
