//! A model: its files and their tensors.

use crate::{Key, Tensor, Value, Warning, value};

/// The tensor table of one file, or of all the files of a split model.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) architecture: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) keys: Vec<Key>,
    pub(crate) files: Vec<ModelFile>,
    pub(crate) tensors: Vec<Tensor>,
    pub(crate) warnings: Vec<Warning>,
}

impl Model {
    /// The architecture, such as `llama`. Of a split model, only the first shard has it.
    pub fn architecture(&self) -> Option<&str> {
        self.architecture.as_deref()
    }

    /// The name that the model gives itself.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The metadata, in the file's order. Long arrays, such as a vocabulary, are cut short unless
    /// [`Reader::whole_metadata`](crate::Reader::whole_metadata) is set. The entries of a
    /// `config.json` begin with `config.`.
    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// The first value of the key called `name`.
    pub fn value(&self, name: &str) -> Option<&Value> {
        value::find(&self.keys, name)
    }

    /// The files that were read: at least one.
    pub fn files(&self) -> &[ModelFile] {
        &self.files
    }

    /// The tensors, file by file, in the order of each file's table.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// What was amiss. Show these beside any figure taken from the model.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

/// One file of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelFile {
    /// Where the file was read from, as shown in messages.
    pub location: String,
    /// The file's format.
    pub format: Format,
    /// The file's length in bytes; `None` for a pipe.
    pub len: Option<u64>,
    /// Where the header and its padding end and the tensors' data begins.
    pub data_offset: u64,
    /// The file's place in a split model.
    pub shard: Option<Shard>,
}

/// The format of a [`ModelFile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// The format of ggml and llama.cpp.
    #[non_exhaustive]
    Gguf {
        /// From 1 to 3.
        version: u32,
        /// Whether numbers, the weights included, have their most significant byte first.
        big_endian: bool,
        /// Tensors start at multiples of this many bytes.
        alignment: u64,
        /// The number of metadata keys.
        key_count: u64,
    },
    /// Hugging Face's format.
    #[non_exhaustive]
    Safetensors {},
}

/// A file's place in a split model, as its header states it, or for safetensors its name or the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shard {
    /// Counted from 1, as in the file's name.
    pub number: u32,
    /// The number of shards in the set.
    pub count: u32,
    /// The number of tensors in the whole set.
    pub total_tensors: Option<u64>,
}
