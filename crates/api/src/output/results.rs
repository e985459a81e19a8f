//! Writes result lines as they come, so that a crash keeps every finished case.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tokenroof_results::record::Record;
use tokenroof_results::resume::Finished;

use super::Output;
use super::draft::{Draft, inherit_access};

/// Earlier results stay as they are until the first new one comes.
pub struct ResultFile {
    output: Output,
    /// Where they go then, unless they are continued.
    shelf: Option<PathBuf>,
}

impl ResultFile {
    pub fn afresh(output: Output) -> Self {
        let former = output.draft.former.as_ref();
        let has_results = former.is_some_and(|file| file.metadata().is_ok_and(|it| it.len() > 0));
        let mut names = (1..).map(|number| output.path.with_added_extension(format!("{number}")));
        let unused = || names.find(|name| name.symlink_metadata().is_err());
        let shelf = has_results.then(unused).flatten();
        Self { output, shelf }
    }

    pub fn resume(mut output: Output) -> anyhow::Result<(Self, Finished)> {
        let (name, mut bytes) = (output.path.display(), Vec::new());
        anyhow::ensure!(
            !output.draft.is_published(),
            "cannot resume {name}: it is not a file; give -o the file that the interrupted run wrote"
        );
        if let Some(former) = &mut output.draft.former {
            let read = former
                .rewind()
                .and_then(|()| former.read_to_end(&mut bytes));
            read.with_context(|| format!("cannot resume {name}"))?;
        }
        let (finished, lines) = Finished::parse(&output.path, &bytes)?;
        let mut file = Self {
            output,
            shelf: None,
        };
        if !bytes.is_empty() {
            file.write(&lines)?;
        }
        Ok((file, finished))
    }

    pub fn path(&self) -> &Path {
        &self.output.path
    }

    /// The name under which earlier results will be kept, if there are any.
    pub fn shelf(&self) -> Option<&Path> {
        self.shelf.as_deref()
    }

    /// Does now what the first record would.
    pub fn begin(&mut self) -> anyhow::Result<()> {
        self.write("")
    }

    pub fn append(&mut self, record: &Record) -> anyhow::Result<()> {
        self.write(&record.line())
    }

    fn write(&mut self, lines: &str) -> anyhow::Result<()> {
        let written = self.shelve().and_then(|()| {
            let draft = &mut self.output.draft;
            let whole_lines = draft.file.metadata()?.len();
            // Half a line would spoil those that a resumed run adds.
            (draft.write_all(lines.as_bytes()))
                .inspect_err(|_| drop(draft.file.set_len(whole_lines)))?;
            draft.publish()
        });
        written.with_context(|| self.output.failure())
    }

    fn shelve(&mut self) -> io::Result<()> {
        if let Some((shelf, former)) = self.shelf.take().zip(self.output.draft.former.as_mut()) {
            let mut copy = Draft::new(shelf, None)?;
            inherit_access(&copy.file, &former.metadata()?)?;
            former.rewind()?;
            io::copy(former, &mut copy)?;
            copy.publish()?;
        }
        Ok(())
    }
}
