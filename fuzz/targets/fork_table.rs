//! The tensor table that goes with a trace of the fork's.
#![no_main]

libfuzzer_sys::fuzz_target!(|table: &[u8]| {
    tokenroof_fuzz::read_fork_trace(&tokenroof_fuzz::fork_records(128), table);
});
