//! Internal to tokenroof, with no stable API: operator cases, checking, timing and results.
#![doc(hidden)]

pub mod record;
