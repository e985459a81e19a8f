//! Internal to tokenroof, with no stable API: one function for each command.
//!
//! A function takes plain options and gives an [`Answer`]. One that takes long also takes an
//! observer, which it tells of its progress. None prints or exits.
#![doc(hidden)]

mod answer;
pub mod bench;
pub mod compare;
pub mod devices;
pub mod diff;
pub mod dump;
pub mod export;
mod here;
pub mod inspect;
pub mod output;
mod period;
pub mod plan;
pub mod replay;
pub mod report;
pub mod run;
mod server;
pub mod top;
pub mod trace;
mod traces;

pub use self::answer::{Answer, Warn, WrongCall};
pub use self::period::Period;
