//! The one layout of every JSON document that is printed.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::text::steers_terminal;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
struct Versioned<T> {
    format_version: u32,
    #[serde(flatten)]
    document: T,
}

/// Puts `format_version` before the document's own keys.
pub fn write(document: impl Serialize, out: impl Write) -> io::Result<()> {
    let versioned = Versioned {
        format_version: FORMAT_VERSION,
        document,
    };
    let mut out = TerminalSafe(BufWriter::new(out));
    serde_json::to_writer_pretty(&mut out, &versioned)?;
    writeln!(out)?;
    out.flush()
}

/// Escapes the characters that JSON allows in a string but a terminal obeys. The text is the same.
struct TerminalSafe<W>(W);

impl<W: Write> Write for TerminalSafe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Below this, the serializer has escaped all but its own line breaks.
        if bytes.iter().all(|&byte| byte < 0x7f) {
            return self.0.write(bytes);
        }
        for character in str::from_utf8(bytes).map_err(io::Error::other)?.chars() {
            if steers_terminal(character) {
                write!(self.0, "\\u{:04x}", u32::from(character))?;
            } else {
                write!(self.0, "{character}")?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn text_reads_back_the_same_and_steers_no_terminal() {
        let name = "权重\n\x1b[2J\x7f\u{9b}\u{202e}";
        let mut written = Vec::new();
        write(json!({ name: [name] }), &mut written).unwrap();
        let text = String::from_utf8(written).unwrap();
        assert!(!text.lines().any(|line| line.contains(steers_terminal)));
        let read: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(read, json!({ "format_version": 1, name: [name] }));
    }
}
