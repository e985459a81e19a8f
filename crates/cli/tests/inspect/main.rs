//! `inspect`, `diff` of models and the sources of models, run as a user runs them.

mod check;
mod diff;
mod figures;
mod help;
mod hub;
mod kv_cache;
mod local;
mod remote;
mod safetensors;
mod server;
mod support;
#[path = "../../../model/tests/reader/writer.rs"]
mod writer;
