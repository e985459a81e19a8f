//! Compressed, checksummed frames, so that a trace cut off anywhere keeps its finished ones.

use std::io::{self, Read, Write};

use crate::Fault;

const HEAD_BYTES: usize = 16;
/// Above the tensor table of any real model, which is the largest record.
const MAX_FRAME_BYTES: usize = 128 << 20;
/// LZ4 cannot expand its input more than this.
const MAX_EXPANSION: usize = 255;

pub(super) fn write(out: &mut impl Write, records: &[u8]) -> io::Result<()> {
    if records.len() > MAX_FRAME_BYTES {
        return Err(io::Error::other("a record is larger than 134 MB"));
    }
    let packed = lz4_flex::block::compress(records);
    let mut frame = Vec::with_capacity(packed.len() + HEAD_BYTES);
    frame.extend((packed.len() as u32).to_le_bytes());
    frame.extend((records.len() as u32).to_le_bytes());
    frame.extend(crc32fast::hash(&packed).to_le_bytes());
    // A damaged length must not pass for a torn end.
    frame.extend(crc32fast::hash(&frame).to_le_bytes());
    frame.extend(packed);
    out.write_all(&frame)
}

/// The next frame's records, or `None` at the end of the file or at a frame that it cuts short.
/// What there is of such a frame stays in `bytes`.
pub(super) fn read(input: &mut impl Read, bytes: &mut Vec<u8>) -> Result<Option<Vec<u8>>, Fault> {
    let Some(head) = fill(input, bytes, HEAD_BYTES)? else {
        return Ok(None);
    };
    let [packed_len, len, sum, head_sum] =
        std::array::from_fn(|index| u32::from_le_bytes(head.as_chunks().0[index]));
    let (packed_len, len) = (packed_len as usize, len as usize);
    if crc32fast::hash(&head[..12]) != head_sum {
        return Err(Fault::damaged("a frame's header fails its checksum"));
    }
    if len > MAX_FRAME_BYTES.min(packed_len.saturating_mul(MAX_EXPANSION))
        || packed_len > lz4_flex::block::get_maximum_output_size(len)
    {
        return Err(Fault::damaged("a frame has an impossible length"));
    }
    let Some(frame) = fill(input, bytes, HEAD_BYTES + packed_len)? else {
        return Ok(None);
    };
    let packed = &frame[HEAD_BYTES..];
    if crc32fast::hash(packed) != sum {
        return Err(Fault::damaged("a frame fails its checksum"));
    }
    let records = lz4_flex::block::decompress(packed, len).map_err(Fault::damaged)?;
    bytes.clear();
    Ok(Some(records))
}

/// Reads on until `bytes` has `len`, and gives those. `None` if the input ends first.
pub(super) fn fill<'a>(
    input: &mut impl Read,
    bytes: &'a mut Vec<u8>,
    len: usize,
) -> io::Result<Option<&'a [u8]>> {
    let lacking = len.saturating_sub(bytes.len());
    input.take(lacking as u64).read_to_end(bytes)?;
    Ok(bytes.get(..len))
}
