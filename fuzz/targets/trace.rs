//! The input is a whole file, or else records that get a sound frame: no mutation passes a checksum.
#![no_main]

use tokenroof_trace::{Reader, Writer, is_trace};

fn framed(records: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    Writer::new(&mut file).unwrap().flush().unwrap();
    let packed = lz4_flex::block::compress(records);
    let fields = [
        packed.len() as u32,
        records.len() as u32,
        crc32fast::hash(&packed),
    ];
    let head = fields.map(u32::to_le_bytes).concat();
    [
        &file[..],
        &head,
        &crc32fast::hash(&head).to_le_bytes(),
        &packed,
    ]
    .concat()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = if is_trace(bytes) {
        bytes.to_vec()
    } else {
        framed(bytes)
    };
    if let Ok(reader) = Reader::new("input", &file[..]) {
        tokenroof_fuzz::read_trace(reader);
    }
});
