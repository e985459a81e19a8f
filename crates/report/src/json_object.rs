//! Writes one JSON object as it goes, with a line for each entry of its lists.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use crate::text::steers_terminal;

pub(crate) struct JsonObject<W: Write> {
    out: BufWriter<W>,
}

impl<W: Write> JsonObject<W> {
    pub(crate) fn begin(out: W, format_version: u32) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        write!(out, "{{\n  \"format_version\": {format_version}")?;
        Ok(Self { out })
    }

    pub(crate) fn value(&mut self, key: &str, value: impl Serialize) -> io::Result<()> {
        write!(self.out, ",\n  \"{key}\": ")?;
        write_value(&mut self.out, value)
    }

    pub(crate) fn list(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = impl Serialize>,
    ) -> io::Result<()> {
        self.lines(key, ["[", "]"], items, write_value)
    }

    pub(crate) fn map<'a>(
        &mut self,
        key: &str,
        entries: impl IntoIterator<Item = (&'a str, impl Serialize)>,
    ) -> io::Result<()> {
        self.lines(key, ["{", "}"], entries, |out, (name, value)| {
            write_value(out, name)?;
            out.write_all(b": ")?;
            write_value(out, value)
        })
    }

    pub(crate) fn end(mut self) -> io::Result<()> {
        self.out.write_all(b"\n}\n")?;
        self.out.flush()
    }

    fn lines<T>(
        &mut self,
        key: &str,
        [open, close]: [&str; 2],
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut BufWriter<W>, T) -> io::Result<()>,
    ) -> io::Result<()> {
        write!(self.out, ",\n  \"{key}\": {open}")?;
        let mut empty = true;
        for item in items {
            self.out
                .write_all(if empty { b"\n    " } else { b",\n    " })?;
            write(&mut self.out, item)?;
            empty = false;
        }
        write!(self.out, "{}{close}", if empty { "" } else { "\n  " })
    }
}

fn write_value(out: &mut impl Write, value: impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(
        out,
        TerminalSafe,
    ))?)
}

/// Also escapes the characters that JSON allows but a terminal obeys. The text is the same.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, found) in text
            .char_indices()
            .filter(|&(_, character)| steers_terminal(character))
        {
            write!(out, "{}\\u{:04x}", &text[written..at], u32::from(found))?;
            written = at + found.len_utf8();
        }
        out.write_all(&text.as_bytes()[written..])
    }
}
