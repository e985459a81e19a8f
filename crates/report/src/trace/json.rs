//! The report as one JSON document. `docs/report.md` lists its keys.

use std::io::{self, Write};

use serde::Serialize;
use tokenroof_analysis::findings::{self, Finding};
use tokenroof_analysis::summary::{Overlap, Summary};

use super::{Traced, caveats, finding, hot_experts};

#[derive(Serialize)]
struct Document<'a> {
    traces: Vec<Trace<'a>>,
    hot_experts: Vec<Overlap>,
}

#[derive(Serialize)]
struct Trace<'a> {
    path: &'a str,
    findings: Vec<Worded>,
    caveats: Vec<String>,
    #[serde(flatten)]
    summary: &'a Summary,
}

#[derive(Serialize)]
struct Worded {
    #[serde(flatten)]
    finding: Finding,
    text: String,
}

fn entry(Traced { path, summary }: &Traced) -> Trace<'_> {
    let worded = findings::of(summary).into_iter().map(|found| Worded {
        text: finding(&found),
        finding: found,
    });
    Trace {
        path,
        findings: worded.collect(),
        caveats: caveats(summary),
        summary,
    }
}

pub fn write_json(traces: &[Traced], out: impl Write) -> io::Result<()> {
    let document = Document {
        traces: traces.iter().map(entry).collect(),
        hot_experts: hot_experts(traces),
    };
    crate::document::write(document, out)
}
