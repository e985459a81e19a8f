//! Tensors in host memory, and the descriptions that they are made from.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;

use bytemuck::Pod;
use half::{bf16, f16};
use memmap2::MmapMut;
use rayon::prelude::*;

use crate::dtype::Dtype;
use crate::fill::{self, Fill};

/// Bytes in one thread's task.
const PIECE: usize = 4 << 20;

/// A tensor before it exists.
pub struct Spec {
    pub name: &'static str,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    fill: Fill,
}

impl Spec {
    pub(crate) fn new(name: &'static str, dtype: Dtype, shape: &[usize], fill: Fill) -> Self {
        Self {
            name,
            dtype,
            shape: shape.to_vec(),
            fill,
        }
    }

    pub(crate) fn normal(name: &'static str, dtype: Dtype, shape: &[usize]) -> Self {
        Self::new(name, dtype, shape, Fill::Normal)
    }

    pub(crate) fn unwritten(name: &'static str, dtype: Dtype, shape: &[usize]) -> Self {
        Self::new(name, dtype, shape, Fill::Unwritten)
    }

    /// Lengths or places, in `int32`.
    pub(crate) fn counts(
        name: &'static str,
        shape: &[usize],
        count_at: impl Fn(usize) -> usize + Send + Sync + 'static,
    ) -> Self {
        let fill = Fill::computed(move |at| count_at(at) as f64);
        Self::new(name, Dtype::Int32, shape, fill)
    }

    pub fn bytes(&self) -> f64 {
        bytes(self.dtype, &self.shape)
    }
}

/// A float, since a shape may be far beyond any memory.
pub(crate) fn elements(shape: &[usize]) -> f64 {
    shape.iter().map(|&size| size as f64).product()
}

pub(crate) fn bytes(dtype: Dtype, shape: &[usize]) -> f64 {
    dtype.size() as f64 * elements(shape)
}

pub(crate) fn total_bytes(specs: &[Spec]) -> f64 {
    specs.iter().map(Spec::bytes).sum()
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
    pub(crate) fn generate(spec: &Spec, seed: u64) -> io::Result<Self> {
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

    /// The size of the last dimension.
    pub(crate) fn width(&self) -> usize {
        self.shape.last().map_or(1, |&size| size)
    }

    #[inline]
    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = f64> + Clone {
        (row * self.width()..(row + 1) * self.width()).map(|at| self.at(at))
    }

    /// See [`Spec::counts`]. A negative one comes out beyond any place.
    pub(crate) fn counts(&self) -> impl Iterator<Item = usize> {
        self.elements::<i32>().iter().map(|&count| count as usize)
    }

    pub fn set(&mut self, index: usize, value: f64) {
        let rest = &mut self.memory[index * self.dtype.size()..];
        fill::store(self.dtype, rest, &[value]);
    }
}

/// An operator's inputs or outputs, in its own order.
pub struct Tensors(pub Vec<Tensor>);

impl Tensors {
    /// A hash of all contents.
    pub fn fingerprint(&self) -> u64 {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let all = self.0.iter();
        let pieces: Vec<&[u8]> = all.flat_map(|it| it.bytes().chunks(PIECE)).collect();
        let hashes = pieces.par_iter().map(|piece| hasher.hash_one(piece));
        hasher.hash_one(hashes.collect::<Vec<_>>())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Tensor> {
        self.0.iter().find(|tensor| tensor.name == name)
    }
}

impl std::ops::Index<&str> for Tensors {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        let found = self.get(name);
        found.unwrap_or_else(|| panic!("the operator declares no tensor `{name}`"))
    }
}

/// What every back end starts a case from.
pub struct Data {
    pub inputs: Tensors,
    /// The outputs as they are before the operator runs.
    pub outputs: Tensors,
}
