//! One table of the terminal view, and the lines below it.

use std::collections::{BTreeMap, BTreeSet};

use tokenroof_results::compare::{
    CaseId, Choice, Column, Comparison, Noise, Outcome, Pair, Ratio, Subject, Table,
};
use tokenroof_units::duration;

use super::words::{self, CaseLabel, paragraph};
use crate::table;

/// A table wider than this goes on below, with its baseline repeated.
const TABLE_WIDTH: usize = 118;
const RANKED_OPERATORS: usize = 5;

/// One printed column: its heading, a cell for each case, and the cell of the mean.
type Strip = Vec<String>;

pub(super) struct TableView<'a> {
    comparison: &'a Comparison,
    table: &'a Table,
    labels: &'a [CaseLabel],
    rows: BTreeSet<CaseId>,
}

impl<'a> TableView<'a> {
    pub(super) fn new(
        comparison: &'a Comparison,
        table: &'a Table,
        labels: &'a [CaseLabel],
    ) -> Self {
        let cases = table.columns.iter().flat_map(|column| column.cells.keys());
        Self {
            comparison,
            table,
            labels,
            rows: cases.copied().collect(),
        }
    }

    fn device_label(&self, column: &Column) -> &str {
        &self.comparison.devices[column.device].label
    }

    fn heading(&self, column: &Column) -> String {
        if self.table.subject == Subject::Providers && !column.providers().is_empty() {
            words::choice(&column.choice)
        } else {
            self.device_label(column).to_owned()
        }
    }

    fn title(&self) -> String {
        let columns = &self.table.columns;
        let providers: BTreeSet<_> = columns.iter().flat_map(Column::providers).collect();
        let filled_by = |column: &Column| {
            let providers = column.providers();
            let which = match (providers.len(), &column.choice) {
                (0, _) => return None,
                (2.., Choice::Best) => "the fastest of ",
                _ => "",
            };
            Some(format!(
                "{which}{} on {}",
                providers.join(", "),
                self.device_label(column)
            ))
        };
        let mut title = match &self.table.subject {
            _ if providers.is_empty() => "Times".to_owned(),
            Subject::Providers => format!("Providers on {}", self.device_label(&columns[0])),
            Subject::Devices(_) => {
                let parts: Vec<_> = columns.iter().filter_map(filled_by).collect();
                match providers.first() {
                    Some(only) if providers.len() == 1 && parts.len() == columns.len() => {
                        format!("Provider {only}")
                    }
                    _ => format!("With {}", parts.join("; ")),
                }
            }
        };
        if columns.len() > 1 {
            title += &format!(": speed-up over {}", self.heading(&columns[0]));
        }
        paragraph(&title)
    }

    pub(super) fn grid(&self) -> String {
        let mut cases = self.strip("case", |case| Some(self.labels[case].text.clone()));
        if self.table.pairs.iter().any(|pair| pair.ratios.len() > 1) {
            cases[self.rows.len() + 1] = "geometric mean".into();
        }
        let mut fixed = vec![cases];
        fixed.extend(self.time_strips(&self.table.columns[0]));
        let mut pages = vec![fixed.clone()];
        for (column, pair) in self.table.columns[1..].iter().zip(&self.table.pairs) {
            let mut strips = self.time_strips(column);
            strips.extend(self.ratio_strips(pair));
            match pages.last_mut() {
                Some(page)
                    if page.len() == fixed.len() || width(page) + width(&strips) <= TABLE_WIDTH =>
                {
                    page.extend(strips);
                }
                _ => pages.push([fixed.clone(), strips].concat()),
            }
        }
        let pages: Vec<_> = pages.iter().map(|page| render(page)).collect();
        self.title() + &pages.join("\n")
    }

    fn strip(&self, heading: &str, cell: impl Fn(CaseId) -> Option<String>) -> Strip {
        let cells = self.rows.iter().map(|&case| cell(case).unwrap_or_default());
        [heading.to_owned()]
            .into_iter()
            .chain(cells)
            .chain([String::new()])
            .collect()
    }

    fn time_strips(&self, column: &Column) -> Vec<Strip> {
        let of_cell = |heading, show: &dyn Fn(&Outcome) -> Option<String>| {
            self.strip(heading, |case| show(column.cells.get(&case)?))
        };
        let time = |case| match column.cells.get(&case).map(|cell| cell.time()) {
            Some(Some(time)) => Some(words::microseconds(time.median_us)),
            Some(None) => Some("failed".into()),
            None => Some("-".into()),
        };
        let is_mixed = column.providers().len() > 1;
        let mut strips = vec![
            self.strip(&format!("{} (us)", self.heading(column)), time),
            of_cell("", &|cell| {
                let mut notes = words::qualifiers(cell);
                notes.splice(..0, is_mixed.then(|| cell.record.provider.clone()));
                (!notes.is_empty()).then(|| format!("({})", notes.join(", ")))
            }),
            of_cell("±", &|cell| {
                let mark = if cell.is_unsettled() { "*" } else { "" };
                Some(format!(
                    "{mark}{}",
                    words::percent(cell.time()?.relative_error()?)
                ))
            }),
            of_cell("roof", &|cell| Some(words::percent(cell.floor?.fraction))),
            of_cell("algo", &|cell| {
                Some(words::significant(cell.traffic()?.algorithm_gb_per_s))
            }),
            of_cell("bus", &|cell| {
                Some(words::significant(cell.traffic()?.bus_gb_per_s))
            }),
            of_cell("rank", &|cell| {
                Some(cell.record.rank.as_ref()?.number.to_string())
            }),
        ];
        strips.retain(has_cells);
        strips
    }

    fn ratio_strips(&self, pair: &Pair) -> Vec<Strip> {
        let of_ratio = |heading, mean: Option<f64>, show: &dyn Fn(&Ratio) -> Option<String>| {
            let mut strip = self.strip(heading, |case| show(pair.ratios.get(&case)?));
            let mean = mean.filter(|_| pair.ratios.len() > 1);
            strip[self.rows.len() + 1] = mean.map(words::factor).unwrap_or_default();
            strip
        };
        let mut strips = vec![
            of_ratio("speed-up", pair.mean_speedup, &|ratio| {
                let mark = if ratio.noise == Noise::Within {
                    "~"
                } else {
                    ""
                };
                Some(format!("{mark}{}", words::factor(ratio.speedup)))
            }),
            of_ratio(
                "hardware",
                pair.mean_gap.map(|gap| gap.hardware),
                &|ratio| Some(words::factor(ratio.gap?.hardware)),
            ),
            of_ratio(
                "software",
                pair.mean_gap.map(|gap| gap.software),
                &|ratio| Some(words::factor(ratio.gap?.software)),
            ),
        ];
        strips.retain(has_cells);
        strips
    }

    pub(super) fn summary(&self) -> String {
        let columns = &self.table.columns;
        let means = (columns[1..].iter().zip(&self.table.pairs))
            .filter_map(|(column, pair)| self.left_out(column, pair));
        let rankings = columns.iter().filter_map(|column| self.ranking(column));
        means.chain(rankings).map(|line| paragraph(&line)).collect()
    }

    fn left_out(&self, column: &Column, pair: &Pair) -> Option<String> {
        let (name, baseline) = (self.heading(column), self.heading(&self.table.columns[0]));
        if pair.ratios.is_empty() {
            return Some(format!(
                "No case has a time for both {name} and {baseline}."
            ));
        }
        let mut by_reason = BTreeMap::<_, Vec<&str>>::new();
        for left in &pair.left_out {
            let cases = by_reason
                .entry((!left.failed, left.in_baseline))
                .or_default();
            cases.push(&self.labels[left.case].text);
        }
        let reasons: Vec<_> = (by_reason.into_iter())
            .map(|((missing, in_baseline), cases)| {
                let side = if in_baseline { &baseline } else { &name };
                match (missing, cases.len()) {
                    (false, _) => format!("{} (failed in {side})", cases.join(", ")),
                    (true, ..=3) => format!("{} (not in {side})", cases.join(", ")),
                    (true, count) => format!("{count} cases that are not in {side}"),
                }
            })
            .collect();
        (!reasons.is_empty()).then(|| {
            let covered = words::count(pair.ratios.len(), "case");
            format!(
                "The mean for {name} covers {covered} and leaves out {}.",
                reasons.join("; ")
            )
        })
    }

    fn ranking(&self, column: &Column) -> Option<String> {
        let mut ranking = column.win_back(&self.comparison.cases);
        ranking.retain(|operator| operator.time_us > 0.0);
        let total_us: f64 = ranking.iter().map(|operator| operator.time_us).sum();
        let leaders: Vec<_> = (ranking.iter().take(RANKED_OPERATORS))
            .map(|entry| format!("{} {}", entry.operator, words::percent(entry.share)))
            .collect();
        (!leaders.is_empty()).then(|| {
            let (name, total) = (self.heading(column), duration(total_us * 1e3));
            format!("{name} could win back {total}: {}.", leaders.join(", "))
        })
    }
}

fn has_cells(strip: &Strip) -> bool {
    strip[1..].iter().any(|cell| !cell.is_empty())
}

fn width(strips: &[Strip]) -> usize {
    let widest = |strip: &Strip| strip.iter().map(|cell| cell.chars().count() + 2).max();
    strips.iter().filter_map(widest).sum()
}

fn render(strips: &[Strip]) -> String {
    let mut rows: Vec<Vec<String>> = (0..strips[0].len())
        .map(|row| strips.iter().map(|strip| strip[row].clone()).collect())
        .collect();
    rows.pop_if(|mean| mean[0].is_empty());
    table::render(&rows[0], &rows[1..], 1)
}
