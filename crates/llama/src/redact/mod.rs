//! The one redactor, for all that is made to be shared: traces, pages and Markdown. They hold no
//! prompt, key or host name.

mod command;
mod text;

pub use command::command;
pub use text::{Hosts, addresses, file_name, without_folders};

/// Stands for a word that was left out.
pub const BLANK: &str = "<omitted>";
