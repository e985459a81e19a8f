//! The flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use tokenroof_api::Period;

use crate::values;

#[derive(clap::Args)]
pub(crate) struct Page {
    /// Also write a page of charts to FILE, which opens in a browser with no network
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct ForkModel {
    /// For the fork's traces, which name no model: the GGUF file, or its `dump` CSV. For `plan`, also a traced model that has moved
    #[arg(long, value_name = "PATH")]
    pub(crate) model: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum TextOrJson {
    Text,
    Json,
}

#[derive(clap::Args)]
#[group(id = "window", multiple = true)]
pub(crate) struct WindowArgs {
    /// Count only what began this long after the command's start or later, such as 90s, 5m or 2h
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    from: Option<Duration>,
    /// Count only what began before this time
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    to: Option<Duration>,
    /// Count only this much of the trace's end
    #[arg(long, value_name = "TIME", value_parser = values::duration, conflicts_with_all = ["from", "to"])]
    last: Option<Duration>,
}

impl WindowArgs {
    pub(crate) fn period(&self) -> Period {
        Period {
            from: self.from,
            to: self.to,
            last: self.last,
        }
    }
}
