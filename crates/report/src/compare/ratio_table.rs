//! One table: its title, which the page shows too, its grid and the lines below it.

use std::collections::{BTreeMap, BTreeSet};

use tokenroof_results::compare::{
    CaseId, Choice, Column, Comparison, Outcome, Pair, Ratio, RatioTable, Subject,
};
use tokenroof_units::{duration, factor, percent, significant};

use super::words::{self, CaseLabel};
use crate::figures::{count, marked, paragraph};
use crate::table;

/// A table wider than this goes on below, with its baseline repeated.
const TABLE_WIDTH: usize = 118;
const RANKED_OPERATORS: usize = 5;

/// One printed column: its heading, a cell for each case, and the cell of the mean.
type Strip = Vec<String>;

pub(crate) struct TableView<'a> {
    comparison: &'a Comparison,
    table: &'a RatioTable,
    rows: BTreeSet<CaseId>,
}

impl<'a> TableView<'a> {
    pub(crate) fn new(comparison: &'a Comparison, table: &'a RatioTable) -> Self {
        let cases = table.columns.iter().flat_map(|column| column.cells.keys());
        Self {
            comparison,
            table,
            rows: cases.copied().collect(),
        }
    }

    fn device_label(&self, column: &Column) -> &str {
        &self.comparison.devices[column.device].label
    }

    fn heading(&self, column: &Column) -> String {
        if self.table.subject == Subject::Providers && !column.providers().is_empty() {
            column.choice.names().join(" or ")
        } else {
            self.device_label(column).to_owned()
        }
    }

    pub(crate) fn title(&self) -> String {
        let columns = &self.table.columns;
        let providers: BTreeSet<_> = columns.iter().flat_map(Column::providers).collect();
        let filled_by = |column: &Column| {
            let (providers, device) = (column.providers(), self.device_label(column));
            let which = match (providers.len(), &column.choice) {
                (0, _) => return None,
                (2.., Choice::Best) => "the fastest of ",
                _ => "",
            };
            Some(format!("{which}{} on {device}", providers.join(", ")))
        };
        let parts: Vec<_> = columns.iter().filter_map(filled_by).collect();
        let title = match (&self.table.subject, &Vec::from_iter(providers)[..]) {
            (_, []) => "Times".to_owned(),
            (Subject::Providers, _) => format!("Providers on {}", self.device_label(&columns[0])),
            (_, [only]) if parts.len() == columns.len() => format!("Provider {only}"),
            _ => format!("With {}", parts.join("; ")),
        };
        match columns.len() {
            1 => title,
            _ => format!("{title}: speed-up over {}", self.heading(&columns[0])),
        }
    }

    pub(super) fn grid(&self, labels: &[CaseLabel]) -> String {
        let columns = &self.table.columns;
        let mut pairs = columns.iter().flat_map(|column| &column.pair);
        let has_mean = pairs.any(|pair| pair.ratios.len() > 1);
        let mean = has_mean.then(|| "geometric mean".into());
        let cases = self.strip("case", |case| Some(labels[case].text.clone()), mean);
        let fixed = [vec![cases], self.strips(&columns[0])].concat();
        let mut pages = vec![fixed.clone()];
        for strips in columns[1..].iter().map(|column| self.strips(column)) {
            let has_room = |page: &&mut Vec<Strip>| {
                page.len() == fixed.len() || width(page) + width(&strips) <= TABLE_WIDTH
            };
            match pages.last_mut().filter(has_room) {
                Some(page) => page.extend(strips),
                None => pages.push([fixed.clone(), strips].concat()),
            }
        }
        let pages: Vec<_> = pages.iter().map(|page| render(page)).collect();
        paragraph(&self.title()) + &pages.join("\n")
    }

    fn strip(
        &self,
        heading: &str,
        cell: impl Fn(CaseId) -> Option<String>,
        mean: Option<String>,
    ) -> Strip {
        let cells = self.rows.iter().copied().map(cell).chain([mean]);
        let mut strip = vec![heading.to_owned()];
        strip.extend(cells.map(Option::unwrap_or_default));
        strip
    }

    /// Only those that have something to show.
    fn strips(&self, column: &Column) -> Vec<Strip> {
        let of_cell = |heading, show: &dyn Fn(&Outcome) -> Option<String>| {
            self.strip(heading, |case| show(column.cell(case)?), None)
        };
        let pair = column.pair.as_ref().filter(|pair| pair.ratios.len() > 1);
        let of_ratio = |heading, show: fn(&Ratio) -> Option<String>| {
            let mean = pair.and_then(|pair| show(&pair.mean?));
            self.strip(heading, |case| show(column.ratio(case)?), mean)
        };
        let heading = format!("{} (us)", self.heading(column));
        let is_mixed = column.providers().len() > 1;
        let mut strips = vec![
            self.strip(&heading, |case| Some(words::time(column.cell(case))), None),
            of_cell("", &|cell| {
                words::qualifiers(cell, is_mixed.then_some(&cell.record.provider))
            }),
            of_cell("±", &|cell| {
                let mark = if cell.is_unsettled() { "*" } else { "" };
                Some(mark.to_owned() + &percent(cell.timing?.relative_error()?))
            }),
            of_cell("roof", &|cell| Some(percent(cell.floor?.fraction))),
            of_cell("algo", &|cell| {
                Some(significant(cell.traffic()?.algorithm_gb_per_s))
            }),
            of_cell("bus", &|cell| {
                Some(significant(cell.traffic()?.bus_gb_per_s))
            }),
            of_cell("rank", &|cell| {
                Some(cell.record.rank.as_ref()?.number.to_string())
            }),
            of_ratio("speed-up", |ratio| Some(marked(ratio.speedup, ratio.noise))),
            of_ratio("hardware", |ratio| ratio.hardware.map(factor)),
            of_ratio("software", |ratio| ratio.software.map(factor)),
        ];
        strips.retain(|strip| strip[1..].iter().any(|cell| !cell.is_empty()));
        strips
    }

    pub(super) fn summary(&self, labels: &[CaseLabel]) -> String {
        String::from_iter(self.conclusions(labels).iter().map(|line| paragraph(line)))
    }

    pub(crate) fn conclusions(&self, labels: &[CaseLabel]) -> Vec<String> {
        let columns = || self.table.columns.iter();
        let speeds = columns().flat_map(|column| {
            let name = self.heading(column);
            let speeds = column.tokens_per_second().into_iter();
            speeds.map(move |(step, speed)| {
                format!(
                    "{name} makes {} tokens a second in {step}.",
                    significant(speed)
                )
            })
        });
        let rankings = columns().filter_map(|column| self.ranking(column));
        let lines = self
            .omissions(labels)
            .into_iter()
            .chain(speeds)
            .chain(rankings);
        lines.collect()
    }

    /// What each mean leaves out.
    pub(super) fn omissions(&self, labels: &[CaseLabel]) -> Vec<String> {
        let columns = self.table.columns.iter();
        Vec::from_iter(columns.filter_map(|it| self.left_out(it, it.pair.as_ref()?, labels)))
    }

    fn left_out(&self, column: &Column, pair: &Pair, labels: &[CaseLabel]) -> Option<String> {
        let (name, base) = (self.heading(column), self.heading(&self.table.columns[0]));
        if pair.ratios.is_empty() {
            return Some(format!("No case has a time for both {name} and {base}."));
        }
        let mut by_reason = BTreeMap::<_, Vec<&str>>::new();
        for left in &pair.left_out {
            let cases = by_reason.entry((!left.failed, left.in_baseline));
            cases.or_default().push(&labels[left.case].text);
        }
        let reasons = by_reason.iter().map(|(&(missing, in_baseline), cases)| {
            let side = if in_baseline { &base } else { &name };
            match (missing, cases.len()) {
                (false, _) => format!("{} (failed in {side})", cases.join(", ")),
                (true, ..=3) => format!("{} (not in {side})", cases.join(", ")),
                (true, count) => format!("{count} cases that are not in {side}"),
            }
        });
        let reasons = reasons.collect::<Vec<_>>().join("; ");
        let covered = count(pair.ratios.len(), "case");
        let line = format!("The mean for {name} covers {covered} and leaves out {reasons}.");
        (!reasons.is_empty()).then_some(line)
    }

    fn ranking(&self, column: &Column) -> Option<String> {
        let mut ranking = column.win_back(&self.comparison.cases);
        ranking.retain(|operator| operator.time_us > 0.0);
        let total_us: f64 = ranking.iter().map(|operator| operator.time_us).sum();
        let leaders = ranking.iter().take(RANKED_OPERATORS);
        let leaders = leaders.map(|entry| format!("{} {}", entry.operator, percent(entry.share)));
        let leaders = leaders.collect::<Vec<_>>().join(", ");
        let (name, total) = (self.heading(column), duration(total_us * 1e3));
        (!ranking.is_empty()).then(|| format!("{name} could win back {total}: {leaders}."))
    }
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
