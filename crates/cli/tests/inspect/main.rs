//! `inspect`, `diff` of models and the sources of models, run as a user runs them.

mod check;
mod diff;
mod figures;
mod help;
mod hub;
mod local;
mod remote;
mod safetensors;
mod server;
mod support;
