//! The views of `dump`: a model's tensor table as CSV or JSON, and what is said beside it.

mod csv;
mod json;
mod summary;

use std::borrow::Cow;
use std::path::Path;

pub(crate) use json::file as file_json;
pub use json::write_json;
pub use summary::{summary, warnings};
use tokenroof_model::{Model, ModelFile, Tensor};

pub use self::csv::{CsvStyle, write_csv};

/// What is listed.
pub struct Listing {
    pub model: Model,
    /// Whether each packed expert gets a row, in place of the tensor that holds it.
    pub experts: bool,
}

pub(crate) fn rows(model: &Model, experts: bool) -> impl Iterator<Item = Row<'_>> {
    model.tensors().iter().flat_map(move |tensor| {
        let count = tensor.expert_count().filter(|_| experts);
        let whole = count.is_none().then_some(Cow::Borrowed(tensor));
        let slices = (0..count.unwrap_or(0)).filter_map(|index| tensor.expert(index));
        let file = &model.files()[tensor.file];
        let tensors = whole.into_iter().chain(slices.map(Cow::Owned));
        tensors.map(move |tensor| Row { tensor, file })
    })
}

pub(crate) struct Row<'a> {
    tensor: Cow<'a, Tensor>,
    file: &'a ModelFile,
}

impl Row<'_> {
    fn layer_id(&self) -> i64 {
        self.tensor.layer.map_or(-1, i64::from)
    }

    fn expert(&self) -> i64 {
        self.tensor.component.expert().map_or(-1, i64::from)
    }

    fn file_name(&self) -> &str {
        let name = Path::new(&self.file.location).file_name();
        name.and_then(|name| name.to_str())
            .unwrap_or(&self.file.location)
    }
}

/// A model that is not split is its own first shard.
fn shard_number(file: &ModelFile) -> u32 {
    file.shard.map_or(1, |shard| shard.number)
}
