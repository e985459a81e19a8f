//! Reads a header's numbers and strings in one pass, trusting none of its counts.

use std::io::{self, Read};

use crate::diagnostic::Fault;
use crate::table::MAX_NAME_BYTES;
use crate::value;

/// The largest real headers have tens of megabytes.
const MAX_HEADER_BYTES: u64 = 1 << 30;
const BUFFER_BYTES: usize = 64 << 10;

/// Unlike `BufReader`, this can look ahead across a short read, which pipes make.
pub(super) struct Cursor<'a> {
    reader: &'a mut dyn Read,
    buffer: Box<[u8]>,
    /// The unread part of `buffer`.
    start: usize,
    end: usize,
    bytes_read: u64,
    file_len: Option<u64>,
    pub(super) big_endian: bool,
    /// Version 1 has 32-bit counts and lengths.
    pub(super) narrow: bool,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(reader: &'a mut dyn Read, file_len: Option<u64>) -> Self {
        Self {
            reader,
            buffer: vec![0; BUFFER_BYTES].into(),
            start: 0,
            end: 0,
            bytes_read: 0,
            file_len,
            big_endian: false,
            narrow: false,
        }
    }

    pub(super) fn position(&self) -> u64 {
        self.bytes_read - self.buffered() as u64
    }

    fn buffered(&self) -> usize {
        self.end - self.start
    }

    /// The next `count` bytes, which must fit the buffer; fewer at the end of the file.
    pub(super) fn peek(&mut self, count: usize) -> Result<&[u8], Fault> {
        while self.buffered() < count {
            if self.position() > MAX_HEADER_BYTES {
                return Err(Fault::corrupt("it is longer than the limit of 1.07 GB"));
            }
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.buffered());
            match self.reader.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(read) => {
                    self.end += read;
                    self.bytes_read += read as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(&self.buffer[self.start..][..count.min(self.buffered())])
    }

    #[inline]
    fn take(&mut self, count: usize) -> Result<&[u8], Fault> {
        if self.buffered() < count && self.peek(count)?.len() < count {
            return Err(Fault::truncated(self.bytes_read, ""));
        }
        self.start += count;
        Ok(&self.buffer[self.start - count..self.start])
    }

    /// An unsigned integer of `BYTES` bytes.
    #[inline]
    pub(super) fn unsigned<const BYTES: usize>(&mut self) -> Result<u64, Fault> {
        let mut wide = [0; 8];
        wide[..BYTES].copy_from_slice(self.take(BYTES)?);
        Ok(if self.big_endian {
            u64::from_be_bytes(wide) >> (64 - 8 * BYTES)
        } else {
            u64::from_le_bytes(wide)
        })
    }

    pub(super) fn u32(&mut self) -> Result<u32, Fault> {
        Ok(self.unsigned::<4>()? as u32)
    }

    /// A count, a length or a dimension.
    #[inline]
    pub(super) fn length(&mut self) -> Result<u64, Fault> {
        if self.narrow {
            self.unsigned::<4>()
        } else {
            self.unsigned::<8>()
        }
    }

    pub(super) fn length_bytes(&self) -> u64 {
        if self.narrow { 4 } else { 8 }
    }

    /// Checks that `count` items of at least `item_bytes` each can follow, before any is read.
    pub(super) fn expect(&self, count: u64, item_bytes: u64, items: &str) -> Result<(), Fault> {
        let position = self.position();
        let end = count.saturating_mul(item_bytes).saturating_add(position);
        if end > MAX_HEADER_BYTES {
            return Err(Fault::corrupt(format_args!(
                "a count of {count} {items} before byte {position} is too large for a header of \
                 at most 1.07 GB"
            )));
        }
        match self.file_len {
            Some(len) if end > len => Err(Fault::truncated(
                len,
                &format!(", too few for its count of {count} {items}"),
            )),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(super) fn skip(&mut self, mut count: u64) -> Result<(), Fault> {
        if count > self.buffered() as u64 {
            self.expect(count, 1, "bytes in a value")?;
            while count > self.buffered() as u64 {
                count -= self.buffered() as u64 + 1;
                self.start = self.end;
                self.take(1)?;
            }
        }
        self.start += count as usize;
        Ok(())
    }

    /// The name of a key or a tensor.
    pub(super) fn name(&mut self) -> Result<String, Fault> {
        let len = self.length()?;
        if len > MAX_NAME_BYTES {
            return Err(Fault::corrupt(format_args!(
                "the name at byte {} has a length of {len}, over the limit of {MAX_NAME_BYTES}",
                self.position()
            )));
        }
        Ok(value::lossy(self.take(len as usize)?.to_vec()))
    }

    /// Memory grows with the bytes that arrive, not with those that `len` promises.
    pub(super) fn bytes(&mut self, len: u64) -> Result<Vec<u8>, Fault> {
        self.expect(len, 1, "bytes in a value")?;
        let mut bytes = Vec::new();
        while bytes.len() < len as usize {
            let piece = BUFFER_BYTES.min(len as usize - bytes.len());
            bytes.extend_from_slice(self.take(piece)?);
        }
        Ok(bytes)
    }
}
