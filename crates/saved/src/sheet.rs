//! CSV with any of the usual separators, under any title.

use super::decode::is_blank;
use super::number::Notation;

/// The lines that may stand above the header.
const TITLE_LINES: usize = 50;
const MAX_COLUMNS: usize = 256;

pub struct Sheet<'a> {
    /// In lower case, without empty cells at its end.
    pub header: Vec<String>,
    repeated_column: Option<String>,
    pub separator: u8,
    body: &'a str,
    header_line: usize,
}

pub struct Row {
    pub line: usize,
    /// Trimmed, without empty ones at the end.
    pub cells: Vec<String>,
}

/// The rows that are not blank, with their lines counted from `lines_above`.
pub fn rows(text: &str, separator: u8, lines_above: usize) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text.as_bytes());
    // Text that is valid UTF-8, read with any number of cells, has no way to fail.
    let rows = reader.into_records().flatten().map(move |record| {
        let trimmed = |cell: &str| cell.trim_matches(is_blank).to_owned();
        let mut cells: Vec<_> = record.iter().map(trimmed).collect();
        while cells.pop_if(|last| last.is_empty()).is_some() {}
        let (line, byte) = record
            .position()
            .map_or((0, 0), |at| (at.line(), at.byte()));
        // A record's position is before the empty lines above it.
        let rest = text.as_bytes().iter().skip(byte as usize);
        let line = lines_above + line as usize + rest.take_while(|&&byte| byte == b'\n').count();
        Row { line, cells }
    });
    rows.filter(|row| !row.cells.is_empty())
}

impl<'a> Sheet<'a> {
    /// The table under the first row that has one of the `columns`, and another beside it.
    pub fn find(text: &'a str, columns: &[&str]) -> Option<Self> {
        Self::find_with(text, columns, b",;\t")
    }

    /// The same with other separators than the usual ones.
    pub fn find_with(text: &'a str, columns: &[&str], separators: &[u8]) -> Option<Self> {
        let mut end = 0;
        for (header_line, line) in (1..=TITLE_LINES).zip(text.split_inclusive('\n')) {
            end += line.len();
            let line = line.to_lowercase();
            if !columns.iter().any(|column| line.contains(column)) {
                continue;
            }
            for &separator in separators {
                let header = rows(&line, separator, 0).next()?.cells;
                if (2..=MAX_COLUMNS).contains(&header.len())
                    && header.iter().any(|name| columns.contains(&name.as_str()))
                {
                    let repeated = (0..header.len())
                        .find(|&at| !header[at].is_empty() && header[..at].contains(&header[at]));
                    return Some(Self {
                        repeated_column: repeated.map(|at| header[at].clone()),
                        header,
                        separator,
                        body: &text[end..],
                        header_line,
                    });
                }
            }
        }
        None
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.header.iter().position(|column| column == name)
    }

    /// Without repeats of the header, which files joined into one have.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        let is_header = |row: &Row| {
            let cells = row.cells.iter().map(|cell| cell.to_lowercase());
            cells.eq(self.header.iter().cloned())
        };
        rows(self.body, self.separator, self.header_line).filter(move |row| !is_header(row))
    }

    /// Reads the whole table, so its length is checked first.
    pub fn notation(&self) -> Notation {
        let cells = self.rows().flat_map(|row| row.cells);
        let notation = Notation::of(cells.filter(|cell| cell.contains([',', '.'])));
        match self.separator {
            b';' => notation.between_semicolons(),
            _ => notation,
        }
    }

    /// Why the row's cells cannot be told apart by the header, if they cannot.
    pub fn misfit(&self, row: &Row) -> Option<String> {
        if let Some(name) = &self.repeated_column {
            return Some(format!("two columns are named `{name}`; rename one"));
        }
        (row.cells.len() > self.header.len()).then(|| {
            format!(
                "the row has {} cells and the header {}; put quotes round a cell that holds the separator",
                row.cells.len(),
                self.header.len()
            )
        })
    }
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}
