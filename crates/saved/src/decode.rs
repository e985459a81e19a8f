//! Turns a file as editors and shells save it into lines of text.

/// A line that is not blank, trimmed, and its number from 1.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: usize,
    pub text: &'a str,
}

/// The first line with such bytes.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("line {0} has bytes that are not UTF-8, which read as \u{fffd}; save the file as UTF-8")]
pub struct NotUtf8(pub usize);

/// `None` if it is not text.
pub fn text(bytes: &[u8]) -> Option<(String, Option<NotUtf8>)> {
    Some(lossy(bytes)).filter(|(text, _)| !text.contains('\0'))
}

/// UTF-8, or UTF-16 behind a byte-order mark, with `\n` for every line ending.
pub fn lossy(bytes: &[u8]) -> (String, Option<NotUtf8>) {
    let (text, _, has_faults) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // A power cut may leave zeros at the end, and DOS tools leave a Ctrl-Z.
    let text = text.trim_end_matches(['\0', '\x1a']);
    // A crash may cut the last character in two, which says nothing of the encoding.
    let first_fault = text.split_once(char::REPLACEMENT_CHARACTER);
    let first_fault = first_fault.filter(|(_, after)| has_faults && !after.is_empty());
    let fault = first_fault.map(|(before, _)| NotUtf8(before.split('\n').count()));
    (text.to_owned(), fault)
}

/// Files joined with `cat` have byte-order marks in the middle.
pub fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}

pub fn lines(text: &str) -> Vec<Line<'_>> {
    (1..)
        .zip(text.lines())
        .map(|(number, text)| Line {
            number,
            text: text.trim_matches(is_blank),
        })
        .filter(|line| !line.text.is_empty())
        .collect()
}
