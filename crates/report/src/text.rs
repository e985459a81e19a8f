//! Keeps a user's text from being taken for a command by a terminal or a spreadsheet.

use std::borrow::Cow;

/// `text` with control and direction-override characters spelled as escapes.
pub fn for_terminal(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if steers_terminal(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    Cow::Owned(shown)
}

pub(crate) fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` behind an apostrophe if a spreadsheet would run it as a formula.
pub fn for_spreadsheet(text: &str) -> Cow<'_, str> {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        Cow::Owned(format!("'{text}"))
    } else {
        Cow::Borrowed(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_text_loses_its_control_codes_and_keeps_its_letters() {
        assert_eq!(for_terminal("a\x1b[2J\n权重"), "a\\u{1b}[2J\\n权重");
        assert_eq!(for_terminal("a\u{202e}b"), "a\\u{202e}b");
    }

    #[test]
    fn only_formulas_get_an_apostrophe() {
        assert_eq!(for_spreadsheet("=SUM(A1)"), "'=SUM(A1)");
        assert_eq!(for_spreadsheet("a=b"), "a=b");
    }
}
