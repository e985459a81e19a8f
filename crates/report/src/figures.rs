//! How every view spells figures and wraps notes.

use serde_json::Value;
use tokenroof_ops::params::plain;
use tokenroof_units::decimals;

use crate::text::for_terminal;
use crate::trace::units::counted;

const LINE_WIDTH: usize = 110;

/// Two decimals, as in the published table, and more where that would be too few digits.
pub(crate) fn microseconds(time: f64) -> String {
    format!("{time:.0$}", decimals(time, 3).max(2))
}

pub(crate) fn factor(ratio: f64) -> String {
    format!("{ratio:.0$}x", decimals(ratio, 3))
}

/// Three significant digits, or all those before the point.
pub(crate) fn significant(value: f64) -> String {
    format!("{value:.0$}", decimals(value, 3))
}

pub(crate) fn percent(share: f64) -> String {
    let percent = share * 100.0;
    format!("{percent:.0$}%", usize::from(percent < 9.95))
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    counted(number as u64, noun)
}

/// `key=value` words, as `--set` takes them.
pub(crate) fn settings<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let words = pairs
        .into_iter()
        .map(|(key, value)| format!("{key}={}", plain(value)));
    words.collect::<Vec<_>>().join(" ")
}

/// `text` made safe and wrapped, with later lines indented. Empty text stays empty.
pub(crate) fn paragraph(text: &str) -> String {
    wrapped("", text, 2, LINE_WIDTH)
}

/// The same behind `lead`, with a chosen indent and width.
pub(crate) fn wrapped(lead: &str, text: &str, indent: usize, width: usize) -> String {
    let mut lines = lead.to_owned();
    let mut line_width = None;
    for word in for_terminal(text)
        .split(' ')
        .filter(|word| !word.is_empty())
    {
        let word_width = word.chars().count();
        let start = match line_width {
            None => lead.chars().count(),
            Some(used) if used + 1 + word_width > width => {
                lines.push('\n');
                lines.push_str(&" ".repeat(indent));
                indent
            }
            Some(used) => {
                lines.push(' ');
                used + 1
            }
        };
        lines.push_str(word);
        line_width = Some(start + word_width);
    }
    line_width.map_or_else(String::new, |_| lines + "\n")
}
