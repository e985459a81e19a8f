//! Internal to tokenroof, with no stable API: one function for each command.
//!
//! A function takes plain options and gives an [`Answer`]. One that takes long also takes an
//! observer, which it tells of its progress. None prints or exits.
#![doc(hidden)]

mod answer;
pub mod here;
pub mod output;
pub mod traces;

pub mod bench;
pub mod devices;

pub mod compare;

pub mod dump;
pub mod inspect;
pub mod plan;

pub mod diff;
pub mod export;
pub mod report;
pub mod run;
pub mod trace;

pub use self::answer::{Answer, WrongCall};
