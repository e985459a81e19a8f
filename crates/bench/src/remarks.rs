//! Columns that someone added to a table for their own use.

use crate::{aliases, ops};

/// Words in such a column's heading.
const REMARKS: &str = "remark comment note description observation annotation memo label tag \
    speedup faster slower ratio gain improvement change delta diff difference vs winner rating \
    status result verdict ok passed checked todo owner author reviewer date link url ticket";

/// Whether a cell says something about its row's case, and is no parameter of it. A phrase or a
/// factor such as `1.5x` does, unless it is a mistake under a parameter's name.
pub(crate) fn is_remark(heading: &str, cell: &str) -> bool {
    let heading = heading.to_lowercase().replace("speed-up", "speedup");
    let heading = heading.replace("speed up", "speedup");
    // With `_`, the words are those of a parameter's name, such as `compress_ratio`.
    let mut words = heading.split(|sign: char| !sign.is_alphanumeric() && sign != '_');
    let is_listed = |word: &str| {
        let singular = word.strip_suffix('s').unwrap_or(word);
        (REMARKS.split_whitespace()).any(|known| known == word || known == singular)
    };
    let is_word = |word: &&str| word.chars().all(char::is_alphabetic);
    let factor = cell.strip_suffix(['x', '\u{d7}']);
    let looks_so = words.any(is_listed)
        || cell.split_whitespace().filter(is_word).count() > 1
        || factor.is_some_and(|number| number.trim().replace(',', ".").parse::<f64>().is_ok());
    let has_it =
        |operator: &&ops::Operator| aliases::parameter_in_file(operator, &heading).is_some();
    looks_so && !ops::ALL.iter().any(has_it)
}
