//! What llama.cpp loads beside the model: drafts, projectors, and tables that it does not map.

use tokenroof_llama::command::CommandLine;
use tokenroof_llama::dialect::Dialect;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::session::Session;
use tokenroof_model::Model;
use tokenroof_trace::ModelTable;

use super::footprint::{Companions, Draft, Sizes};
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

/// What `command` loads beside `subject`, of which `given` are the files.
pub(super) fn beside<'a>(
    subject: &Subject,
    command: &CommandLine,
    given: &'a [Companion],
    session: &Session,
    cache: &Cache,
) -> Companions<'a> {
    let mut sums = Companions::default();
    let add = |sum: &mut u64, bytes: u64| *sum = sum.saturating_add(bytes);
    let mut projectors = 0;
    for companion in given {
        match companion {
            Companion::Draft(model) => sums.draft = Some(Box::new(draft(model, command, *session))),
            Companion::Projector(bytes) => add(&mut projectors, *bytes),
        }
    }
    if command.drafts_itself() {
        sums.on_last_gpu = subject.drafting_bytes(session, cache);
    }
    let state: f64 = cache.layers.values().map(|layer| layer.state_bytes).sum();
    let states = session.cache.slots.saturating_mul(session.spare_states);
    sums.spread = (state * states as f64) as u64;
    for (tensor, &site) in subject.model.tensors.iter().zip(&subject.site_of) {
        if site == Site::Input && session.loads_table(tensor.size) {
            add(&mut sums.on_host, tensor.size);
        } else if command.dialect == Dialect::Ollama && tensor.typed_component().tower().is_some() {
            // Ollama keeps a projector in the model's own file.
            add(&mut projectors, tensor.size);
        }
    }
    match command.mentions(Knob::NoProjectorOffload) {
        true => add(&mut sums.on_host, projectors),
        false => sums.on_first_gpu = projectors,
    }
    sums
}

fn draft<'a>(subject: &'a Subject, command: &CommandLine, mut session: Session) -> Draft<'a> {
    session.cache.types = command.draft_kv_types();
    let sizes = Sizes {
        subject,
        session,
        cache: subject.cache(&session.cache).unwrap_or_default(),
        companions: Companions::default(),
    };
    // Builds from before `--spec-type` give each slot's draft a context of its own.
    let is_shared = command.accepts(Knob::Speculation);
    Draft {
        sizes,
        stays_on_host: command.value(Knob::DraftLayers) == Some("0"),
        compute_buffers: if is_shared { 1 } else { session.cache.slots },
    }
}
