//! Turns a file as editors and shells save it into lines of text.

/// A line that is not blank, trimmed, and its number from 1.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: usize,
    pub text: &'a str,
}

/// `None` if it is not text.
pub fn text(bytes: &[u8], warnings: &mut Vec<String>) -> Option<String> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => utf16(bytes, u16::from_be_bytes),
        _ => match std::str::from_utf8(bytes) {
            // A crash may cut the last character in two.
            Err(error) if error.error_len().is_some() => {
                warnings.push("is not UTF-8, so it was read as Latin-1".into());
                bytes.iter().copied().map(char::from).collect()
            }
            _ => String::from_utf8_lossy(bytes).into_owned(),
        },
    };
    // A power cut may leave zeros at the end, and DOS tools leave a Ctrl-Z.
    let text = text.trim_end_matches(['\0', '\x1a']);
    (!text.contains('\0')).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units = bytes.as_chunks().0.iter().map(|pair| unit(*pair));
    char::decode_utf16(units)
        .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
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
