//! What commands use until each calls its function in `api`.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use tokenroof_api::output::PageFile;

impl crate::flags::Page {
    pub(crate) fn is_wanted(&self) -> bool {
        self.html.is_some()
    }

    pub(crate) fn claim<P: AsRef<Path>>(
        &self,
        inputs: impl IntoIterator<Item = P>,
    ) -> anyhow::Result<PageFile> {
        PageFile::claim(self.html.as_deref(), inputs)
    }
}

#[derive(clap::Args)]
pub(crate) struct Opener {
    /// For the fork's traces, which name no model: the GGUF file, or its `dump` CSV
    #[arg(long, value_name = "PATH")]
    pub(crate) model: Option<PathBuf>,
    #[arg(skip)]
    inner: OnceCell<tokenroof_api::traces::Opener>,
}

impl Opener {
    pub(crate) fn warn_if_unused(&self) {
        self.warnings().iter().for_each(crate::console::warn);
    }
}

impl std::ops::Deref for Opener {
    type Target = tokenroof_api::traces::Opener;

    fn deref(&self) -> &Self::Target {
        self.inner
            .get_or_init(|| Self::Target::new(self.model.as_deref()))
    }
}
