//! The process that the probe finds itself in: its functions, its ggml and its system.

pub(crate) mod backend;
pub(crate) mod cpu;
pub(crate) mod ggml;
pub(crate) mod gguf;
pub(crate) mod link;
pub(crate) mod system;
pub(crate) mod view;
pub(crate) mod vulkan;
