//! The page of `report`.

use serde_json::{Value, json};
use tokenroof_analysis::findings;
use tokenroof_analysis::series::{ModelSeries, Reads, Series};
use tokenroof_analysis::summary::{ModelSummary, PhaseSummary, Summary};
use tokenroof_trace::Info;

use super::data::{packed, packed_json};
use super::document::document;
use super::families::styles;
use super::model::{model_name, tensor_table};
use super::names::Names;
use super::timelines::timelines;
use crate::trace::{Traced, finding, hot_experts, notes, prose, serving, tables};

/// `details` has an entry for each of `traces`.
pub fn trace(traces: &[Traced], details: &[(Series, Info)]) -> String {
    let mut runs = Vec::new();
    let models = || details.iter().flat_map(|(_, info)| &info.models);
    let model_files = models()
        .flat_map(|model| &model.files)
        .map(|file| &*file.path);
    let names: Names = traces
        .iter()
        .map(|each| &*each.path)
        .chain(model_files)
        .collect();
    for (Traced { path, summary }, (series, info)) in traces.iter().zip(details) {
        let shareable = |text: String| names.within(&text);
        let findings = findings::of(summary);
        // Only what the page shows: command lines and folders are nobody else's business.
        let about = json!({
            "file": names.of(path),
            "machine": summary.machine,
            "limits": summary.limits,
            "processes": summary.processes,
            "cold": summary.cold,
            "contention": prose::contention(summary),
            "warmup_disk_bytes": series.warmup_disk_bytes,
            "ram_budget": summary.ram_budget,
            "findings": findings.iter().map(finding).map(shareable).collect::<Value>(),
            "caveats": notes(summary).into_iter().map(shareable).collect::<Value>(),
        });
        let whole = summary;
        for summary in &whole.models {
            let number = summary.model;
            let Some(model) = series.models.get(&(number, summary.is_draft)) else {
                continue;
            };
            let (table, said) = (&info.models[number as usize], said(whole, summary));
            let name = model_name(table, &names)
                + if summary.is_draft {
                    ", as the draft"
                } else {
                    ""
                };
            let mut summary = json!(summary);
            summary["files"].take();
            let details = json!({
                "summary": summary,
                "said": said,
                "table": tensor_table(table),
                "slices": series.slices(number),
                "steps": model.steps,
                "patterns": Vec::from_iter(&model.patterns),
                "reads_stride": model.reads.stride,
                "timelines": timelines(number, model, series.labels()),
            });
            runs.push(json!({
                "trace": about,
                "name": name,
                "details": packed_json(&details),
                "reads": packed(&encoded_reads(model)),
            }));
        }
        if summary.models.is_empty() {
            runs.push(json!({ "trace": about, "name": "No model ran" }));
        }
    }
    let files: Vec<_> = traces.iter().map(|each| names.of(&each.path)).collect();
    let rows = models().flat_map(|model| &model.tensors);
    let weights = rows.map(|row| (&row.component, row.typed_component()));
    let data = json!({
        "runs": runs,
        "files": files,
        "hot_experts": hot_experts(traces),
        "components": styles(weights, details.iter().flat_map(|(series, _)| series.labels())),
    });
    document("trace", "report", &files.join(", "), &data)
}

/// The sentences and tables of the text.
fn said(summary: &Summary, model: &ModelSummary) -> Value {
    let served = model.serving.as_ref();
    let stalls = served.iter().flat_map(|served| &served.stalls);
    let run = [
        ("Program", prose::program(summary)),
        ("Machine", prose::machine(summary)),
    ];
    let facts = run.into_iter().chain(prose::opening(summary, model));
    let facts = facts.chain(prose::details(summary, model));
    let of_phase = |phase: &PhaseSummary| {
        let (kernels, outside) = (tables::kernels(phase, true), tables::outside(phase));
        (
            phase.phase.name(),
            json!({ "kernels": kernels, "outside": outside }),
        )
    };
    json!({
        "facts": Vec::from_iter(facts.filter(|(_, text)| text.is_some())),
        "phases": tables::phases(model),
        "contexts": tables::contexts(model, usize::MAX),
        "by_phase": model.phases.iter().map(of_phase).collect::<Value>(),
        "requests": served.map(serving::requests),
        "waits": served.and_then(serving::table),
        "stalls": served.and_then(serving::stalls),
        "causes": stalls.map(serving::stall_cause).collect::<Value>(),
        "cache": served.and_then(serving::cache),
        "drafts": model.speculation.as_ref().map(serving::drafts),
    })
}

/// Numbers of seven bits a byte, which `page/src/trace/reads.js` decodes. Each step begins with
/// its number and length, so that the page can find one without decoding the others.
fn encoded_reads(model: &ModelSeries) -> Vec<u8> {
    let (mut all, mut one) = (Vec::new(), Vec::new());
    for reads in &model.reads.items {
        one.clear();
        encode_step(reads, &mut one);
        put(&mut all, reads.step);
        put(&mut all, one.len() as u64);
        all.extend(&one);
    }
    all
}

fn encode_step(reads: &Reads, out: &mut Vec<u8>) {
    put(out, reads.pattern as u64);
    put(out, reads.routing.len() as u64);
    for chosen in &reads.routing {
        let count = chosen.experts.len() as u64;
        put(out, 2 * count + u64::from(chosen.complete));
        let mut previous = 0;
        for &expert in &chosen.experts {
            put(out, (expert - previous).into());
            previous = expert;
        }
    }
    for miss in &reads.misses {
        put(out, miss.tensor.into());
        put(out, miss.expert.map_or(0, |expert| u64::from(expert) + 1));
        put(out, miss.bytes);
    }
}

fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
