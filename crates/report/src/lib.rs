//! Internal to tokenroof, with no stable API: text, Markdown, CSV and JSON views.
#![doc(hidden)]

pub mod bench;
pub mod compare;
pub mod dump;
mod figures;
pub mod table;
pub mod text;
pub mod trace;
