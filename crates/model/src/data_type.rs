//! How a tensor's elements are stored.

use std::fmt;

/// How a tensor's elements are stored. Displays as ggml's name, such as `Q4_K`, or as
/// `unknown(139)` for an id that ggml does not assign. A safetensors type has that format's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DataType {
    id: Id,
    block: Option<Unit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Id {
    Ggml(u32),
    /// The start of the name in ASCII, then zeros. Held inline, so that the type stays `Copy`.
    Safetensors([u8; 15]),
}

/// The block in which a row is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Unit {
    name: &'static str,
    pub(crate) elements: u16,
    pub(crate) bytes: u16,
}

impl DataType {
    pub(crate) fn from_ggml(id: u32) -> Self {
        let block = ggml_block(id);
        let id = Id::Ggml(id);
        Self { id, block }
    }

    pub(crate) fn from_safetensors(name: &str) -> Self {
        let mut start = [0; 15];
        for (place, byte) in start.iter_mut().zip(name.bytes()) {
            *place = if byte.is_ascii_graphic() { byte } else { b'?' };
        }
        let (id, block) = (Id::Safetensors(start), None);
        Self { id, block }
    }

    /// An id that the file evidently uses for something other than ggml's type.
    pub(crate) fn foreign(self) -> Self {
        let block = None;
        Self { block, ..self }
    }

    pub(crate) fn block(self) -> Option<Unit> {
        self.block
    }

    /// BitNet stores its TL2 type under the id of MXFP4 or of Q2_0, depending on the release.
    pub(crate) fn is_reused_by_a_fork(self) -> bool {
        matches!(self.id, Id::Ggml(39 | 42))
    }

    /// The type's id in a GGUF file. `None` for types of other formats.
    pub fn ggml_id(self) -> Option<u32> {
        match self.id {
            Id::Ggml(id) => Some(id),
            Id::Safetensors(_) => None,
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.block, self.id) {
            (Some(block), _) => formatter.pad(block.name),
            (None, Id::Ggml(id)) => formatter.pad(&format!("unknown({id})")),
            (None, Id::Safetensors(name)) => {
                formatter.pad(String::from_utf8_lossy(&name).trim_end_matches('\0'))
            }
        }
    }
}

/// The sizes are those of ggml's C library. Removed ids are left out, because forks reuse them.
fn ggml_block(id: u32) -> Option<Unit> {
    let (name, elements, bytes) = match id {
        0 => ("F32", 1, 4),
        1 => ("F16", 1, 2),
        2 => ("Q4_0", 32, 18),
        3 => ("Q4_1", 32, 20),
        6 => ("Q5_0", 32, 22),
        7 => ("Q5_1", 32, 24),
        8 => ("Q8_0", 32, 34),
        9 => ("Q8_1", 32, 36),
        10 => ("Q2_K", 256, 84),
        11 => ("Q3_K", 256, 110),
        12 => ("Q4_K", 256, 144),
        13 => ("Q5_K", 256, 176),
        14 => ("Q6_K", 256, 210),
        15 => ("Q8_K", 256, 292),
        16 => ("IQ2_XXS", 256, 66),
        17 => ("IQ2_XS", 256, 74),
        18 => ("IQ3_XXS", 256, 98),
        19 => ("IQ1_S", 256, 50),
        20 => ("IQ4_NL", 32, 18),
        21 => ("IQ3_S", 256, 110),
        22 => ("IQ2_S", 256, 82),
        23 => ("IQ4_XS", 256, 136),
        24 => ("I8", 1, 1),
        25 => ("I16", 1, 2),
        26 => ("I32", 1, 4),
        27 => ("I64", 1, 8),
        28 => ("F64", 1, 8),
        29 => ("IQ1_M", 256, 56),
        30 => ("BF16", 1, 2),
        34 => ("TQ1_0", 256, 54),
        35 => ("TQ2_0", 256, 66),
        39 => ("MXFP4", 32, 17),
        40 => ("NVFP4", 64, 36),
        41 => ("Q1_0", 128, 18),
        42 => ("Q2_0", 64, 18),
        43 => ("F8_E4M3", 1, 1),
        _ => return None,
    };
    Some(Unit {
        name,
        elements,
        bytes,
    })
}
