//! Keeps a trace's models apart, so that a draft's steps are not taken for the main model's.

use tokenroof_trace::{Info, Step};

/// One `T` for each model that ran, and one for its drafting. A model that was loaded again is
/// still one model.
#[derive(Clone, Default)]
pub(crate) struct ByModel<T> {
    /// For each of the trace's contexts, its place in `entries`.
    places: Vec<Option<usize>>,
    entries: Vec<Entry<T>>,
}

#[derive(Clone)]
struct Entry<T> {
    model: usize,
    is_draft: bool,
    value: T,
}

impl<T: Default> ByModel<T> {
    pub(crate) fn of(&mut self, step: &Step, info: &Info) -> &mut T {
        let (model, is_draft) = (info.context_of(step).model as usize, info.is_draft(step));
        self.places.resize(info.contexts.len(), None);
        let place = *self.places[step.context as usize].get_or_insert_with(|| {
            let same = |entry: &Entry<T>| {
                entry.is_draft == is_draft
                    && info.models[entry.model].tensors == info.models[model].tensors
            };
            self.entries.iter().position(same).unwrap_or_else(|| {
                let value = T::default();
                self.entries.push(Entry {
                    model,
                    is_draft,
                    value,
                });
                self.entries.len() - 1
            })
        });
        &mut self.entries[place].value
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The index and the entry of the largest model that is no draft.
    pub(crate) fn main(&self, info: &Info) -> Option<(usize, &T)> {
        let entries = self.entries.iter();
        let main = entries.max_by_key(|it| (!it.is_draft, info.models[it.model].weight_bytes()));
        main.map(|entry| (entry.model, &entry.value))
    }
}
