#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tokenroof_fuzz::read_model(bytes));
