//! `tokenroof dump`.

use std::ffi::OsString;

use tokenroof_model::Reader;
use tokenroof_report::dump::{self, Listing};

use crate::Answer;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub model: OsString,
    /// Reads every shard of a split model, given any one of them.
    pub all_shards: bool,
    /// Gives each packed expert a row.
    pub experts: bool,
    /// Also warns of what the columns of the CSV cannot hold.
    pub as_csv: bool,
}

pub fn dump(options: &Options) -> anyhow::Result<Answer<Listing>> {
    let reader = Reader::new().all_shards(options.all_shards);
    let listing = Listing {
        model: reader.open(&options.model)?,
        experts: options.experts,
    };
    let warnings = dump::warnings(&listing, options.as_csv);
    Ok(Answer::new(listing).warn(warnings))
}
