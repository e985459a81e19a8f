//! Writes GGUF files, sound or broken, sharing no code with the reader.

pub const F32: u32 = 0;
pub const Q8_0: u32 = 8;

#[derive(Clone, Debug)]
pub enum Value {
    /// A value type, its width in bytes, and its bits.
    Number(u32, usize, u64),
    Text(Vec<u8>),
    /// An item type and the items.
    Array(u32, Vec<Value>),
}

impl Value {
    pub fn u32(value: u64) -> Self {
        Self::Number(4, 4, value)
    }

    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    fn type_id(&self) -> u32 {
        match self {
            Self::Number(id, ..) => *id,
            Self::Text(_) => 8,
            Self::Array(..) => 9,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: Vec<u8>,
    pub type_id: u32,
    pub dims: Vec<u64>,
    pub size: u64,
}

#[derive(Clone, Debug)]
pub struct Gguf {
    pub version: u32,
    pub big_endian: bool,
    pub alignment: u64,
    pub pad_end: bool,
    pub keys: Vec<(String, Value)>,
    pub tensors: Vec<Entry>,
}

impl Default for Gguf {
    fn default() -> Self {
        Self::new()
    }
}

impl Gguf {
    pub fn new() -> Self {
        Self {
            version: 3,
            big_endian: false,
            alignment: 32,
            pad_end: true,
            keys: Vec::new(),
            tensors: Vec::new(),
        }
    }

    pub fn key(mut self, name: &str, value: Value) -> Self {
        self.keys.push((name.to_owned(), value));
        self
    }

    pub fn aligned(self, alignment: u64) -> Self {
        Self { alignment, ..self }.key("general.alignment", Value::u32(alignment))
    }

    /// Shard `number` (from 1) of `count`, in a set of `total` tensors.
    pub fn shard(self, number: u64, count: u64, total: u64) -> Self {
        self.key("split.no", Value::Number(2, 2, number - 1))
            .key("split.count", Value::Number(2, 2, count))
            .key("split.tensors.count", Value::Number(5, 4, total))
    }

    pub fn tensor(
        mut self,
        name: impl Into<Vec<u8>>,
        type_id: u32,
        dims: &[u64],
        size: u64,
    ) -> Self {
        self.tensors.push(Entry {
            name: name.into(),
            type_id,
            dims: dims.to_vec(),
            size,
        });
        self
    }

    pub fn f32(self, name: &str, dims: &[u64]) -> Self {
        self.tensor(name, F32, dims, 4 * dims.iter().product::<u64>())
    }

    /// Everything up to the end of the tensor table.
    pub fn header(&self) -> Vec<u8> {
        let mut out = b"GGUF".to_vec();
        self.number(&mut out, 4, self.version.into());
        self.length(&mut out, self.tensors.len() as u64);
        self.length(&mut out, self.keys.len() as u64);
        for (name, value) in &self.keys {
            self.string(&mut out, name.as_bytes());
            self.number(&mut out, 4, value.type_id().into());
            self.value(&mut out, value);
        }
        let mut offset = 0;
        for entry in &self.tensors {
            self.string(&mut out, &entry.name);
            self.number(&mut out, 4, entry.dims.len() as u64);
            entry
                .dims
                .iter()
                .for_each(|&dim| self.length(&mut out, dim));
            self.number(&mut out, 4, entry.type_id.into());
            self.number(&mut out, 8, offset);
            offset += entry.size.div_ceil(self.alignment) * self.alignment;
        }
        out
    }

    /// The whole file, and where each tensor's bytes were put.
    pub fn build(&self) -> (Vec<u8>, Vec<u64>) {
        let pad = |out: &mut Vec<u8>| {
            while !(out.len() as u64).is_multiple_of(self.alignment) {
                out.push(0);
            }
        };
        let mut out = self.header();
        let mut offsets = Vec::new();
        for entry in &self.tensors {
            pad(&mut out);
            offsets.push(out.len() as u64);
            out.resize(out.len() + entry.size as usize, 0xaa);
        }
        if self.pad_end {
            pad(&mut out);
        }
        (out, offsets)
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.build().0
    }

    fn value(&self, out: &mut Vec<u8>, value: &Value) {
        match value {
            Value::Number(_, width, bits) => self.number(out, *width, *bits),
            Value::Text(text) => self.string(out, text),
            Value::Array(item_type, items) => {
                self.number(out, 4, (*item_type).into());
                self.length(out, items.len() as u64);
                items.iter().for_each(|item| self.value(out, item));
            }
        }
    }

    fn string(&self, out: &mut Vec<u8>, text: &[u8]) {
        self.length(out, text.len() as u64);
        out.extend(text);
    }

    fn length(&self, out: &mut Vec<u8>, length: u64) {
        self.number(out, if self.version == 1 { 4 } else { 8 }, length);
    }

    fn number(&self, out: &mut Vec<u8>, width: usize, bits: u64) {
        if self.big_endian {
            out.extend(&bits.to_be_bytes()[8 - width..]);
        } else {
            out.extend(&bits.to_le_bytes()[..width]);
        }
    }
}
