//! One operator's record: little-endian and packed, in one of two sizes.

use tokenroof_llama::Operator;

use super::operators;

const MAX_SOURCES: usize = 4;
const MAX_EXPERT_IDS: usize = 16;
const HEAD: usize = 24;
/// What follows a source's name.
const SOURCE_FIELDS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// 256 bytes, with names cut short and no expert ids.
    Short,
    /// 1024 bytes.
    Long,
}

impl Layout {
    /// How much of a file [`Layout::of`] should see.
    pub const SAMPLE_BYTES: usize = 8192;

    /// The layout in which `start` reads as records, if any.
    ///
    /// A short record's first source lies where a long one pads its name with zeros.
    pub fn of(start: &[u8]) -> Option<Self> {
        [Self::Long, Self::Short].into_iter().find(|&layout| {
            let records = start.chunks_exact(layout.len()).filter(|it| !is_empty(it));
            let records: Option<Vec<_>> = records.map(|it| Record::parse(it, layout)).collect();
            let mut sources = records.iter().flatten().flat_map(|record| &record.sources);
            sources.any(|source| source.size > 0 && !source.name.is_empty())
        })
    }

    pub(super) fn len(self) -> usize {
        match self {
            Self::Short => 256,
            Self::Long => 1024,
        }
    }

    /// The room for a result's name and for a source's, with the closing zero.
    fn name_lens(self) -> (usize, usize) {
        match self {
            Self::Short => (24, 20),
            Self::Long => (128, 128),
        }
    }

    /// Whether a source's name fills its room, and so may have been longer.
    pub(super) fn may_have_cut(self, name: &str) -> bool {
        name.len() + 1 >= self.name_lens().1
    }
}

pub(super) struct Record {
    pub(super) time_ns: u64,
    token: u32,
    pub(super) op: &'static str,
    pub(super) generating: bool,
    pub(super) name: String,
    pub(super) name_is_whole: bool,
    pub(super) sources: Vec<Input>,
    /// The first token's, at most 16.
    pub(super) experts: Vec<u32>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Input {
    pub(super) name: String,
    /// The low 32 bits of the whole tensor's size, whatever part was read.
    pub(super) size: u32,
    /// For a weight; 0 if the fork did not find it.
    pub(super) file_offset: Option<u64>,
}

/// The fork sizes its file beforehand, and what it never filled stays zero.
pub(super) fn is_empty(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0; 8])
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// Text, and then nothing but zeros.
fn name(bytes: &[u8]) -> Option<String> {
    let (text, padding) = bytes.split_at(bytes.iter().take_while(|&&byte| byte != 0).count());
    (padding.iter().all(|&byte| byte == 0)).then(|| String::from_utf8_lossy(text).into_owned())
}

impl Record {
    /// `None` unless `bytes` can be a record.
    pub(super) fn parse(bytes: &[u8], layout: Layout) -> Option<Self> {
        let (result_len, source_len) = layout.name_lens();
        let [op, phase, source_count] = field(bytes, 16)?;
        let (result, rest) = bytes.get(HEAD..)?.split_at_checked(result_len)?;
        let (sources, tail) = rest.split_at_checked(MAX_SOURCES * (source_len + SOURCE_FIELDS))?;
        if phase > 1 || usize::from(source_count) > MAX_SOURCES {
            return None;
        }
        let sources = sources.chunks(source_len + SOURCE_FIELDS);
        let sources = sources.take(source_count.into());
        let sources = sources.map(|bytes| Input::parse(bytes, source_len));
        let expert_count = usize::from(*tail.get(4 * MAX_EXPERT_IDS).unwrap_or(&0));
        if expert_count > MAX_EXPERT_IDS {
            return None;
        }
        let experts = (0..expert_count).map(|index| field(tail, 4 * index).map(u32::from_le_bytes));
        let name = name(result)?;
        Some(Self {
            time_ns: u64::from_le_bytes(field(bytes, 0)?),
            token: u32::from_le_bytes(field(bytes, 8)?),
            op: operators::name(op).unwrap_or("UNKNOWN"),
            generating: phase == 1,
            name_is_whole: name.len() + 1 < result_len,
            name,
            sources: sources.collect::<Option<_>>()?,
            experts: experts.collect::<Option<_>>()?,
        })
    }

    /// Whether this is the first record of the step after the one that `first` began.
    pub(super) fn begins_step_after(&self, first: &Self) -> bool {
        let repeats = (self.op, &self.name) == (first.op, &first.name)
            && self.sources.first() == first.sources.first();
        repeats || (self.token, self.generating) != (first.token, first.generating)
    }

    pub(super) fn operator(&self) -> Operator {
        Operator::named(self.op)
    }

    /// How many rows of `width` four-byte numbers a source holds.
    pub(super) fn rows_of(&self, source: usize, width: u64) -> Option<u32> {
        let size = u64::from(self.sources.get(source)?.size);
        let row = width.checked_mul(4).filter(|&row| row > 0)?;
        (size > 0 && size.is_multiple_of(row)).then(|| (size / row) as u32)
    }
}

impl Input {
    /// ggml names a view after its tensor, as in `output.weight (reshaped)`.
    pub(super) fn is_view(&self) -> bool {
        self.name.contains(' ')
    }

    fn parse(bytes: &[u8], name_len: usize) -> Option<Self> {
        let (text, fields) = bytes.split_at_checked(name_len)?;
        let place = u64::from_le_bytes(field(fields, 16)?);
        Some(Self {
            name: name(text)?,
            size: u32::from_le_bytes(field(fields, 8)?),
            file_offset: match fields.get(14)? {
                0 => Some(place),
                1 => None,
                _ => return None,
            },
        })
    }
}
