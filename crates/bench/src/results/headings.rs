//! Which operator a Markdown table stands under, however its heading is marked.

use super::Problem;
use super::markdown::plain;
use crate::ops;
use crate::saved::decode::Line;

/// How the notes that `compare` writes under a table begin. They may name any operator.
const NOTES: [&str; 3] = ["Note:", "Flagged:", "- Row "];
/// Below that of `######`.
const UNMARKED_LEVEL: usize = 7;

#[derive(Default)]
pub(super) struct Headings {
    /// With the level of its heading.
    operator: Option<(String, usize)>,
    /// A line since that heading that names another operator, and may have been meant as one.
    rival: Option<(usize, &'static str)>,
}

impl Headings {
    pub(super) fn operator(&self) -> Option<&str> {
        self.operator.as_ref().map(|(name, _)| name.as_str())
    }

    /// Takes a line that is no row of a table, and gives whether it is a heading.
    pub(super) fn read(&mut self, line: &Line, next: Option<&Line>) -> bool {
        if NOTES.iter().any(|start| line.text.starts_with(start)) {
            return false;
        }
        let (level, title) = (level(line, next), title(line.text));
        let words: Vec<_> = title.split_whitespace().collect();
        let is_below = |level| (self.operator.as_ref()).is_some_and(|(_, own)| level > *own);
        let name = match (&words[..], level) {
            ([name, "op" | "operator"], _) | (["op:" | "operator:", name], _) => (*name).to_owned(),
            ([name @ .., "op"], Some(_)) if !name.is_empty() => name.join(" "),
            ([name], _) if ops::find(name).is_some() => (*name).to_owned(),
            (_, Some(level)) if !is_below(level) => {
                // One word may be an operator that we lack, or a title with such headings below it.
                self.operator = (words.len() == 1).then_some((title, UNMARKED_LEVEL));
                self.rival = None;
                return true;
            }
            _ => {
                let own = self.operator().and_then(ops::find).map(|own| own.name);
                let words = title.split(|sign: char| !sign.is_alphanumeric() && sign != '_');
                let mut named = words.filter_map(ops::find).map(|operator| operator.name);
                let rival = named.find(|&name| own != Some(name));
                self.rival = rival.map(|name| (line.number, name)).or(self.rival);
                return level.is_some();
            }
        };
        self.operator = Some((name, level.unwrap_or(UNMARKED_LEVEL)));
        self.rival = None;
        true
    }

    /// Call it where a table begins.
    pub(super) fn require_clear(&self) -> Result<(), Problem> {
        let (Some(own), Some((line, rival))) = (self.operator(), self.rival) else {
            return Ok(());
        };
        let cause = format!(
            "this names {rival}, but the next table stands under the heading of {own}; \
             put `## {rival} op` or `## {own} op` right above that table"
        );
        Err(Problem::Line { line, cause })
    }
}

/// Of a heading that has `#` before it or a rule under it.
fn level(line: &Line, next: Option<&Line>) -> Option<usize> {
    let marks = line.text.len() - line.text.trim_start_matches('#').len();
    let under = next.filter(|next| next.number == line.number + 1);
    let is_ruled = |rule| under.is_some_and(|next| next.text.chars().all(|sign| sign == rule));
    match marks {
        0 if is_ruled('=') => Some(1),
        0 => is_ruled('-').then_some(2),
        _ => Some(marks),
    }
}

/// In lower case, without tags, emphasis, a number or bullet before it and a colon after it.
fn title(line: &str) -> String {
    let pieces = line.split('<').enumerate().map(|(index, piece)| {
        let after_tag = piece.split_once('>').filter(|_| index > 0);
        after_tag.map_or(piece, |(_, text)| text)
    });
    let text = plain(&pieces.collect::<String>()).to_lowercase();
    let words = text
        .trim_end_matches(['#', ':', '_', ' '])
        .split_whitespace();
    let words = words.skip_while(|word| !word.contains(char::is_alphabetic));
    let title = words.collect::<Vec<_>>().join(" ");
    title.trim_start_matches(['#', '_']).to_owned()
}
