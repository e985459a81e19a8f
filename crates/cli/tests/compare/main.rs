//! `tokenroof compare`, run as a user runs it.

mod gate;
mod input;
mod pairing;
mod ranks;
mod support;
mod views;
