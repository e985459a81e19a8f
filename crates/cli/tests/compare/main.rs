//! `tokenroof compare`, run as a user runs it.

mod gate;
mod input;
mod ranks;
mod support;
mod views;
