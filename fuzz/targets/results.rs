//! Markdown tables, result lines and xpu-perf's CSV, told apart by content.
#![no_main]

use std::path::Path;

use tokenroof_results::compare::{Options, compare};
use tokenroof_results::read;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(run) = read::parse(Path::new("input"), bytes) {
        let _ = compare(vec![run], &Options::default());
    }
});
