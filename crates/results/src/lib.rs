//! Internal to tokenroof, with no stable API: result lines, their readers and their comparison.
#![doc(hidden)]

pub mod builds;
pub mod compare;
pub mod ranks;
pub mod read;
pub mod record;
pub mod resume;
