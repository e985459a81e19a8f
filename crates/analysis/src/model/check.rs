//! Finds what is wrong with the layout of a model's files.

use std::collections::HashMap;

use serde::Serialize;
use tokenroof_model::{
    Error, ErrorKind, Format, Model, ModelFile, SizeSource, Tensor, WarningKind,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub kind: ProblemKind,
    pub tensor_name: Option<String>,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// The reader's own warning or error, which begins with the file.
    Stated(String),
    /// With the file's location.
    Found(String, Flaw),
}

/// Of the problem's tensor, if it has one. Numbers are bytes, unless they count tensors.
#[derive(Clone, Debug, PartialEq)]
pub enum Flaw {
    Repeated,
    Misaligned {
        offset: u64,
        alignment: u64,
    },
    Overlap {
        shared: u64,
        earlier: String,
    },
    GapBefore(u64),
    GapAtEnd(u64),
    CutOff {
        len: u64,
        end: u64,
        incomplete: usize,
        tensors: usize,
    },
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
    fn stated(kind: ProblemKind, message: impl ToString) -> Self {
        Self {
            kind,
            tensor_name: None,
            cause: Cause::Stated(message.to_string()),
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
        Some(Self::stated(kind, error))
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
        problems.push(Problem::stated(kind, warning));
    }
    let mut by_file = vec![Vec::new(); model.files().len()];
    for tensor in model.tensors() {
        by_file[tensor.file].push(tensor);
    }
    for (file, tensors) in model.files().iter().zip(by_file) {
        let mut add = |kind, tensor: Option<&Tensor>, flaw| {
            problems.push(Problem {
                kind,
                tensor_name: tensor.map(|tensor| tensor.name.clone()),
                cause: Cause::Found(file.location.clone(), flaw),
            });
        };
        let mut counts = HashMap::<_, u32>::new();
        for &tensor in &tensors {
            let count = counts.entry(&tensor.name).or_default();
            *count += 1;
            if *count == 2 {
                add(ProblemKind::Duplicate, Some(tensor), Flaw::Repeated);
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
    mut add: impl FnMut(ProblemKind, Option<&Tensor>, Flaw),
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
        let offset = tensor.offset;
        if !offset.is_multiple_of(alignment) {
            let flaw = Flaw::Misaligned { offset, alignment };
            add(ProblemKind::Misaligned, Some(tensor), flaw);
        }
        if let Some(earlier) = furthest.filter(|_| offset < end) {
            let shared = end.min(end_of(tensor)) - offset;
            // One long name must not be copied for each of many tensors.
            let earlier = format!("{:.200}", earlier.name);
            let flaw = Flaw::Overlap { shared, earlier };
            add(ProblemKind::Overlap, Some(tensor), flaw);
        } else if let Some(gap) = offset.checked_sub(end).filter(|&gap| gap >= alignment) {
            add(ProblemKind::Gap, Some(tensor), Flaw::GapBefore(gap));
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
            let flaw = Flaw::CutOff {
                len,
                end,
                incomplete: cut.clone().count(),
                tensors: tensors.len(),
            };
            add(ProblemKind::Truncated, cut.next().copied(), flaw);
        }
        Some(gap) if gap >= alignment && last.size_source != SizeSource::Unknown => {
            add(ProblemKind::Gap, None, Flaw::GapAtEnd(gap));
        }
        Some(_) => {}
    }
}
