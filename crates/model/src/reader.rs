//! Reads a model from wherever it is.

use std::ffi::OsStr;
use std::io::{self, Read};

use crate::diagnostic::Fault;
use crate::gguf::{self, Allowance};
use crate::source::{self, Place};
use crate::{Error, Format, Model, names, safetensors, shards};

/// Reads the headers of a model from any source.
///
/// ```no_run
/// let model = tokenroof_model::Reader::new().all_shards(true).open("models/granite")?;
/// # Ok::<(), tokenroof_model::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Reader {
    all_shards: bool,
    whole_metadata: bool,
    pub(crate) checking: bool,
}

impl Reader {
    /// A reader with every option off.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the whole set when the source names one shard. A folder, a repository or an index
    /// always gives the whole set.
    pub fn all_shards(self, all_shards: bool) -> Self {
        Self { all_shards, ..self }
    }

    /// Keeps long arrays and strings, up to 512 MiB of them.
    pub fn whole_metadata(self, whole_metadata: bool) -> Self {
        Self {
            whole_metadata,
            ..self
        }
    }

    /// For finding faults: a missing shard is a warning rather than an error, and a pipe is read
    /// to its end, so that [`ModelFile::len`](crate::ModelFile::len) is known.
    pub fn checking(self, checking: bool) -> Self {
        Self { checking, ..self }
    }

    /// Reads the model that `source` names. A path that exists comes before any other meaning.
    ///
    /// | Source | Meaning |
    /// |---|---|
    /// | a path | A file, a safetensors index, or a folder that holds one model |
    /// | `-` | Standard input |
    /// | `https://…`, `http://…` | A file, read by range; needs the feature `remote` |
    /// | `hf:OWNER/REPO[/FILE][@REVISION]` | Hugging Face's local cache, else with `remote` its hub |
    /// | `ollama:NAME[:TAG]`, `NAME[:TAG]` | A model in the local Ollama store |
    pub fn open(self, source: impl AsRef<OsStr>) -> Result<Model, Error> {
        source::open(self, source.as_ref())
    }

    pub(crate) fn read(self, place: &Place) -> Result<Model, Error> {
        let mut model = if place.name().ends_with(safetensors::INDEX_SUFFIX) {
            shards::read_indexed(self, place)?
        } else if self.all_shards {
            shards::read_set(self, place)?
        } else {
            self.file(place)?
        };
        if matches!(model.files[0].format, Format::Safetensors {}) {
            safetensors::add_config(&mut model, place);
        }
        names::label(&mut model);
        Ok(model)
    }

    /// One file's header, as yet without labels.
    pub(crate) fn file(self, place: &Place) -> Result<Model, Error> {
        let location = place.location();
        let read = || {
            let (stream, len) = place.open()?;
            let mut stream = stream.take(u64::MAX);
            let mut model = self.header(&location, &mut stream, len)?;
            let file = &mut model.files[0];
            if self.checking && len.is_none() && place.is_local() {
                io::copy(&mut stream, &mut io::sink())?;
                file.len = Some(u64::MAX - stream.limit());
            }
            if matches!(file.format, Format::Safetensors {}) {
                file.shard = shards::by_name(&place.name());
            }
            Ok(model)
        };
        read().map_err(|fault: Fault| fault.at(&location))
    }

    pub(crate) fn header(
        self,
        location: &str,
        stream: &mut dyn Read,
        len: Option<u64>,
    ) -> Result<Model, Fault> {
        let mut start = Vec::new();
        stream
            .take(safetensors::SIGNATURE_BYTES)
            .read_to_end(&mut start)?;
        let stream = &mut start.chain(stream);
        if safetensors::begins(&start) {
            safetensors::read(location, stream, len)
        } else if self.whole_metadata {
            gguf::read(location, stream, len, Allowance::WHOLE)
        } else {
            gguf::read(location, stream, len, Allowance::BRIEF)
        }
    }
}
