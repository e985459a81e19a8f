//! One tensor, and the experts packed in it.

use crate::{Component, DataType, names};

/// Far above any real model, and low enough that a corrupt dimension cannot make endless slices.
const MAX_EXPERTS: u32 = 1 << 16;

/// One entry of a model's tensor table, or one expert's slice of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tensor {
    /// The whole name. Bytes that are not UTF-8 become U+FFFD.
    pub name: String,
    /// Which of [`Model::files`](crate::Model::files) holds the tensor.
    pub file: usize,
    /// The position of the first byte, from the start of that file.
    pub offset: u64,
    /// The length in bytes. `size_source` says how far to trust it.
    pub size: u64,
    /// Where `size` comes from.
    pub size_source: SizeSource,
    /// The dimensions. The first varies fastest, the reverse of PyTorch's order.
    pub dims: Vec<u64>,
    /// How the elements are stored.
    pub data_type: DataType,
    /// The layer, from 0. Each tower of a model (vision, encoder, decoder) counts its own.
    pub layer: Option<u32>,
    /// What the tensor is for.
    pub component: Component,
}

/// Where a tensor's size comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SizeSource {
    /// Calculated from the type and the dimensions: exact, without padding.
    Type,
    /// The distance to the next tensor or the end of the file, so it may include padding. In
    /// safetensors, the range that the header states.
    Offsets,
    /// Neither was available, and the size is given as 0.
    Unknown,
}

impl Tensor {
    /// As yet without a size, a layer or a component.
    pub(crate) fn new(name: String, offset: u64, dims: Vec<u64>, data_type: DataType) -> Self {
        Self {
            name,
            file: 0,
            offset,
            size: 0,
            size_source: SizeSource::Unknown,
            dims,
            data_type,
            layer: None,
            component: Component::UNKNOWN,
        }
    }

    /// Whether the name says that the tensor holds several experts of a mixture.
    pub fn packs_experts(&self) -> bool {
        self.component.packs_experts()
    }

    /// The number of experts that [`Tensor::expert`] can locate.
    ///
    /// `None` unless the tensor packs from 2 to 65,536 experts, in a known layout and with an
    /// exact size.
    pub fn expert_count(&self) -> Option<u32> {
        self.expert_layout().map(|(_, count)| count)
    }

    /// One expert's slice: the same name with its own offset, size, dimensions and component.
    pub fn expert(&self, index: u32) -> Option<Tensor> {
        let (axis, count) = self.expert_layout().filter(|&(_, count)| index < count)?;
        let size = self.size / u64::from(count);
        Some(Tensor {
            offset: self.offset.checked_add(size * u64::from(index))?,
            size,
            dims: if axis > 0 { &self.dims[..axis] } else { &[1] }.to_vec(),
            component: self.component.of_expert(index),
            ..self.clone()
        })
    }

    /// The dimension that counts experts, and their number.
    fn expert_layout(&self) -> Option<(usize, u32)> {
        if !self.packs_experts() || self.size_source != SizeSource::Type || self.size == 0 {
            return None;
        }
        let axis = match self.data_type.ggml_id() {
            // GGUF's writers drop or keep trailing 1s, so the last dimension need not be the one.
            Some(_) => names::expert_axis(&self.name)?,
            None => self.dims.len().checked_sub(1)?,
        };
        let (&count, outer) = self.dims.get(axis..)?.split_first()?;
        let count = u32::try_from(count).ok()?;
        let in_blocks = self.data_type.block().is_some_and(|it| it.elements > 1);
        let cuts_blocks = (axis == 0 && in_blocks) || !self.size.is_multiple_of(count.into());
        let unbroken = outer.iter().all(|&dim| dim == 1) && !cuts_blocks;
        (unbroken && (2..=MAX_EXPERTS).contains(&count)).then_some((axis, count))
    }
}
