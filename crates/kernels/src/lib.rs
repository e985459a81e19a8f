//! Vectorised, multi-threaded CPU kernels for LLM operators.
