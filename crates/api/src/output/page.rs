//! The page of charts that several commands can write.

use std::path::Path;

use anyhow::ensure;

use super::{Content, Output};

/// Where the page goes, if one was asked for.
pub struct PageFile(Option<Output>);

impl PageFile {
    pub fn claim<P: AsRef<Path>>(
        path: Option<&Path>,
        inputs: impl IntoIterator<Item = P>,
    ) -> anyhow::Result<Self> {
        let Some(path) = path else {
            return Ok(Self(None));
        };
        ensure!(
            !path.is_dir() && path != Path::new("-"),
            "--html needs the name of a file, such as page.html, and {} is not one",
            path.display()
        );
        Ok(Self(Some(Output::claim(path, Content::Page, inputs)?)))
    }

    pub fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    pub fn write(self, page: impl FnOnce() -> String) -> anyhow::Result<()> {
        self.0.map_or(Ok(()), |file| {
            file.write(|out| Ok(out.write_all(page().as_bytes())?))
        })
    }
}
