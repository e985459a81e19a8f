//! The views of `inspect`.

mod check;
mod json;
mod text;
pub(crate) mod words;

pub use check::check_text;
pub(crate) use check::message;
pub use json::{write_json, write_problems_json};
pub(crate) use text::facts;
pub use text::{metadata_text, text};
