//! Writes a case as a [`Program`], and remembers where each leaf's bytes come from.

use std::borrow::Cow;

use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::tensor::{Data, Spec};

use super::protocol::{Leaf, Program, Value, Word};

#[derive(Clone)]
pub(super) enum Source {
    /// An input, or an output as it is before the run.
    Tensor(&'static str),
    Transposed(&'static str),
    /// ggml takes most indices in 32 bits.
    Narrowed(&'static str),
    Numbers(Vec<i32>),
}

#[derive(Clone)]
pub(super) struct Builder<'a> {
    pub(super) case: &'a Case,
    pub(super) program: Program,
    pub(super) sources: Vec<Source>,
}

/// A value of the program.
#[derive(Clone, Copy)]
pub(super) struct Node(usize);

impl From<Node> for Word {
    fn from(node: Node) -> Self {
        Self::Value(node.0)
    }
}

impl From<usize> for Word {
    fn from(number: usize) -> Self {
        Self::Number(number)
    }
}

/// `call!(builder, add(a, b))` stands for `ggml_add(context, a, b)`. Floats follow a semicolon.
macro_rules! call {
    ($builder:expr, $function:ident($($word:expr),* $(; $($float:expr),*)?)) => {{
        let words = vec![$($crate::backend::ggml::protocol::Word::from($word)),*];
        $builder.call(stringify!($function), words, &[$($($float),*)?])
    }};
}
pub(super) use call;

/// ggml's name for a type that a case names.
pub(super) fn type_name(name: &str) -> String {
    let shortened = name.replace("bfloat", "bf").replace("float", "f");
    shortened.replace("int", "i")
}

impl<'a> Builder<'a> {
    pub(super) fn new(case: &'a Case) -> Self {
        Self {
            case,
            program: Program::default(),
            sources: Vec::new(),
        }
    }

    pub(super) fn spec(&self, name: &str) -> Option<&'a Spec> {
        let mut specs = self.case.inputs().iter().chain(self.case.outputs());
        specs.find(|spec| spec.name == name)
    }

    fn push(&mut self, value: Value) -> Node {
        self.program.values.push(value);
        Node(self.program.values.len() - 1)
    }

    /// The first of `sizes` varies fastest.
    pub(super) fn leaf(
        &mut self,
        source: Source,
        data_type: &str,
        sizes: &[usize],
        kind: Leaf,
    ) -> Node {
        self.sources.push(source);
        self.push(Value::Leaf {
            data_type: type_name(data_type),
            dims: [0, 1, 2, 3].map(|axis| sizes.get(axis).map_or(1, |&size| size)),
            kind,
        })
    }

    /// One of the case's, with its own type and shape.
    pub(super) fn tensor(&mut self, name: &str) -> Node {
        let spec = self.spec(name).expect("the operator declares the tensor");
        let sizes = Vec::from_iter(spec.shape.iter().rev().copied());
        self.leaf(
            Source::Tensor(spec.name),
            spec.dtype.name(),
            &sizes,
            Leaf::Own,
        )
    }

    pub(super) fn call(&mut self, function: &str, words: Vec<Word>, floats: &[f64]) -> Node {
        let floats = floats.iter().map(|&float| float as f32).collect();
        self.push(Value::Call(format!("ggml_{function}"), words, floats))
    }

    pub(super) fn cast(&mut self, node: Node, from: Dtype, to: Dtype) -> Node {
        match from == to {
            true => node,
            false => call!(self, cast(node, Word::Type(type_name(to.name())))),
        }
    }

    /// `node` is the next of the case's outputs.
    pub(super) fn give(&mut self, node: Node) {
        self.give_after(node, node);
    }

    /// The same for an output that `writer` changes in place.
    pub(super) fn give_after(&mut self, output: Node, writer: Node) {
        self.program.results.push(output.0);
        self.program.roots.push(writer.0);
    }
}

impl Source {
    pub(super) fn bytes<'a>(&'a self, data: &'a Data) -> Cow<'a, [u8]> {
        let named = |name: &str| {
            let mut tensors = data.inputs.0.iter().chain(&data.outputs.0);
            (tensors.find(|it| it.name == name)).expect("the operator declares the tensor")
        };
        match self {
            Self::Tensor(name) => named(name).bytes().into(),
            Self::Numbers(numbers) => bytemuck::cast_slice(numbers).into(),
            Self::Narrowed(name) => {
                let indices = named(name).elements::<i64>().iter();
                Vec::from_iter(indices.flat_map(|&index| (index as i32).to_ne_bytes())).into()
            }
            Self::Transposed(name) => {
                let tensor = named(name);
                let (rows, width, size) = (tensor.shape[0], tensor.shape[1], tensor.dtype.size());
                let element =
                    |at| &tensor.bytes()[(at % rows * width + at / rows) * size..][..size];
                Vec::from_iter((0..rows * width).flat_map(element).copied()).into()
            }
        }
    }
}
