//! The `--html` flag, which several commands share.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::output;

/// Flatten it into a command's arguments.
#[derive(clap::Args, Clone, Default)]
pub(crate) struct Page {
    /// Also write a page of charts to FILE, which opens in a browser with no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Page {
    pub(crate) fn is_wanted(&self) -> bool {
        self.html.is_some()
    }

    /// Fails now, before any long work, if the page could not be written or would destroy data.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let Some(path) = &self.html else {
            return Ok(());
        };
        let name = path.display();
        ensure!(
            !path.is_dir() && path != Path::new("-"),
            "--html needs the name of a file, such as page.html, and {name} is not one"
        );
        // `--html a.trace b.trace`, with the page's name forgotten, must not cost a trace.
        ensure!(
            !holds_other_data(path),
            "{name} exists and is not a page; give --html another name, such as page.html"
        );
        if !path.exists() {
            let folder = path.parent().filter(|folder| *folder != Path::new(""));
            tempfile::tempfile_in(folder.unwrap_or(Path::new(".")))
                .map_err(|error| std::io::Error::from(error.kind()))
                .with_context(|| {
                    format!("cannot write {name}: check that its folder exists and can be written")
                })?;
        }
        Ok(())
    }

    /// Writes the page, whole or not at all, if one was asked for.
    pub(crate) fn write(&self, page: impl FnOnce() -> String) -> anyhow::Result<()> {
        let Some(path) = &self.html else {
            return Ok(());
        };
        // Again, since the command may have written its other output under this name.
        self.check()?;
        output::write_file(path, |out| Ok(out.write_all(page().as_bytes())?))
    }
}

fn holds_other_data(path: &Path) -> bool {
    let named_as_page = (path.extension()).is_some_and(|end| end.eq_ignore_ascii_case("html"));
    let mut start = Vec::new();
    let read = |file: File| file.take(9).read_to_end(&mut start);
    let has_content = path.is_file() && File::open(path).and_then(read).is_ok_and(|len| len > 0);
    has_content && !named_as_page && !start.eq_ignore_ascii_case(b"<!doctype")
}
