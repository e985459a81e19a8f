//! Which operator a Markdown table stands under, however its heading is marked.

use tokenroof_ops::operators;
use tokenroof_saved::decode::Line;

use super::plain;
use crate::read::Problem;

/// How the notes that `compare` writes under a table begin. They may name any operator.
const NOTES: [&str; 3] = ["Note:", "Flagged:", "- Row "];

#[derive(Default)]
pub(super) struct Headings {
    pub(super) operator: Option<String>,
    /// Whether that heading has a table, so that a further one may have been given its own.
    has_table: bool,
    /// A line since then that names another operator.
    rival: Option<(usize, &'static str)>,
}

impl Headings {
    /// Takes a line that is no row of a table, and gives whether it is a heading.
    pub(super) fn read(&mut self, line: &Line, next: Option<&Line>) -> bool {
        if NOTES.iter().any(|start| line.text.starts_with(start)) {
            return false;
        }
        let (is_marked, title) = (is_marked(line, next), title(line.text));
        let is_bold = ["**", "__"]
            .iter()
            .any(|mark| line.text.starts_with(mark) && line.text.ends_with(mark));
        let operator = match title.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "op" | "operator"] | ["op:" | "operator:", name] => Some(name.to_owned()),
            [ref name @ .., "op"] if is_marked || is_bold => Some(name.join(" ")),
            [name] if is_marked || operators::find(name).is_some() => Some(name.to_owned()),
            _ if is_marked || is_bold && self.has_table => None,
            _ => {
                let known = |name: &str| Some(operators::find(name)?.name);
                let own = self.operator.as_deref().and_then(known);
                let words = title.split(|sign: char| !sign.is_alphanumeric() && sign != '_');
                let mut named = words.filter_map(known);
                let rival = named.find(|&name| self.has_table && own != Some(name));
                self.rival = rival.map(|name| (line.number, name)).or(self.rival);
                return false;
            }
        };
        *self = Self {
            operator,
            ..Self::default()
        };
        true
    }

    pub(super) fn begin_table(&mut self) -> Result<(), Problem> {
        self.has_table = true;
        let (Some(own), Some((line, rival))) = (&self.operator, self.rival) else {
            return Ok(());
        };
        let cause = format!(
            "this names {rival}, but the next table stands under the heading of {own}; \
             put `## {rival} op` or `## {own} op` right above that table"
        );
        Err(Problem::Line(line, cause))
    }
}

/// As a heading: by `#` or a tag before it, or by a rule under it.
fn is_marked(line: &Line, next: Option<&Line>) -> bool {
    let under = next.filter(|next| next.number == line.number + 1);
    let is_ruled = |rule| under.is_some_and(|next| next.text.chars().all(|sign| sign == rule));
    matches!(
        line.text.as_bytes(),
        [b'#', ..] | [b'<', b'h', b'1'..=b'6', ..]
    ) || is_ruled('=')
        || is_ruled('-')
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
