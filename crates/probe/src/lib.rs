//! Internal to tokenroof, with no stable API: the library that is preloaded into llama.cpp.
#![doc(hidden)]

pub mod cache;
