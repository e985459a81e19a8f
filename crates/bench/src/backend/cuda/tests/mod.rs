//! No GPU is needed: NVRTC compiles every plan, and an emulator under the real launcher runs it.

mod compiling;
mod emulator;
mod launcher;
mod operators;

use tokenroof_ops::case::Case;

use super::device::{Device, Version};
use crate::backend::Target;

/// A full-size GPU, for plans that are not run.
pub(super) fn device(capability: u32) -> Device {
    Device {
        uuid: String::new(),
        handle: 0,
        name: "a GPU".to_owned(),
        driver: Version(13, 0),
        capability,
        multiprocessors: 132,
        clock_khz: 1_980_000,
        l2_bytes: 50 << 20,
        shared_bytes: if capability == 90 {
            227 << 10
        } else {
            163 << 10
        },
    }
}

fn target(number: usize) -> Target {
    format!("cuda:{number}").parse().unwrap()
}

/// From an operator's name and its `key=value` changes, as `bench --list` prints them.
fn case(line: &str) -> Case {
    let mut words = line.split_whitespace();
    let operator = tokenroof_ops::operators::find(words.next().unwrap()).unwrap();
    let changes = words
        .map(|word| word.split_once('=').unwrap())
        .map(|(key, value)| (key.to_owned(), value.into()));
    Case::new(operator, &changes.collect()).unwrap()
}
