//! `inspect`, `diff` of models and the sources of models, run as a user runs them.

mod allocations;
mod check;
mod diff;
mod figures;
mod help;
mod hub;
#[path = "../llama/mod.rs"]
mod llama;
mod local;
mod remote;
mod safetensors;
mod server;
mod support;
