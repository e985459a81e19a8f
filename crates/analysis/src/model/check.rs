//! Finds what is wrong with the layout of a model's files.

use std::collections::HashMap;

use serde::Serialize;
use tokenroof_model::{
    Error, ErrorKind, Format, Model, ModelFile, SizeSource, Tensor, WarningKind,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    pub kind: ProblemKind,
    pub tensor_name: Option<String>,
    /// Begins with the file.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    MissingShard,
    MismatchedShard,
    Truncated,
    Corrupt,
    Overlap,
    Gap,
    Misaligned,
    Duplicate,
    WrongSize,
}

impl Problem {
    fn new(kind: ProblemKind, tensor: Option<&Tensor>, message: impl ToString) -> Self {
        Self {
            kind,
            tensor_name: tensor.map(|tensor| tensor.name.clone()),
            message: message.to_string(),
        }
    }

    /// The finding that a failure to read amounts to, if the model itself is at fault.
    pub fn from_error(error: &Error) -> Option<Self> {
        let kind = match error.kind() {
            ErrorKind::Truncated => ProblemKind::Truncated,
            ErrorKind::Corrupt => ProblemKind::Corrupt,
            ErrorKind::Shards => ProblemKind::MismatchedShard,
            _ => return None,
        };
        Some(Self::new(kind, None, error))
    }
}

/// Every problem, the gravest kinds first.
pub fn check(model: &Model) -> Vec<Problem> {
    let mut problems = Vec::new();
    // The reader's warnings on layout name one case of many, so those are found again below.
    for warning in model.warnings() {
        let kind = match warning.kind() {
            WarningKind::MissingShard => ProblemKind::MissingShard,
            WarningKind::RepeatedKey => ProblemKind::Duplicate,
            WarningKind::WrongSize => ProblemKind::WrongSize,
            _ => continue,
        };
        problems.push(Problem::new(kind, None, warning));
    }
    let mut by_file = vec![Vec::new(); model.files().len()];
    for tensor in model.tensors() {
        by_file[tensor.file].push(tensor);
    }
    for (file, tensors) in model.files().iter().zip(by_file) {
        let mut add = |kind, tensor: Option<&Tensor>, cause: String| {
            let message = format!("{}: {cause}", file.location);
            problems.push(Problem::new(kind, tensor, message));
        };
        let mut counts = HashMap::<_, u32>::new();
        for &tensor in &tensors {
            let count = counts.entry(&tensor.name).or_default();
            *count += 1;
            if *count == 2 {
                let cause = format!("more than one tensor is called \"{}\"", tensor.name);
                add(ProblemKind::Duplicate, Some(tensor), cause);
            }
        }
        check_layout(file, tensors, add);
    }
    problems.sort_by_key(|problem| problem.kind);
    problems
}

fn check_layout(
    file: &ModelFile,
    mut tensors: Vec<&Tensor>,
    mut add: impl FnMut(ProblemKind, Option<&Tensor>, String),
) {
    let alignment = match file.format {
        Format::Gguf { alignment, .. } => alignment,
        _ => 1,
    };
    tensors.retain(|tensor| tensor.size > 0 || tensor.size_source == SizeSource::Unknown);
    tensors.sort_by_key(|tensor| tensor.offset);
    // A tensor of unknown size still has at least one byte.
    let end_of = |tensor: &Tensor| tensor.offset.saturating_add(tensor.size.max(1));
    // Where the data so far ends, and the tensor that reaches there.
    let (mut end, mut furthest) = (file.data_offset, None::<&Tensor>);
    for &tensor in &tensors {
        let (name, offset) = (&tensor.name, tensor.offset);
        if !offset.is_multiple_of(alignment) {
            let cause =
                format!("\"{name}\" starts at byte {offset}, not at a multiple of {alignment}");
            add(ProblemKind::Misaligned, Some(tensor), cause);
        }
        if let Some(earlier) = furthest.filter(|_| offset < end) {
            let (shared, earlier) = (end.min(end_of(tensor)) - offset, &earlier.name);
            // One long name must not be copied for each of many tensors.
            let cause = format!("\"{name}\" shares {shared} bytes with \"{earlier:.200}\"");
            add(ProblemKind::Overlap, Some(tensor), cause);
        } else if let Some(gap) = offset.checked_sub(end).filter(|&gap| gap >= alignment) {
            let cause = format!("{gap} bytes before \"{name}\" belong to no tensor");
            add(ProblemKind::Gap, Some(tensor), cause);
        }
        if end_of(tensor) > end {
            (end, furthest) = (end_of(tensor), Some(tensor));
        }
    }
    let (Some(len), Some(last)) = (file.len, furthest) else {
        return;
    };
    match len.checked_sub(end) {
        None => {
            let mut cut = tensors.iter().filter(|tensor| end_of(tensor) > len);
            let cause = format!(
                "the file is cut off: it has {len} of {end} bytes, and {} of its {} tensors are \
                 incomplete; finish the download",
                cut.clone().count(),
                tensors.len()
            );
            add(ProblemKind::Truncated, cut.next().copied(), cause);
        }
        Some(gap) if gap >= alignment && last.size_source != SizeSource::Unknown => {
            let cause = format!("{gap} bytes after the last tensor belong to no tensor");
            add(ProblemKind::Gap, None, cause);
        }
        Some(_) => {}
    }
}
