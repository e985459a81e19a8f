//! What passes between `bench` and the worker: a line of JSON, and then any tensors' bytes.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Comes first, and is answered with an [`Opened`].
    Open {
        libraries: PathBuf,
        device: Option<String>,
        threads: usize,
    },
    /// Whether the build and the device can run it.
    Offers(Program),
    /// The bytes of each leaf follow.
    Load(usize, Program, Lap),
    /// The bytes of each result follow the answer, which has their lengths.
    Outputs(usize),
    /// Answered with the seconds of one run.
    Sample(usize),
    /// All programs from this slot on.
    Unload(usize),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Opened {
    pub(super) description: String,
    pub(super) is_host: bool,
    pub(super) versions: BTreeMap<String, String>,
}

/// Calls of ggml's public functions. Each value is known by its place.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Program {
    pub(super) values: Vec<Value>,
    /// The values to compute.
    pub(super) roots: Vec<usize>,
    /// Those that hold the outputs afterwards.
    pub(super) results: Vec<usize>,
    /// Whether its weights go into one of the CPU's extra buffer types.
    pub(super) repacks: bool,
    /// A function that it does not call, but whose presence marks a build that suits it.
    pub(super) needs: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Value {
    Leaf {
        data_type: String,
        dims: [usize; 4],
        kind: Leaf,
    },
    /// The function gets ggml's context, then the words, then the floats.
    Call(String, Vec<Word>, Vec<f32>),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Leaf {
    Weight,
    /// Each copy of the program has its own.
    Own,
    /// One serves all copies, and so stays in the caches.
    Shared,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Word {
    Value(usize),
    Number(usize),
    Type(String),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Lap {
    /// One run on each copy, of which the first `lead_in` are not timed.
    Cold { copies: usize, lead_in: usize },
    /// Many runs on one copy.
    Warm,
}

pub(super) fn send(
    out: &mut impl Write,
    message: &impl Serialize,
    tensors: &[&[u8]],
) -> io::Result<()> {
    writeln!(out, "{}", serde_json::to_string(message)?)?;
    tensors.iter().try_for_each(|bytes| out.write_all(bytes))?;
    out.flush()
}

pub(super) fn receive<T: DeserializeOwned>(input: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
