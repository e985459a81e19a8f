//! Reads a model from wherever it is.

mod choice;
mod folder;
mod hub;
mod indexed;
mod ollama;
mod shards;
mod source;

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::Path;

use crate::diagnostic::Fault;
use crate::gguf::{self, Allowance};
use crate::place::Place;
use crate::{Error, Format, Model, names, safetensors};
pub use source::Source;

/// Gives the names of the files beside one, or none if they cannot be listed.
type Neighbours<'a> = &'a dyn Fn() -> Vec<String>;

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
    checking: bool,
}

impl Model {
    /// Reads the header of one file, which may be a pipe. A shard gives only its own tensors.
    ///
    /// [`Reader`] also takes folders, URLs and names.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Reader::new().read(&Place::Path(path.as_ref().to_owned()))
    }

    /// Reads every shard of the split model that `path` is any one shard of, in order.
    /// A model that is not split is read as by [`Model::open`].
    ///
    /// A missing shard, or one that does not belong, is an error.
    pub fn open_all_shards(path: impl AsRef<Path>) -> Result<Self, Error> {
        let reader = Reader::new().all_shards(true);
        reader.read(&Place::Path(path.as_ref().to_owned()))
    }

    /// Reads a header from the start of `reader`, which needs no buffer of its own.
    ///
    /// `location` names the source in messages. `len` is the length of the whole file, if
    /// known; without it, missing data goes unnoticed.
    pub fn from_reader(
        location: &str,
        mut reader: impl Read,
        len: Option<u64>,
    ) -> Result<Self, Error> {
        let header = Reader::new().header(location, &mut reader, len);
        header.map(labelled).map_err(|fault| fault.at(location))
    }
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

    /// Every model that `source` names, each as a source that [`Reader::open`] takes.
    ///
    /// A file, a file's URL, standard input or an Ollama name comes back as it was given, and is
    /// not checked. A folder gives a path for each model in it and in three levels of subfolders.
    /// A repository, a folder in one or a quantisation gives `hf:OWNER/REPO/FILE[@REVISION]` for
    /// each model on the hub, or for each in the local cache if the hub cannot or may not be asked.
    /// The models are in the order of their names, and finding none is an error.
    ///
    /// A split model counts once, by its first shard or its index, so open it with
    /// [`Reader::all_shards`]. Projectors, importance matrices and draft models are told by their
    /// names, and are left out unless there is nothing else. No header is read.
    ///
    /// ```no_run
    /// let reader = tokenroof_model::Reader::new().all_shards(true);
    /// for source in reader.list("models")? {
    ///     let tensors = reader.open(&source)?.tensors().len();
    ///     println!("{}: {tensors} tensors", source.display());
    /// }
    /// # Ok::<(), tokenroof_model::Error>(())
    /// ```
    pub fn list(self, source: impl AsRef<OsStr>) -> Result<Vec<OsString>, Error> {
        source::list(source.as_ref())
    }

    fn read(self, place: &Place) -> Result<Model, Error> {
        self.read_among(place, &|| match place {
            Place::Path(path) => folder::beside(path),
            _ => Vec::new(),
        })
    }

    fn read_among(self, place: &Place, neighbours: Neighbours) -> Result<Model, Error> {
        let mut model = if place.name().ends_with(safetensors::INDEX_SUFFIX) {
            indexed::read(self, place, neighbours)?
        } else if self.all_shards {
            indexed::read_set(self, place)?
        } else {
            self.file(place)?
        };
        if matches!(model.files[0].format, Format::Safetensors {}) {
            safetensors::add_config(&mut model, place);
        }
        Ok(labelled(model))
    }

    /// One file's header, as yet without labels.
    fn file(self, place: &Place) -> Result<Model, Error> {
        let location = place.location();
        let read = || {
            if let Place::Path(path) = place
                && path.is_dir()
            {
                return Err(folder::in_place_of_a_file(path));
            }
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

    fn header(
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

fn labelled(mut model: Model) -> Model {
    let style = names::Style::of(model.tensors.iter().map(|tensor| &*tensor.name));
    let architecture = model.architecture.as_deref();
    for tensor in &mut model.tensors {
        (tensor.layer, tensor.component) = names::classify(&tensor.name, architecture, style);
    }
    model
}
