//! The process that the probe finds itself in: its functions, its ggml and its system.

pub(crate) mod cpu;
pub(crate) mod ggml;
pub(crate) mod link;
pub(crate) mod system;
