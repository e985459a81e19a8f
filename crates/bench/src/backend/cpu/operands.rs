//! What a kernel is called with.

use bytemuck::Pod;
use tokenroof_kernels::{Cpu, Error, PackedWeights};

/// One run of an operator on one copy of its tensors.
pub(super) type Kernel = Box<dyn Fn(&Cpu, &mut Operands) -> Result<(), Error>>;

/// One copy of a case's tensors, by name.
#[derive(Default)]
pub(super) struct Operands<'a> {
    pub(super) inputs: Vec<(&'static str, &'a [u8])>,
    pub(super) outputs: Vec<(&'static str, &'a mut [u8])>,
    pub(super) packed: Option<&'a PackedWeights>,
}

impl<'a> Operands<'a> {
    pub(super) fn input<T: Pod>(&self, name: &str) -> &'a [T] {
        let found = self.inputs.iter().find(|input| input.0 == name);
        bytemuck::cast_slice(found.expect("the operator declares the input").1)
    }

    /// Each can be taken once.
    pub(super) fn output<T: Pod>(&mut self, name: &str) -> &'a mut [T] {
        let found = self.outputs.iter_mut().find(|output| output.0 == name);
        let (_, bytes) = found.expect("the operator declares the output");
        bytemuck::cast_slice_mut(std::mem::take(bytes))
    }

    pub(super) fn weights(&self) -> &'a PackedWeights {
        self.packed.expect("an int8 product's weights are packed")
    }
}
