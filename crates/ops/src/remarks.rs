//! Columns and keys that someone added to a file for their own use.

/// Words in such a column's heading.
const REMARKS: &str = "remark comment note description observation annotation memo label tag \
    speedup faster slower ratio gain improvement change delta diff difference vs winner rating \
    status result verdict ok passed checked todo owner author reviewer date link url ticket";

pub(crate) fn is_heading(heading: &str) -> bool {
    let heading = heading.to_lowercase().replace("speed-up", "speedup");
    let heading = heading.replace("speed up", "speedup");
    // With `_`, the words are those of a parameter's name, such as `compress_ratio`.
    let mut words = heading.split(|sign: char| !sign.is_alphanumeric() && sign != '_');
    words.any(|word| {
        let singular = word.strip_suffix('s').unwrap_or(word);
        let mut known = REMARKS.split_whitespace();
        known.any(|known| known == word || known == singular)
    })
}

/// A phrase, or a factor such as `1.5x`.
pub(crate) fn is_cell(cell: &str) -> bool {
    let is_word = |word: &&str| word.chars().all(char::is_alphabetic);
    let factor = cell.strip_suffix(['x', '\u{d7}']);
    cell.split_whitespace().filter(is_word).count() > 1
        || factor.is_some_and(|number| number.trim().replace(',', ".").parse::<f64>().is_ok())
}
