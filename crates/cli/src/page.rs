//! The `--html` flag, which several commands share.

use std::path::{Path, PathBuf};

use anyhow::ensure;

use crate::output::{Content, Output};

/// Flatten it into a command's arguments.
#[derive(clap::Args, Clone, Default)]
pub(crate) struct Page {
    /// Also write a page of charts to FILE, which opens in a browser with no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// Where the page goes, if one was asked for.
pub(crate) struct PageFile(Option<Output>);

impl Page {
    pub(crate) fn is_wanted(&self) -> bool {
        self.html.is_some()
    }

    pub(crate) fn claim<P: AsRef<Path>>(
        &self,
        inputs: impl IntoIterator<Item = P>,
    ) -> anyhow::Result<PageFile> {
        let Some(path) = &self.html else {
            return Ok(PageFile(None));
        };
        ensure!(
            !path.is_dir() && path != Path::new("-"),
            "--html needs the name of a file, such as page.html, and {} is not one",
            path.display()
        );
        Ok(PageFile(Some(Output::claim(path, Content::Page, inputs)?)))
    }
}

impl PageFile {
    pub(crate) fn write(self, page: impl FnOnce() -> String) -> anyhow::Result<()> {
        (self.0).map_or(Ok(()), |file| {
            file.write(|out| Ok(out.write_all(page().as_bytes())?))
        })
    }
}
