//! `plan`, and `diff` of traces, run as a user runs them.

#[cfg(target_os = "linux")]
mod allocation;
mod budget;
mod choice;
mod command;
mod diff;
mod gpu;
#[cfg(target_os = "linux")]
#[path = "../llama/mod.rs"]
mod llama;
#[cfg(target_os = "linux")]
mod real;
#[path = "../inspect/server.rs"]
#[allow(dead_code, reason = "these tests use a part")]
mod server;
#[path = "../inspect/support.rs"]
#[allow(dead_code, reason = "these tests use a part")]
mod support;
mod traces;
