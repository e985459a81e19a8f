//! What `--check` found.

use serde_json::json;
use tokenroof_analysis::model::{Cause, Flaw, Problem};
use tokenroof_model::Model;

use crate::figures::count;
use crate::text::for_terminal;

const SHOWN_OF_A_KIND: usize = 20;

/// `model` is `None` if it could not be read at all. `problems` are grouped by kind.
pub fn check_text(model: Option<&Model>, problems: &[Problem]) -> String {
    let mut lines = Vec::new();
    for alike in problems.chunk_by(|a, b| a.kind == b.kind) {
        let key = json!(alike[0].kind);
        let kind = key.as_str().unwrap_or_default().replace('_', " ");
        let shown = alike.iter().take(SHOWN_OF_A_KIND);
        lines.extend(shown.map(|problem| format!("{kind}: {}", for_terminal(&message(problem)))));
        if alike.len() > SHOWN_OF_A_KIND {
            let more = alike.len() - SHOWN_OF_A_KIND;
            lines.push(format!(
                "{kind}: and {more} more, which --format json lists"
            ));
        }
    }
    let found = match problems.len() {
        0 => "No problems".to_owned(),
        some => count(some, "problem"),
    };
    lines.push(match model {
        Some(model) => format!(
            "{found} in the layout of {} in {}. The weights themselves were not read.",
            count(model.tensors().len(), "tensor"),
            count(model.files().len(), "file")
        ),
        None => format!("{found}, which kept the rest from being checked."),
    });
    if model.is_some_and(|model| model.files().iter().any(|file| file.len.is_none())) {
        lines.push("The server gives no length, so missing data would go unnoticed.".to_owned());
    }
    lines.join("\n") + "\n"
}

/// Begins with the file.
pub(crate) fn message(problem: &Problem) -> String {
    let (file, flaw) = match &problem.cause {
        Cause::Stated(message) => return message.clone(),
        Cause::Found(file, flaw) => (file, flaw),
    };
    let name = problem.tensor_name.as_deref().unwrap_or_default();
    let cause = match flaw {
        Flaw::Repeated => format!("more than one tensor is called \"{name}\""),
        Flaw::Misaligned { offset, alignment } => {
            format!("\"{name}\" starts at byte {offset}, not at a multiple of {alignment}")
        }
        Flaw::Overlap { shared, earlier } => {
            format!("\"{name}\" shares {shared} bytes with \"{earlier}\"")
        }
        Flaw::GapBefore(gap) => format!("{gap} bytes before \"{name}\" belong to no tensor"),
        Flaw::GapAtEnd(gap) => format!("{gap} bytes after the last tensor belong to no tensor"),
        Flaw::CutOff {
            len,
            end,
            incomplete,
            tensors,
        } => format!(
            "the file is cut off: it has {len} of {end} bytes, and {incomplete} of its {tensors} \
             tensors are incomplete; finish the download"
        ),
    };
    format!("{file}: {cause}")
}
