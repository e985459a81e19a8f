//! The views of `diff` for two models.

mod json;
mod text;

pub(crate) use json::tensor_side;
pub use json::write_json;
pub(crate) use text::key_words;
pub use text::text;
