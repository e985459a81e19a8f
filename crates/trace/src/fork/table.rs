//! A tensor table from CSV: `dump`'s or the fork's, also after a spreadsheet has saved it.

use std::collections::{HashMap, HashSet};

use tokenroof_model::NameParts;
use tokenroof_saved::sheet::{Row, Sheet};
use tokenroof_saved::{FileError, at, decode, number};
use tokenroof_units::size;

use crate::{ModelFile, ModelTable, TensorRow};

pub const MAX_CSV_BYTES: usize = 64 << 20;
/// Tensors start at multiples of 32 bytes, or of 64 in some files.
pub(super) const MAX_PADDING: u64 = 64;
const MAX_EXPERTS: u32 = 1 << 16;
/// 256 TiB, so that no sum overflows.
const MAX_NUMBER: u64 = 1 << 48;

/// `location` names the input in messages.
pub fn table_from_csv(location: &str, bytes: &[u8]) -> Result<ModelTable, FileError<String>> {
    let tensors = read(bytes).map_err(at(location.as_ref()))?;
    Ok(table(location.to_owned(), tensors))
}

fn table(path: String, mut tensors: Vec<TensorRow>) -> ModelTable {
    mend_sizes(&mut tensors);
    for tensor in &mut tensors {
        let parts = NameParts::of(&tensor.name);
        tensor.layer = parts.layer;
        // The fork's labels are often wrong.
        if let Some(component) = parts.component {
            tensor.component = component.to_string();
        } else if tensor.component.is_empty() {
            tensor.component = "Other".into();
        }
        tensor.experts = parts.expert_axis.and_then(|axis| {
            let slices = tensor.experts.map(u64::from);
            tensor
                .dims
                .extend(slices.filter(|_| tensor.dims.len() == axis));
            let count = u32::try_from(*tensor.dims.get(axis)?).ok()?;
            (2..=MAX_EXPERTS).contains(&count).then_some(count)
        });
    }
    let last_file = tensors.iter().map(|tensor| tensor.file).max();
    let file = ModelFile {
        path,
        ..ModelFile::default()
    };
    ModelTable {
        files: vec![file; last_file.unwrap_or(0) as usize + 1],
        tensors,
        ..ModelTable::default()
    }
}

/// The distance from each tensor to the next of its file.
pub(super) fn room_of_each(tensors: &[TensorRow]) -> Vec<Option<u64>> {
    let start_of = |tensor: &TensorRow| (tensor.file, tensor.offset);
    let mut starts: Vec<_> = tensors.iter().map(start_of).collect();
    starts.sort_unstable();
    let room = tensors.iter().map(|tensor| {
        let next = starts.partition_point(|&start| start <= start_of(tensor));
        let &(file, offset) = starts.get(next)?;
        (file == tensor.file).then(|| offset - tensor.offset)
    });
    room.collect()
}

/// The fork sizes every type as if it were F32 or F16. Its offsets start at 0, and are right.
fn mend_sizes(tensors: &mut [TensorRow]) {
    let is_forks = tensors.iter().any(|tensor| tensor.offset == 0);
    let rooms = room_of_each(tensors);
    for (tensor, room) in tensors.iter_mut().zip(rooms) {
        if let Some(room) = room
            && (tensor.size > room || is_forks && room - tensor.size >= MAX_PADDING)
        {
            tensor.size = room;
        }
    }
}

fn read(bytes: &[u8]) -> Result<Vec<TensorRow>, String> {
    if bytes.len() > MAX_CSV_BYTES {
        let limit = size(MAX_CSV_BYTES as u64);
        return Err(format!(
            "this is neither a GGUF file nor a tensor table of up to {limit}; check the path"
        ));
    }
    // Rows join a trace by offset, so a spoiled letter changes no figure.
    let (text, _) = decode::lossy(bytes);
    let spellings = ["tensor_name", "tensor name", "tensor-name"];
    let sheet = Sheet::find_with(&text, &spellings, b",;\t|").ok_or(
        "this is neither a GGUF file nor a CSV with a tensor_name column; name the model, or what \
         `tokenroof dump` printed for it",
    )?;
    let spelled = |name: &String| name.replace([' ', '-'], "_");
    let names = sheet.header.iter().map(spelled);
    Columns(names.zip(0..).collect()).tensors(sheet.rows())
}

struct Columns(HashMap<String, usize>);

impl Columns {
    fn tensors(&self, rows: impl Iterator<Item = Row>) -> Result<Vec<TensorRow>, String> {
        let needed = ["file_offset", "size_bytes", "dim0", "dim1", "dim2"];
        if let Some(missing) = needed.iter().find(|&&name| !self.0.contains_key(name)) {
            return Err(format!(
                "the column {missing} is missing; run `tokenroof dump` again"
            ));
        }
        let (mut tensors, mut names) = (Vec::<TensorRow>::new(), HashSet::new());
        for row in rows {
            let name = self.text(&row, "tensor_name").to_lowercase();
            if matches!(&*name, "tensor_name" | "total" | "totals" | "sum") {
                continue;
            }
            let advice = "run `tokenroof dump` again, or name the GGUF file itself";
            let fail = |cause: String| format!("line {}: {cause}; {advice}", row.line);
            let tensor = self.tensor(&row).map_err(fail)?;
            match tensors.last_mut() {
                // `dump --experts` gives each slice a row.
                Some(last)
                    if (&last.name, last.offset + last.size) == (&tensor.name, tensor.offset) =>
                {
                    last.size += tensor.size;
                    last.experts = Some(last.experts.unwrap_or(1) + 1);
                }
                _ if names.insert(tensor.name.clone()) => tensors.push(tensor),
                _ => return Err(fail(format!("{} is listed twice", tensor.name))),
            }
        }
        if tensors.is_empty() {
            return Err("the table has no rows; run `tokenroof dump` again".into());
        }
        Ok(tensors)
    }

    fn text<'a>(&self, row: &'a Row, column: &str) -> &'a str {
        let cell = self.0.get(column).map_or("", |&index| row.cell(index));
        // `dump` guards formulas with an apostrophe.
        cell.strip_prefix('\'').unwrap_or(cell)
    }

    fn tensor(&self, row: &Row) -> Result<TensorRow, String> {
        let number = |column: &str| {
            let text = self.text(row, column);
            let count = number::count(text).filter(|&count| count < MAX_NUMBER);
            count.ok_or_else(|| match text {
                "" => format!("{column} is empty"),
                _ => format!(
                    "{column} is \"{text}\", which is not a whole number with all its digits"
                ),
            })
        };
        let optional = |column: &str| match self.text(row, column) {
            "" => Ok(0),
            _ => number(column),
        };
        let (offset, size) = (number("file_offset")?, number("size_bytes")?);
        let mut dims = vec![
            number("dim0")?,
            optional("dim1")?,
            optional("dim2")?,
            optional("dim3")?,
        ];
        dims.retain(|&dim| dim > 0);
        let shard = u16::try_from(optional("shard")?).map_err(|_| "there is no such shard")?;
        Ok(TensorRow {
            name: self.text(row, "tensor_name").to_owned(),
            file: shard.saturating_sub(1).into(),
            offset,
            size,
            dims,
            data_type: self.text(row, "type").to_owned(),
            component: self.text(row, "component_type").to_owned(),
            ..TensorRow::default()
        })
    }
}
