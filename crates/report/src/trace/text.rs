//! The report for a terminal of 80 columns.

use tokenroof_analysis::findings;
use tokenroof_analysis::summary::ModelSummary;
use tokenroof_trace::Phase;
use tokenroof_units::percent;

use super::tables::most_rows;
use super::{Traced, finding, hot_experts, notes, prose, serving, tables};
use crate::figures::wrapped;
use crate::table::Grid;

const WIDTH: usize = 80;
const HEADING_WIDTH: usize = 9;

/// Without `everything`, a screen or two: one model of one trace in detail, or several traces'
/// speeds and findings.
pub fn text(traces: &[Traced], everything: bool) -> String {
    let mut blocks = Vec::new();
    for trace in traces {
        let in_detail = most_rows(everything, usize::from(traces.len() == 1));
        describe(trace, in_detail, everything, &mut blocks);
    }
    if traces.len() > 1 {
        blocks.extend(comparison(traces));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

/// `in_detail` is the number of models that get more than their speeds.
fn describe(trace: &Traced, in_detail: usize, everything: bool, blocks: &mut Vec<String>) {
    let summary = &trace.summary;
    let mut head = entries([
        ("Trace", Some(trace.path.clone())),
        ("Program", prose::program(summary)),
        ("Machine", prose::machine(summary).filter(|_| in_detail > 0)),
        ("CPUs", prose::contention(summary).filter(|_| in_detail > 0)),
    ]);
    for (index, model) in summary.models.iter().enumerate() {
        let [name, (heading, start)] = prose::opening(summary, model);
        head += &entries([name, (heading, start.filter(|_| index < in_detail))]);
        blocks.push(std::mem::take(&mut head));
        blocks.extend([requests(model), tables::phases(model).text()]);
        if index < in_detail {
            details(trace, model, everything, blocks);
        }
    }
    blocks.push(head);
    blocks.push(list("Notes", &notes(summary), |_| "- ".into()));
    let findings: Vec<_> = findings::of(summary).iter().map(finding).collect();
    blocks.push(list("Findings", &findings, |number| format!("{number}. ")));
}

fn requests(model: &ModelSummary) -> String {
    let served = model.serving.as_ref();
    entries([("Requests", served.map(serving::requests))])
        + &served
            .and_then(serving::table)
            .map(Grid::text)
            .unwrap_or_default()
        + &entries([
            ("Stalls", served.and_then(serving::stalls)),
            ("Cache", served.and_then(serving::cache)),
            ("Drafts", model.speculation.as_ref().map(serving::drafts)),
        ])
}

fn details(trace: &Traced, model: &ModelSummary, everything: bool, blocks: &mut Vec<String>) {
    blocks.push(tables::depths(model, everything));
    blocks.push(tables::contexts_text(model, everything));
    let phases = match everything {
        false => Vec::from_iter(model.main_phase()),
        true => model.phases.iter().collect(),
    };
    for phase in phases {
        blocks.push(tables::breakdown(model, phase, everything));
    }
    let phases = model.phases.iter();
    let phases =
        phases.filter(|it| everything || matches!(it.phase, Phase::Prompt | Phase::Generate));
    let kernels = phases
        .rev()
        .filter_map(|phase| tables::kernels(phase, everything));
    blocks.extend(kernels.map(Grid::text));
    blocks.push(entries(prose::details(&trace.summary, model)));
}

fn comparison(traces: &[Traced]) -> Vec<String> {
    let overlaps = hot_experts(traces);
    let Some(first) = overlaps.first() else {
        let reason = "not compared, since no two of these traces have the routing of one model";
        return vec![entries([("Experts", Some(reason.into()))])];
    };
    let legend = format!(
        "The share of a trace's choices that went to each layer's hottest quarter of experts in \
         another, and in brackets the share of those experts that is hot in both. Chance gives {}.",
        percent(first.chance)
    );
    vec![tables::hot_experts(traces, &overlaps) + &wrapped("", &legend, 0, WIDTH)]
}

fn entries<const N: usize>(entries: [(&str, Option<String>); N]) -> String {
    let lines = entries.into_iter().filter_map(|(heading, text)| {
        let heading = format!("{heading:HEADING_WIDTH$}");
        Some(wrapped(&heading, &text?, HEADING_WIDTH, WIDTH))
    });
    lines.collect()
}

fn list(title: &str, items: &[String], marker: fn(usize) -> String) -> String {
    if items.is_empty() {
        return String::new();
    }
    let lines = (1..).zip(items).map(|(number, item)| {
        let marker = marker(number);
        wrapped(&marker, item, marker.len(), WIDTH)
    });
    format!("{title}\n{}", lines.collect::<String>())
}
