//! Gives each tensor its absolute offset and its size, and checks the two against each other.
//!
//! GGUF stores no sizes. They follow from the type, or failing that from the next tensor's offset.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnostic::{Fault, Warnings};
use crate::{DataType, SizeSource, Tensor, WarningKind};

pub(crate) fn locate(
    tensors: &mut [Tensor],
    data_offset: u64,
    alignment: u64,
    file_len: Option<u64>,
    warnings: &mut Warnings,
) -> Result<(), Fault> {
    for tensor in &mut *tensors {
        place(tensor, data_offset).ok_or_else(|| {
            let name = &tensor.name;
            Fault::corrupt(format_args!(
                "the size or offset of tensor \"{name}\" overflows 64 bits"
            ))
        })?;
    }
    let mut layout = Layout::new(tensors, alignment, file_len);
    layout.disown_reused_ids();
    layout.infer_sizes();
    layout.warn_of_inexact_sizes(warnings);
    layout.warn_of_mismatches(warnings);
    layout.warn_of_file_length(warnings);
    Ok(())
}

/// Checks tensors whose sizes the header states, and which follow each other without padding.
pub(crate) fn check_packed(tensors: &mut [Tensor], file_len: Option<u64>, warnings: &mut Warnings) {
    let layout = Layout::new(tensors, 1, file_len);
    layout.warn_of_mismatches(warnings);
    layout.warn_of_file_length(warnings);
}

/// Makes the offset absolute, and sets the size if the type gives it. `None` on overflow.
fn place(tensor: &mut Tensor, data_offset: u64) -> Option<()> {
    tensor.offset = tensor.offset.checked_add(data_offset)?;
    let (&row, outer) = tensor.dims.split_first().unwrap_or((&1, &[]));
    if tensor.dims.contains(&0) {
        tensor.size_source = SizeSource::Type;
    } else if let Some(block) = tensor.data_type.block()
        && row.is_multiple_of(block.elements.into())
    {
        let row_bytes = (row / u64::from(block.elements)).checked_mul(block.bytes.into())?;
        let mut outer = outer.iter().copied();
        tensor.size = outer.try_fold(row_bytes, u64::checked_mul)?;
        tensor.size_source = SizeSource::Type;
    }
    tensor.offset.checked_add(tensor.size).map(drop)
}

struct Layout<'a> {
    /// The tensors that have bytes, by offset.
    stored: Vec<&'a mut Tensor>,
    /// Their offsets.
    starts: Vec<u64>,
    alignment: u64,
    file_len: Option<u64>,
}

impl<'a> Layout<'a> {
    fn new(tensors: &'a mut [Tensor], alignment: u64, file_len: Option<u64>) -> Self {
        // An empty tensor has no bytes to get wrong, and shares its offset with the next.
        let mut stored = Vec::from_iter(tensors);
        stored.retain(|tensor| !tensor.dims.contains(&0));
        stored.sort_by_key(|tensor| tensor.offset);
        Self {
            starts: stored.iter().map(|tensor| tensor.offset).collect(),
            stored,
            alignment,
            file_len,
        }
    }

    /// The distance from `offset` to the next higher one.
    fn room(&self, offset: u64) -> Option<u64> {
        let next = self.starts.partition_point(|&start| start <= offset);
        Some(self.starts.get(next)? - offset)
    }

    /// Whether `size` bytes and their padding take up just `room`.
    fn fills(&self, size: u64, room: u64) -> bool {
        room.checked_sub(size)
            .is_some_and(|padding| padding < self.alignment)
    }

    /// Takes an id for a fork's type if a fork is known to reuse it and ggml's size never fits.
    fn disown_reused_ids(&mut self) {
        let (mut fitting, mut unfitting) = (BTreeSet::new(), BTreeSet::new());
        for tensor in &self.stored {
            if tensor.data_type.is_reused_by_a_fork()
                && let Some(room) = self.room(tensor.offset)
            {
                let fits = tensor.size_source == SizeSource::Type && self.fills(tensor.size, room);
                if fits { &mut fitting } else { &mut unfitting }.insert(tensor.data_type);
            }
        }
        let foreign = &unfitting - &fitting;
        for tensor in &mut self.stored {
            if foreign.contains(&tensor.data_type) {
                tensor.data_type = tensor.data_type.foreign();
                (tensor.size, tensor.size_source) = (0, SizeSource::Unknown);
            }
        }
    }

    fn infer_sizes(&mut self) {
        for index in 0..self.stored.len() {
            let start = self.starts[index];
            if self.stored[index].size_source == SizeSource::Unknown
                && let Some(size) = self.room(start).or_else(|| self.last_room(index))
            {
                let tensor = &mut self.stored[index];
                (tensor.size, tensor.size_source) = (size, SizeSource::Offsets);
            }
        }
    }

    /// The last tensor runs to the end of the file, unless the file was cut short. A tensor of
    /// the same type and shape reveals that, and gives the size.
    fn last_room(&self, index: usize) -> Option<u64> {
        let last = &self.stored[index];
        let is_twin =
            |other: &&&mut Tensor| other.data_type == last.data_type && other.dims == last.dims;
        // Searching for aliases of the last tensor too would take quadratic time.
        let twin = (index + 1 == self.stored.len()).then(|| self.stored.iter().find(is_twin));
        let twin_room = twin.flatten().and_then(|twin| self.room(twin.offset));
        let twin_room = twin_room.filter(|&room| last.offset.checked_add(room).is_some());
        let rest = self.file_len.and_then(|len| len.checked_sub(last.offset));
        match (rest.filter(|&rest| rest > 0), twin_room) {
            (Some(rest), Some(room)) if self.fills(rest, room) => Some(rest),
            (rest, room) => room.or(rest),
        }
    }

    fn warn_of_inexact_sizes(&self, warnings: &mut Warnings) {
        let mut counts = BTreeMap::<DataType, usize>::new();
        for tensor in &self.stored {
            if tensor.size_source != SizeSource::Type {
                *counts.entry(tensor.data_type).or_default() += 1;
            }
        }
        let padding = self.alignment - 1;
        let describe = |(data_type, count): (DataType, usize)| {
            let id = data_type.ggml_id().unwrap_or_default();
            let cause = match (data_type.block(), DataType::from_ggml(id)) {
                (Some(_), _) => format!("rows of type {data_type} are not whole blocks"),
                (None, ggml) if ggml.block().is_some() => {
                    format!(
                        "type id {id} does not fit ggml's {ggml}, so a fork such as BitNet reuses it"
                    )
                }
                _ => format!("type id {id} is unknown (newer, removed or a fork's)"),
            };
            format!(
                "{cause}; the size of {count} tensor(s) is inferred from the offsets and may \
                 include up to {padding} bytes of padding"
            )
        };
        // A fork's model mixes a handful of types, and each should be named.
        let mut counts = counts.into_iter();
        for case in counts.by_ref().take(15) {
            warnings.add(WarningKind::InexactSize, describe(case));
        }
        warnings.add_first(WarningKind::InexactSize, counts, describe);

        let tensors = self.stored.iter();
        let unknown = tensors.filter(|tensor| tensor.size_source == SizeSource::Unknown);
        warnings.add_first(WarningKind::InexactSize, unknown, |tensor| {
            let name = &tensor.name;
            format!("the size of \"{name}\" is unknown and given as 0; it takes the whole file, on disk, to tell")
        });
    }

    fn warn_of_mismatches(&self, warnings: &mut Warnings) {
        let pairs = self.stored.iter().zip(self.stored.iter().skip(1));
        let mismatches =
            pairs.filter(|(tensor, next)| !self.fills(tensor.size, next.offset - tensor.offset));
        warnings.add_first(WarningKind::SizeMismatch, mismatches, |(tensor, next)| {
            let room = next.offset - tensor.offset;
            let effect = if room < tensor.size { "they overlap" } else { "there is a gap" };
            let or_a_fork = tensor.data_type.ggml_id().map_or("", |_| ", or a fork gives the type id another meaning");
            format!(
                "\"{}\" takes {} bytes as {}, but \"{}\" starts {room} bytes after it, so {effect}; \
                 the table is damaged{or_a_fork}",
                tensor.name, tensor.size, tensor.data_type, next.name
            )
        });
    }

    fn warn_of_file_length(&self, warnings: &mut Warnings) {
        // A tensor of unknown size still has at least one byte.
        let end = |tensor: &&mut Tensor| tensor.offset.saturating_add(tensor.size.max(1));
        let (Some(len), Some(end)) = (self.file_len, self.stored.iter().map(end).max()) else {
            return;
        };
        if len < end {
            let message = format!(
                "the file is truncated: it has {len} bytes and its tensors need {} more; finish \
                 the download, or if it came in pieces (.part1of2), join them with `cat`",
                end - len
            );
            warnings.add(WarningKind::MissingData, message);
        } else if !self.fills(end, len) {
            let message = format!(
                "{} bytes after the last tensor belong to no tensor",
                len - end
            );
            warnings.add(WarningKind::SizeMismatch, message);
        }
    }
}
