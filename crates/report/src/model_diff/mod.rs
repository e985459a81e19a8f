//! The views of `diff` for two models.

mod json;
mod text;

pub use json::write_json;
pub use text::text;
