//! Keeps a trace's models apart, so that a draft model's steps are not taken for the main one's.

use tokenroof_trace::{Info, Step};

/// One `T` for each model that ran. A model that was loaded again is still one model.
#[derive(Clone, Default)]
pub(crate) struct ByModel<T> {
    /// For each of the trace's tables, its place in `entries`.
    places: Vec<Option<usize>>,
    entries: Vec<(usize, T)>,
}

impl<T: Default> ByModel<T> {
    pub(crate) fn of(&mut self, step: &Step, info: &Info) -> &mut T {
        let model = info.context_of(step).model as usize;
        self.places.resize(info.models.len(), None);
        let place = *self.places[model].get_or_insert_with(|| {
            let same =
                |entry: &(usize, T)| info.models[entry.0].tensors == info.models[model].tensors;
            self.entries.iter().position(same).unwrap_or_else(|| {
                self.entries.push((model, T::default()));
                self.entries.len() - 1
            })
        });
        &mut self.entries[place].1
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The largest model's index and entry.
    pub(crate) fn main(&self, info: &Info) -> Option<&(usize, T)> {
        let entries = self.entries.iter();
        entries.max_by_key(|(model, _)| info.models[*model].weight_bytes())
    }
}
