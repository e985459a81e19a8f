//! `--html`: the file that it writes, and the pages in a real browser.

mod browser;
mod file;
#[path = "../llama/mod.rs"]
mod llama;
mod traces;
