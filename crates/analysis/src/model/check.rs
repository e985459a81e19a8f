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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

impl ProblemKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::MissingShard => "missing_shard",
            Self::MismatchedShard => "mismatched_shard",
            Self::Truncated => "truncated",
            Self::Corrupt => "corrupt",
            Self::Overlap => "overlap",
            Self::Gap => "gap",
            Self::Misaligned => "misaligned",
            Self::Duplicate => "duplicate",
            Self::WrongSize => "wrong_size",
        }
    }
}

impl Serialize for ProblemKind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Problem {
    /// The finding that a failure to read amounts to, if the model itself is at fault.
    pub fn from_error(error: &Error) -> Option<Self> {
        let kind = match error.kind() {
            ErrorKind::Truncated => ProblemKind::Truncated,
            ErrorKind::Corrupt => ProblemKind::Corrupt,
            ErrorKind::Shards => ProblemKind::MismatchedShard,
            _ => return None,
        };
        Some(Self {
            kind,
            tensor_name: None,
            message: error.to_string(),
        })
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
        problems.push(Problem {
            kind,
            tensor_name: None,
            message: warning.to_string(),
        });
    }
    let mut by_file = vec![Vec::new(); model.files().len()];
    for tensor in model.tensors() {
        by_file[tensor.file].push(tensor);
    }
    for (file, tensors) in model.files().iter().zip(by_file) {
        let mut findings = Findings {
            file,
            problems: &mut problems,
        };
        findings.duplicates(&tensors);
        findings.layout(tensors);
    }
    problems.sort_by_key(|problem| problem.kind);
    problems
}

struct Findings<'a> {
    file: &'a ModelFile,
    problems: &'a mut Vec<Problem>,
}

impl Findings<'_> {
    fn add(&mut self, kind: ProblemKind, tensor: Option<&Tensor>, cause: String) {
        self.problems.push(Problem {
            kind,
            tensor_name: tensor.map(|tensor| tensor.name.clone()),
            message: format!("{}: {cause}", self.file.location),
        });
    }

    fn duplicates(&mut self, tensors: &[&Tensor]) {
        let mut counts = HashMap::<_, u32>::new();
        for &tensor in tensors {
            let count = counts.entry(&tensor.name).or_default();
            *count += 1;
            if *count == 2 {
                let cause = format!("more than one tensor is called \"{}\"", tensor.name);
                self.add(ProblemKind::Duplicate, Some(tensor), cause);
            }
        }
    }

    fn layout(&mut self, mut tensors: Vec<&Tensor>) {
        let alignment = match self.file.format {
            Format::Gguf { alignment, .. } => alignment,
            _ => 1,
        };
        tensors.retain(|tensor| tensor.size > 0 || tensor.size_source == SizeSource::Unknown);
        tensors.sort_by_key(|tensor| tensor.offset);
        // Where the data so far ends, and the tensor that reaches there.
        let (mut end, mut furthest) = (self.file.data_offset, None::<&Tensor>);
        for &tensor in &tensors {
            let (name, offset) = (&tensor.name, tensor.offset);
            if !offset.is_multiple_of(alignment) {
                let cause =
                    format!("\"{name}\" starts at byte {offset}, not at a multiple of {alignment}");
                self.add(ProblemKind::Misaligned, Some(tensor), cause);
            }
            // A tensor of unknown size still has at least one byte.
            let own_end = offset.saturating_add(tensor.size.max(1));
            if let Some(earlier) = furthest.filter(|_| offset < end) {
                let shared = end.min(own_end) - offset;
                // One long name must not be copied for each of many tensors.
                let cause = format!(
                    "\"{name}\" shares {shared} bytes with \"{:.200}\"",
                    earlier.name
                );
                self.add(ProblemKind::Overlap, Some(tensor), cause);
            } else if offset.saturating_sub(end) >= alignment {
                let cause = format!(
                    "{} bytes before \"{name}\" belong to no tensor",
                    offset - end
                );
                self.add(ProblemKind::Gap, Some(tensor), cause);
            }
            if own_end > end {
                (end, furthest) = (own_end, Some(tensor));
            }
        }
        let (Some(len), Some(last)) = (self.file.len, furthest) else {
            return;
        };
        if len < end {
            let cut = |tensor: &&&Tensor| tensor.offset.saturating_add(tensor.size.max(1)) > len;
            let cause = format!(
                "the file is cut off: it has {len} of {end} bytes, and {} of its {} tensors are \
                 incomplete; finish the download",
                tensors.iter().filter(cut).count(),
                tensors.len()
            );
            self.add(
                ProblemKind::Truncated,
                tensors.iter().find(cut).copied(),
                cause,
            );
        } else if len - end >= alignment && last.size_source != SizeSource::Unknown {
            let cause = format!(
                "{} bytes after the last tensor belong to no tensor",
                len - end
            );
            self.add(ProblemKind::Gap, None, cause);
        }
    }
}
