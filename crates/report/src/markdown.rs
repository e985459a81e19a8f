//! Markdown that shows users' text as it is.

use crate::text::for_terminal;

/// The first `text_columns` are flush left, and the others flush right.
pub(crate) fn table(
    header: &[impl AsRef<str>],
    rows: &[Vec<String>],
    text_columns: usize,
) -> String {
    let line = |cells: &mut dyn Iterator<Item = &str>| {
        format!("| {} |\n", Vec::from_iter(cells.map(escaped)).join(" | "))
    };
    let rule = (0..header.len()).map(|column| {
        if column < text_columns {
            "|---"
        } else {
            "|--:"
        }
    });
    let mut text = line(&mut header.iter().map(AsRef::as_ref)) + &String::from_iter(rule) + "|\n";
    text.extend(
        rows.iter()
            .map(|row| line(&mut row.iter().map(String::as_str))),
    );
    text
}

/// `text` as Markdown that shows it as it is. An underscore inside a word needs no escape.
pub(crate) fn escaped(text: &str) -> String {
    let characters: Vec<char> = for_terminal(text).chars().collect();
    let is_alphanumeric = |index: usize| characters.get(index).is_some_and(|c| c.is_alphanumeric());
    let mut marked = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let in_word = is_alphanumeric(index.wrapping_sub(1)) && is_alphanumeric(index + 1);
        if "\\|*`<>[]&~$".contains(character) || (character == '_' && !in_word) {
            marked.push('\\');
        }
        marked.push(character);
    }
    marked
}
