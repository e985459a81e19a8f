//! Why a trace could not be read.

use std::io;

use tokenroof_saved::{FileError, at};

pub type Error = FileError<Fault>;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}; check the path and its permissions")]
    Io(#[from] io::Error),
    #[error("this is not a trace; record one with `tokenroof trace -o FILE -- COMMAND`")]
    NotATrace,
    #[error("this trace has format {0}, which a later tokenroof wrote; upgrade tokenroof")]
    Newer(u32),
    #[error("the trace is damaged ({0}); copy or record it again")]
    Damaged(String),
    #[error(
        "this trace is of another model, or another quantisation: --model has no tensor {0} of the \
         size that it read; name the file that was traced"
    )]
    OtherModel(String),
}

impl Fault {
    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }

    pub(crate) fn at(self, location: &str) -> Error {
        at(location.as_ref())(self)
    }
}
