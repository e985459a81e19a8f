//! What llama.cpp loads beside the model: a draft model or a projector.

use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::kv_cache::CacheSettings;
use tokenroof_llama::session::Session;
use tokenroof_model::Model;
use tokenroof_trace::ModelTable;

use super::peaks::Peaks;
use super::{Error, Subject};

#[derive(Clone, Debug)]
pub enum Companion {
    /// It has a context of its own, as long as the model's.
    Draft(Box<Subject>),
    /// The bytes of its weights. Its compute buffer depends on the image.
    Projector(u64),
}

impl Companion {
    pub fn draft(model: &Model) -> Result<Self, Error> {
        Ok(Self::Draft(Box::new(Subject::of_model(model)?)))
    }

    pub fn projector(model: &Model) -> Self {
        Self::Projector(ModelTable::from(model).weight_bytes())
    }

    pub(super) fn bytes(&self, session: &Session, command: &CommandLine) -> u64 {
        let draft = match self {
            Self::Draft(draft) => draft,
            Self::Projector(bytes) => return *bytes,
        };
        let mut session = *session;
        session.cache = CacheSettings {
            types: command.draft_kv_types(),
            ..session.cache
        };
        let cache = draft.cache(&session.cache).map_or(0, |cache| cache.bytes());
        let compute = Peaks::of(&draft.widths, &session).largest();
        let weights = draft.model.weight_bytes();
        weights.saturating_add(cache).saturating_add(compute)
    }

    pub(super) fn stays_on_host(&self, command: &CommandLine) -> bool {
        match self {
            Self::Draft(_) => command.value(Knob::DraftLayers) == Some("0"),
            Self::Projector(_) => command.mentions(Knob::NoProjectorOffload),
        }
    }
}

impl Subject {
    /// The model's own drafting layers, each with a cache like its largest, and their compute buffer.
    pub(super) fn drafting_bytes(&self, session: &Session) -> u64 {
        let main = self
            .shape
            .as_ref()
            .and_then(|shape| shape.layers)
            .unwrap_or(self.layers());
        let drafting = self
            .model
            .tensors
            .iter()
            .filter(|tensor| tensor.layer >= Some(main));
        let cache = self.cache(&session.cache).unwrap_or_default();
        let each = cache
            .layers
            .values()
            .map(|layer| layer.bytes)
            .max()
            .unwrap_or(0);
        let caches = each.saturating_mul(self.layers().saturating_sub(main).into());
        let buffers = [caches, Peaks::of(&self.widths, session).largest()];
        drafting
            .map(|tensor| tensor.size)
            .chain(buffers)
            .fold(0, u64::saturating_add)
    }
}
