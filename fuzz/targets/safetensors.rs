//! The input is the header's JSON. Its length goes in front, or most changes would end there.
#![no_main]

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let file = [&(json.len() as u64).to_le_bytes(), json, &[0; 64]].concat();
    tokenroof_fuzz::read_model(&file);
});
