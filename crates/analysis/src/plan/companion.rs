//! What llama.cpp loads beside the model: drafts, projectors, and tables that it does not map.

use tokenroof_llama::command::CommandLine;
use tokenroof_llama::dialect::Dialect;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::kv_cache::CacheSettings;
use tokenroof_llama::session::Session;
use tokenroof_model::Model;
use tokenroof_trace::ModelTable;

use super::fit::Planner;
use super::footprint::Companions;
use super::layer_cache::Cache;
use super::peaks::Peaks;
use super::subject::Site;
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

    fn bytes(&self, session: &Session, command: &CommandLine) -> u64 {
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

    fn stays_on_host(&self, command: &CommandLine) -> bool {
        match self {
            Self::Draft(_) => command.value(Knob::DraftLayers) == Some("0"),
            Self::Projector(_) => command.mentions(Knob::NoProjectorOffload),
        }
    }
}

impl Subject {
    /// The model's own drafting layers, each with a cache like its largest, and their compute buffer.
    fn drafting_bytes(&self, session: &Session, cache: &Cache) -> u64 {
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

impl Planner<'_> {
    pub(super) fn companions(&self, session: &Session, cache: &Cache) -> Companions {
        let (subject, command) = (self.subject, &self.command);
        let mut sums = Companions::default();
        let add = |sum: &mut u64, bytes: u64| *sum = sum.saturating_add(bytes);
        for companion in &self.options.companions {
            let sum = match companion {
                _ if companion.stays_on_host(command) => &mut sums.on_host,
                Companion::Draft(_) => &mut sums.spread,
                Companion::Projector(_) => &mut sums.on_first_gpu,
            };
            add(sum, companion.bytes(session, command));
        }
        if command.drafts_itself() {
            add(&mut sums.spread, subject.drafting_bytes(session, cache));
        }
        let state: f64 = cache.layers.values().map(|layer| layer.state_bytes).sum();
        let states = session.cache.slots.saturating_mul(session.spare_states);
        add(&mut sums.spread, (state * states as f64) as u64);
        let tensors = subject.model.tensors.iter().zip(&subject.site_of);
        for (tensor, &site) in tensors {
            if site == Site::Input && session.loads_table(tensor.size) {
                add(&mut sums.on_host, tensor.size);
            } else if command.dialect == Dialect::Ollama
                && tensor.typed_component().tower().is_some()
            {
                // Ollama keeps a projector in the model's own file.
                add(&mut sums.on_first_gpu, tensor.size);
            }
        }
        sums
    }
}
