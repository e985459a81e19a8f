//! Internal to tokenroof, with no stable API: what llama.cpp does.
#![doc(hidden)]

pub mod flags;
pub mod redact;

mod operator;
pub use operator::{Operator, is_cpu_backend};
