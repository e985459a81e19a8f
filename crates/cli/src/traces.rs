//! The one way in which commands open a trace, ours or the fork's.

use std::path::{Path, PathBuf};

use tokenroof_trace::{Info, Reader, Source, Step};

/// What a command needs beside a trace's path. Flatten it into the command's arguments.
#[derive(clap::Args, Clone, Default)]
pub struct Opener {
    /// For the fork's traces, which name no model: the GGUF file, or its `dump` CSV
    #[arg(long, value_name = "PATH")]
    pub model: Option<PathBuf>,
}

impl Opener {
    pub fn open(&self, path: &Path) -> anyhow::Result<Box<dyn Source>> {
        Ok(Box::new(Reader::open(path)?))
    }

    /// Shows every step to `visit`, warm-up included, and gives what the whole trace says.
    pub fn read(
        &self,
        path: &Path,
        mut visit: impl FnMut(&Step, &Info) -> anyhow::Result<()>,
    ) -> anyhow::Result<Info> {
        let mut source = self.open(path)?;
        while let Some(step) = source.next_step()? {
            visit(&step, source.info())?;
        }
        Ok(source.info().clone())
    }
}

/// Only a plain file can be looked into without using it up.
pub fn is_trace_file(path: &Path) -> bool {
    use std::io::Read;
    let mut start = Vec::new();
    let mut read = || std::fs::File::open(path)?.take(64).read_to_end(&mut start);
    path.is_file() && read().is_ok() && tokenroof_trace::is_trace(&start)
}
