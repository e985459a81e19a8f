//! Internal to tokenroof, with no stable API: what the tests of several crates share.
#![doc(hidden)]

pub mod results;
pub mod synthetic;
