//! The call to a CPU kernel.

use bytemuck::Pod;
use tokenroof_kernels::{Cpu, Error};

/// One run of an operator on one copy of its tensors.
pub type Kernel<'a> = Box<dyn Fn(&Cpu, &mut Operands) -> Result<(), Error> + 'a>;

/// One copy of a case's tensors, by name.
pub struct Operands<'a> {
    pub inputs: Vec<(&'static str, &'a [u8])>,
    pub outputs: Vec<(&'static str, &'a mut [u8])>,
}

impl<'a> Operands<'a> {
    pub fn input<T: Pod>(&self, name: &str) -> &'a [T] {
        let found = self.inputs.iter().find(|input| input.0 == name);
        bytemuck::cast_slice(found.expect("the operator declares the input").1)
    }

    /// Each can be taken once.
    pub fn output<T: Pod>(&mut self, name: &str) -> &'a mut [T] {
        let found = self.outputs.iter_mut().find(|output| output.0 == name);
        bytemuck::cast_slice_mut(std::mem::take(
            &mut found.expect("the operator declares the output").1,
        ))
    }
}
