//! Internal to tokenroof, with no stable API: what llama.cpp does.
#![doc(hidden)]

pub mod allocation;
mod architecture;
pub mod command;
pub mod cpu_cost;
pub mod dialect;
pub mod flags;
pub mod hosts;
mod idle;
pub mod kv_cache;
pub mod kv_type;
pub mod packing;
mod passes;
pub mod program;
pub mod redact;
pub mod server;
pub mod session;
pub mod settings;
pub mod tensor_names;
pub mod usage;
pub mod windows;

mod ollama;
mod operator;
pub use ollama::needs_ollama;
pub use operator::{Operator, is_blas_backend, is_cpu_backend, is_repacking_buffer};
