//! ggml's copy of a file's header.

use std::ffi::{CStr, c_char};

use super::ggml::{function, functions};
use super::system::Scope;
use crate::records::Address;

functions! {
    Gguf:
    data_offset = c"gguf_get_data_offset": fn(Address) -> u64;
    tensor_count = c"gguf_get_n_tensors": fn(Address) -> i64;
    tensor_name = c"gguf_get_tensor_name": fn(Address, i64) -> *const c_char;
    tensor_offset = c"gguf_get_tensor_offset": fn(Address, i64) -> u64;
}

/// One that the host has read and not yet freed.
pub(crate) struct OpenHeader {
    gguf: Gguf,
    context: Address,
    /// As they were read, each with its offset in the file.
    tensors: Vec<(String, u64)>,
}

impl OpenHeader {
    /// `reader` is the function that made `context`.
    pub(crate) fn new(reader: Address, context: Address) -> Option<Self> {
        let gguf = Gguf::find(Scope::around(reader)?).ok()?;
        Some(Self {
            tensors: gguf.tensors(context),
            gguf,
            context,
        })
    }

    pub(crate) fn bytes(&self) -> u64 {
        (self.gguf.data_offset)(self.context)
    }

    /// The names that have changed since, each with its tensor's offset.
    pub(crate) fn renamed(self) -> Vec<(String, u64)> {
        let pairs = self
            .gguf
            .tensors(self.context)
            .into_iter()
            .zip(self.tensors);
        let changed = pairs.filter(|((now, _), (then, _))| now != then);
        changed
            .map(|((now, _), (_, offset))| (now, offset))
            .collect()
    }
}

impl Gguf {
    fn tensors(&self, context: Address) -> Vec<(String, u64)> {
        let tensor = |index| {
            // SAFETY: ggml gives a C string for each of its tensors.
            let name = unsafe { CStr::from_ptr((self.tensor_name)(context, index)) };
            let offset = (self.data_offset)(context) + (self.tensor_offset)(context, index);
            (name.to_string_lossy().into_owned(), offset)
        };
        // Older builds count in 32 bits.
        (0..(self.tensor_count)(context) as i32)
            .map(i64::from)
            .map(tensor)
            .collect()
    }
}
