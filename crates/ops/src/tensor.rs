//! Tensors in host memory, and the descriptions that they are made from.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;

use bytemuck::Pod;
use half::{bf16, f16};
use memmap2::MmapMut;
use rayon::prelude::*;

use crate::dtype::Dtype;
pub use crate::fill::Fill;

/// Bytes in one thread's task.
const PIECE: usize = 4 << 20;

/// A tensor before it exists.
pub struct Spec {
    pub name: &'static str,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub fill: Fill,
}

impl Spec {
    pub fn new(name: &'static str, dtype: Dtype, shape: &[usize], fill: Fill) -> Self {
        Self {
            name,
            dtype,
            shape: shape.to_vec(),
            fill,
        }
    }

    pub fn bytes(&self) -> f64 {
        bytes(self.dtype, &self.shape)
    }
}

/// A float, since a shape may be far beyond any memory.
pub fn bytes(dtype: Dtype, shape: &[usize]) -> f64 {
    shape
        .iter()
        .fold(dtype.size() as f64, |bytes, &size| bytes * size as f64)
}

/// Page-aligned memory, in huge pages where the system grants them on request.
pub fn allocate(bytes: usize) -> io::Result<MmapMut> {
    let map = MmapMut::map_anon(bytes)?;
    #[cfg(target_os = "linux")]
    // Only a hint: small pages work too.
    let _ = map.advise(memmap2::Advice::HugePage);
    Ok(map)
}

/// Copies on all cores, since most of the time goes to first touching the pages.
pub fn copy_bytes(to: &mut [u8], from: &[u8]) {
    assert_eq!(to.len(), from.len());
    to.par_chunks_mut(PIECE)
        .zip(from.par_chunks(PIECE))
        .for_each(|(to, from)| to.copy_from_slice(from));
}

/// Row-major, in the host's byte order.
pub struct Tensor {
    pub name: &'static str,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    memory: MmapMut,
}

impl Tensor {
    pub fn generate(spec: &Spec, seed: u64) -> io::Result<Self> {
        let mut memory = allocate(spec.bytes() as usize)?;
        spec.fill.apply(spec.dtype, &mut memory, seed);
        Ok(Self {
            name: spec.name,
            dtype: spec.dtype,
            shape: spec.shape.clone(),
            memory,
        })
    }

    /// Zeros, with this tensor's name, type and shape.
    pub fn blank(&self) -> io::Result<Self> {
        Ok(Self {
            memory: allocate(self.memory.len())?,
            shape: self.shape.clone(),
            ..*self
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.memory
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.memory
    }

    pub fn element_count(&self) -> usize {
        self.memory.len() / self.dtype.size()
    }

    pub fn elements<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.memory)
    }

    #[inline]
    pub fn at(&self, index: usize) -> f64 {
        match self.dtype {
            Dtype::Float8 => crate::float8::decode(self.memory[index]),
            Dtype::Float32 | Dtype::Tfloat32 => f64::from(self.elements::<f32>()[index]),
            Dtype::Float16 => f64::from(self.elements::<f16>()[index].to_f32_const()),
            Dtype::Bfloat16 => f64::from(self.elements::<bf16>()[index].to_f32_const()),
            Dtype::Int8 => f64::from(self.elements::<i8>()[index]),
            Dtype::Int32 => f64::from(self.elements::<i32>()[index]),
            Dtype::Int64 => self.elements::<i64>()[index] as f64,
        }
    }

    pub fn set(&mut self, index: usize, value: f64) {
        let size = self.dtype.size();
        crate::fill::write_each(self.dtype, &mut self.memory[index * size..][..size], |_| {
            value
        });
    }
}

/// An operator's inputs or outputs, in its own order.
pub struct Tensors(pub Vec<Tensor>);

impl Tensors {
    /// A hash of all contents.
    pub fn fingerprint(&self) -> u64 {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let pieces = self
            .0
            .par_iter()
            .flat_map(|tensor| tensor.bytes().par_chunks(PIECE));
        hasher.hash_one(
            pieces
                .map(|piece| hasher.hash_one(piece))
                .collect::<Vec<_>>(),
        )
    }
}

impl std::ops::Index<&str> for Tensors {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        let found = self.0.iter().find(|tensor| tensor.name == name);
        found.unwrap_or_else(|| panic!("the operator declares no tensor `{name}`"))
    }
}

/// What every back end starts a case from.
pub struct Data {
    pub inputs: Tensors,
    /// The outputs as they are before the operator runs.
    pub outputs: Tensors,
}
