//! The one way in which commands open a trace, ours or the fork's.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, bail};
use flate2::read::MultiGzDecoder;
use tokenroof_model::Model;
use tokenroof_trace::fork::{self, Layout};
use tokenroof_trace::{Fault, Info, ModelTable, Reader, Source, Step, is_trace};

use crate::Warn;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
const GGUF_MAGIC: &[u8] = b"GGUF";

pub(crate) struct Opener<'a> {
    /// For the fork's traces, which name no model: the GGUF file, or its `dump` CSV.
    model: Option<&'a Path>,
    /// Read once, since the model may be a pipe.
    table: Option<ModelTable>,
    warn: Warn<'a>,
}

impl<'a> Opener<'a> {
    pub(crate) fn new(model: Option<&'a Path>, warn: Warn<'a>) -> Self {
        let table = None;
        Self { model, table, warn }
    }

    /// Tells the kind of trace from its content, also through gzip.
    pub(crate) fn open(&mut self, path: &Path) -> anyhow::Result<Box<dyn Source>> {
        // The message leaves it out: a URL may hold a password.
        if is_model_address(path) {
            bail!(
                "a URL, or a name after hf: or ollama:, stands for a model, and a trace is needed here; give a trace as a file, or pipe it in as -"
            );
        }
        let location = path.display().to_string();
        let (start, input) = (open(path).and_then(unzip).map_err(Fault::from))
            .map_err(|fault| anyhow::anyhow!("{location}: {fault}"))?;
        if is_trace(&start) {
            return Ok(Box::new(Reader::new(&location, input)?));
        }
        match Layout::of(&start) {
            Some(layout) => {
                let table = self.table(&location)?;
                let reader = fork::Reader::new(&location, input, layout, table)?;
                Ok(Box::new(reader))
            }
            None if start.starts_with(GGUF_MAGIC) => bail!(
                "{location}: this is a model, not a trace; list it with `tokenroof dump`, or record \
                 a run with `tokenroof trace -o FILE -- COMMAND`"
            ),
            None if start.iter().all(|&byte| byte == 0) => {
                bail!("{location}: the file holds no records; record the trace again")
            }
            None => bail!("{location}: {}", Fault::NotATrace),
        }
    }

    /// Shows every step to `visit`, warm-up included, and gives what the whole trace says.
    pub(crate) fn read(
        &mut self,
        path: &Path,
        mut visit: impl FnMut(&Step, &Info),
    ) -> anyhow::Result<Info> {
        let mut source = self.open(path)?;
        while let Some(step) = source.next_step()? {
            visit(&step, source.info());
        }
        Ok(source.info().clone())
    }

    /// `--model`, unless a trace that was opened took its tensor table from it.
    pub(crate) fn unused_model(&self) -> Option<&'a Path> {
        self.model.filter(|_| self.table.is_none())
    }

    /// For a command that has no other use for the model. Call it once every trace is open.
    pub(crate) fn warn_of_unused_model(&mut self) {
        let unused = "--model is not used: tokenroof's own traces hold their tensor tables";
        if self.unused_model().is_some() {
            (self.warn)(unused.to_owned());
        }
    }

    fn table(&mut self, trace: &str) -> anyhow::Result<ModelTable> {
        let Some(path) = self.model else {
            bail!(
                "{trace}: this trace is from the llama.cpp fork and names no model; add --model \
                 with the GGUF file, or its `dump` CSV"
            );
        };
        if let Some(table) = &self.table {
            return Ok(table.clone());
        }
        let table = read_table(path, self.warn)?;
        Ok(self.table.insert(table).clone())
    }
}

fn read_table(path: &Path, warn: Warn) -> anyhow::Result<ModelTable> {
    let by_name = || tokenroof_model::Reader::new().all_shards(true).open(path);
    // A folder, a URL or a model's name.
    if path.as_os_str() != "-" && (path.is_dir() || !path.exists()) {
        return Ok(table_of(&by_name()?, warn));
    }
    let location = path.display().to_string();
    let unreadable = || format!("cannot read --model {location}");
    let (start, input) = open(path).with_context(unreadable)?;
    if !start.starts_with(GGUF_MAGIC) {
        let mut bytes = Vec::new();
        let mut input = input.take(fork::MAX_CSV_BYTES as u64 + 1);
        input.read_to_end(&mut bytes).with_context(unreadable)?;
        return Ok(fork::table_from_csv(&location, &bytes)?);
    }
    let model = if path.is_file() {
        by_name()?
    } else {
        Model::from_reader(&location, input, None)?
    };
    Ok(table_of(&model, warn))
}

fn table_of(model: &Model, warn: Warn) -> ModelTable {
    for warning in model.warnings() {
        warn(warning.to_string());
    }
    ModelTable::from(model)
}

/// The start of an input, and all of it. A pipe cannot be opened twice.
type Peeked = (Vec<u8>, Box<dyn Read>);

fn open(path: &Path) -> io::Result<Peeked> {
    if path.as_os_str() == "-" {
        return peek(io::stdin());
    }
    peek(File::open(path)?)
}

fn unzip((start, input): Peeked) -> io::Result<Peeked> {
    // The fork's first timestamp may begin as gzip does.
    if start.starts_with(GZIP_MAGIC) && Layout::of(&start).is_none() {
        return peek(MultiGzDecoder::new(input));
    }
    Ok((start, input))
}

fn peek(input: impl Read + 'static) -> io::Result<Peeked> {
    let (mut input, mut start) = (BufReader::with_capacity(1 << 16, input), Vec::new());
    (input.by_ref().take(Layout::SAMPLE_BYTES as u64)).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

/// Only a plain file can be looked into without using it up.
pub(crate) fn is_trace_file(path: &Path) -> bool {
    let begins_trace = |(start, _): Peeked| is_trace(&start) || Layout::of(&start).is_some();
    path.is_file() && open(path).and_then(unzip).is_ok_and(begins_trace)
}

/// Whether it names a model on a server, or one of Ollama's.
pub(crate) fn is_model_address(path: &Path) -> bool {
    let text = path.to_string_lossy().to_lowercase();
    let schemes = ["http://", "https://", "hf:", "ollama:"];
    schemes.iter().any(|scheme| text.starts_with(scheme)) && !path.exists()
}
