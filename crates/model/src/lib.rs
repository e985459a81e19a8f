//! Reads the tensor table of a GGUF or safetensors model and says what each tensor is.
//!
//! Only the header is read, so the time taken does not depend on the size of the weights.
//!
//! ```no_run
//! let model = tokenroof_model::Model::open("model.gguf")?;
//! for warning in model.warnings() {
//!     eprintln!("warning: {warning}");
//! }
//! for tensor in model.tensors() {
//!     println!("{}: {} bytes at {}", tensor.name, tensor.size, tensor.offset);
//! }
//! # Ok::<(), tokenroof_model::Error>(())
//! ```
//!
//! [`Reader`] also reads folders, standard input and Ollama's models. With the feature `remote`, it
//! reads URLs and Hugging Face repositories. [`Reader::list`] finds every model of a folder or a
//! repository, and [`Source`] tells the kinds of source apart.
#![warn(missing_docs)]

mod data_type;
mod diagnostic;
mod gguf;
mod layout;
mod model;
mod names;
mod place;
mod reader;
mod safetensors;
mod table;
mod tensor;
mod value;

pub use data_type::DataType;
pub use diagnostic::{Error, ErrorKind, Warning, WarningKind};
pub use model::{Format, Model, ModelFile, Shard};
pub use names::{Block, Component, Purpose, Tower};
pub use reader::{Reader, Source};
pub use tensor::{SizeSource, Tensor};
pub use value::{Key, StoredType, Value};

#[doc(hidden)]
pub use names::NameParts;
