//! The report as one JSON document. `docs/report.md` lists its keys.

use std::io::{self, Write};

use serde::Serialize;
use tokenroof_analysis::findings::{self, Finding};
use tokenroof_analysis::summary::{Overlap, Summary};

use super::{Traced, caveats, finding, hot_experts};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    format_version: u32,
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

pub fn document(traces: &[Traced]) -> impl Serialize {
    let entries = traces.iter().map(|Traced { path, summary }| {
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
    });
    Document {
        format_version: FORMAT_VERSION,
        traces: entries.collect(),
        hot_experts: hot_experts(traces),
    }
}

pub fn write_json(traces: &[Traced], mut out: impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut out, &document(traces))?;
    writeln!(out)
}
