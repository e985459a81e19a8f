//! Internal to tokenroof, with no stable API: what the tests of several crates share.
#![doc(hidden)]

pub mod checkpoint;
pub mod gguf;
pub mod models;
pub mod replay;
pub mod results;
pub mod served;
pub mod signal;
pub mod sized;
pub mod synthetic;
pub mod tiny;
pub mod varied;
