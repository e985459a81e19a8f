//! Internal to tokenroof, with no stable API: text, Markdown, CSV and JSON views.
#![doc(hidden)]

pub mod bench;
pub mod bench_cases;
pub mod bench_model;
pub mod bench_trace;
pub mod budgeted;
pub mod compare;
mod csv_writer;
pub mod devices;
pub mod document;
pub mod dump;
pub mod export;
mod figures;
pub mod html;
pub mod inspect;
mod markdown;
mod metadata;
pub mod model_diff;
pub mod model_notes;
pub mod plan;
pub mod recording;
pub mod run_diff;
pub mod shell;
pub mod table;
pub mod text;
pub mod top;
pub mod trace;
