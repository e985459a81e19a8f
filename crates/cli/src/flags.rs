//! The flags that several commands share.

use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Page {
    /// Also write a page of charts to FILE, which opens in a browser with no network
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct ForkModel {
    /// For the fork's traces, which name no model: the GGUF file, or its `dump` CSV
    #[arg(long, value_name = "PATH")]
    pub(crate) model: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum TextOrJson {
    Text,
    Json,
}
