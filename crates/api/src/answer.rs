//! What every command gives back.

use std::fmt::Display;

#[derive(Clone, Debug)]
pub struct Answer<T> {
    pub data: T,
    /// Whole sentences, apart from those that an observer was already given.
    pub warnings: Vec<String>,
}

impl<T> Answer<T> {
    pub fn new(data: T) -> Self {
        Self {
            data,
            warnings: Vec::new(),
        }
    }

    pub(crate) fn warn(mut self, warnings: impl IntoIterator<Item: Display>) -> Self {
        let sentences = warnings.into_iter().map(|warning| warning.to_string());
        self.warnings.extend(sentences);
        self
    }
}

/// Is given each warning that may explain a later error, and so cannot wait for an [`Answer`].
pub type Warn<'a> = &'a mut dyn FnMut(String);

/// Options that cannot go together, as opposed to an input that is wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongCall(pub String);
