//! Kernel launches as plain data. Shapes are compiled in, so every argument is a buffer.

use std::fmt::Display;

use tokenroof_ops::dtype::Dtype;

/// The name and text of each file in `kernels/`.
pub(super) const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/cuda_files.rs"));

/// A source file, with the macros that it is compiled with.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Program {
    pub(super) file: &'static str,
    /// `#define` lines.
    macros: String,
    pub(super) threads: usize,
}

impl Program {
    /// For blocks of `threads`, which the source knows as `THREADS`.
    pub(super) fn new(file: &'static str, threads: usize) -> Self {
        Self {
            file,
            macros: String::new(),
            threads,
        }
        .sizes([("THREADS", threads)])
    }

    pub(super) fn define(mut self, name: &str, text: impl Display) -> Self {
        self.macros += &format!("#define {name} {text}\n");
        self
    }

    /// What to compile. As options, the macros would also rewrite NVRTC's own header.
    pub(super) fn source(&self) -> String {
        format!("{}#include \"{}\"\n", self.macros, self.file)
    }

    /// Each is 64 bits wide, so that no offset computed from them overflows.
    pub(super) fn sizes<const N: usize>(self, sizes: [(&str, usize); N]) -> Self {
        sizes.into_iter().fold(self, |program, (name, size)| {
            program.define(name, format_args!("{size}LL"))
        })
    }

    /// The element type, which the source knows as `T`.
    pub(super) fn float(self, dtype: Dtype) -> Self {
        let name = match dtype {
            Dtype::Float32 => "float",
            Dtype::Float16 => "f16",
            Dtype::Bfloat16 => "bf16",
            other => unreachable!("the operator's parameters do not admit {other}"),
        };
        self.define("T", name)
    }

    pub(super) fn launch(
        self,
        kernel: &'static str,
        blocks: usize,
        buffers: &[&'static str],
    ) -> Launch {
        Launch {
            program: self,
            kernel,
            blocks,
            shared_bytes: 0,
            buffers: buffers.to_vec(),
            boxes: None,
            starts_early: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Launch {
    pub(super) program: Program,
    pub(super) kernel: &'static str,
    pub(super) blocks: usize,
    /// Dynamic shared memory.
    pub(super) shared_bytes: usize,
    /// The arguments: tensors of the case and scratch of the plan, by name.
    pub(super) buffers: Vec<&'static str>,
    /// If set, the kernel gets a tensor map of its first buffer in place of the address.
    pub(super) boxes: Option<Boxes>,
    /// Its blocks may start while the kernel before it runs, and wait for that one themselves.
    /// Never so for an operator's first kernel, or two runs would overlap.
    pub(super) starts_early: bool,
}

/// How Hopper's copy engine takes pieces from a matrix of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Boxes {
    pub(super) row_bytes: usize,
    /// Bytes across and rows down.
    pub(super) size: [u32; 2],
}
