#![no_main]

libfuzzer_sys::fuzz_target!(|records: &[u8]| {
    tokenroof_fuzz::read_fork_trace(records, include_bytes!("../seeds/fork_table/table.csv"));
});
