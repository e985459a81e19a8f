//! Lays a screen out, from 80 by 24 up. A smaller terminal shows what fits.

use std::collections::VecDeque;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph, RenderDirection, Row, Sparkline, Table};
use tokenroof_report::top::Screen;
use tokenroof_units::{number, percent};

const HEADING_WIDTH: usize = 9;
const NAME_WIDTH: usize = 22;
/// The charts and the findings get at least this many lines, each with its title.
const LEAST_PART: u16 = 5;
const MOST_CHART: u16 = 13;

fn wrapped(lead: &str, text: &str, width: u16) -> Vec<String> {
    let indent = " ".repeat(lead.len());
    let options = textwrap::Options::new(width.into())
        .initial_indent(lead)
        .subsequent_indent(&indent);
    // A flag must stay in one piece.
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options)
        .into_iter()
        .map(String::from)
        .collect()
}

fn part(title: String) -> Block<'static> {
    Block::new()
        .borders(Borders::TOP)
        .border_style(Style::new().dim())
        .title((title + " ").bold().not_dim())
}

/// `speeds` has the newest first.
pub(super) fn draw(frame: &mut Frame, screen: &Screen, speeds: &VecDeque<f64>, keys: &str) {
    let Rect { width, height, .. } = frame.area();
    let facts = screen
        .facts
        .iter()
        .flat_map(|(heading, text)| wrapped(&format!("{heading:HEADING_WIDTH$}"), text, width));
    let facts: Vec<_> = facts.map(Line::from).collect();
    let findings = screen
        .findings
        .iter()
        .flat_map(|finding| wrapped("- ", finding, width));
    let findings: Vec<_> = findings.map(Line::from).collect();

    let room = height.saturating_sub(2 + facts.len() as u16);
    let slots = match screen.slots.len() as u16 {
        0 => 0,
        count => (count + 2).min(room.saturating_sub(2 * LEAST_PART).max(3)),
    };
    let room = room.saturating_sub(slots);
    let charts = room
        .saturating_sub(findings.len() as u16 + 1)
        .clamp(LEAST_PART, MOST_CHART);
    let heights = [
        Length(1),
        Length(facts.len() as u16),
        Length(slots),
        Length(charts),
        Fill(1),
        Length(1),
    ];
    let [
        top,
        facts_area,
        slots_area,
        charts_area,
        findings_area,
        bottom,
    ] = Layout::vertical(heights).areas(frame.area());

    bar(
        frame,
        top,
        &format!("tokenroof top  {}", screen.title),
        &screen.state,
        Style::new().reversed(),
    );
    frame.render_widget(Paragraph::new(facts), facts_area);
    draw_slots(frame, slots_area, screen);
    let halves = [Fill(u16::from(!screen.shares.is_empty())), Fill(1)];
    let spacing = if screen.shares.is_empty() { 0 } else { 2 };
    let [shares_area, speeds_area] = Layout::horizontal(halves)
        .spacing(spacing)
        .areas(charts_area);
    draw_shares(frame, shares_area, screen);
    draw_speeds(frame, speeds_area, speeds);
    if !findings.is_empty() {
        let is_cut = findings.len() >= findings_area.height.into();
        let title = if is_cut {
            "Findings (a taller terminal shows more)"
        } else {
            "Findings"
        };
        frame.render_widget(
            Paragraph::new(findings).block(part(title.into())),
            findings_area,
        );
    }
    bar(
        frame,
        bottom,
        screen.output.as_deref().unwrap_or_default(),
        keys,
        Style::new().dim(),
    );
}

fn bar(frame: &mut Frame, area: Rect, left: &str, right: &str, style: Style) {
    let widths = [Fill(1), Length(right.chars().count() as u16 + 2)];
    let [left_area, right_area] = Layout::horizontal(widths).areas(area);
    frame.render_widget(Line::styled(left, style), left_area);
    frame.render_widget(Line::styled(right, style).right_aligned(), right_area);
}

fn draw_slots(frame: &mut Frame, area: Rect, screen: &Screen) {
    let room = usize::from(area.height.saturating_sub(2));
    let mut slots = Vec::from_iter(&screen.slots);
    let title = match slots.len().saturating_sub(room) {
        0 => "Slots".to_owned(),
        hidden => {
            slots.sort_by_key(|(is_busy, _)| !is_busy);
            format!("Slots ({hidden} more do not fit)")
        }
    };
    // A column that is squeezed would lose its first digits.
    let columns = screen
        .slot_header
        .len()
        .min(1 + usize::from(area.width.saturating_sub(4)) / 9);
    let row = |cells: Vec<String>| {
        Row::new(
            cells
                .into_iter()
                .take(columns)
                .map(|cell| Line::from(cell).right_aligned()),
        )
    };
    let rows = slots.into_iter().map(|(is_busy, cells)| match is_busy {
        true => row(cells.clone()),
        false => row(cells.clone()).dim(),
    });
    let widths = (0..columns).map(|column| Length(if column == 0 { 4 } else { 8 }));
    let header = row(screen.slot_header.iter().map(|&it| it.to_owned()).collect());
    frame.render_widget(
        Table::new(rows, widths).header(header).block(part(title)),
        area,
    );
}

fn draw_shares(frame: &mut Frame, area: Rect, screen: &Screen) {
    let bar_width = f64::from(area.width.saturating_sub(NAME_WIDTH as u16 + 7));
    let largest = screen.shares.first().map_or(1.0, |share| share.1.max(1e-9));
    let lines = screen.shares.iter().map(|(name, share)| {
        let bar = "█".repeat((bar_width * (share / largest).min(1.0)).round() as usize);
        let text = format!("{name:NAME_WIDTH$.NAME_WIDTH$} {:>5} ", percent(*share));
        Line::from(vec![text.into(), bar.cyan()])
    });
    frame.render_widget(
        Paragraph::new(Vec::from_iter(lines)).block(part(screen.shares_title.clone())),
        area,
    );
}

fn draw_speeds(frame: &mut Frame, area: Rect, speeds: &VecDeque<f64>) {
    let shown = speeds.iter().take(area.width.into());
    let title = format!(
        "Tokens/s, up to {}",
        number(shown.clone().copied().fold(0.0, f64::max))
    );
    let chart = Sparkline::default().data(shown.map(|speed| (speed * 1000.0) as u64));
    frame.render_widget(
        chart
            .direction(RenderDirection::RightToLeft)
            .cyan()
            .block(part(title)),
        area,
    );
}
