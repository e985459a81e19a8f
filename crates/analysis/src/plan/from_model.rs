//! A subject from a model's header alone, where every expert is as likely as any other.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use tokenroof_model::{Format, Model};
use tokenroof_trace::ModelTable;

use super::buffers::Session;
use super::subject::{Site, Subject};
use super::{Caveat, CommandLine, Error};
use crate::cache::{Items, Run, Use};
use crate::model::{KvTypes, kv_cache, summarize, tensor_uses};

const TOKENS: usize = 256;
const MAX_ACCESSES: usize = 500_000;
const USUAL_CONTEXT: u64 = 4096;
/// Beyond any real model, and low enough that sums of sizes cannot overflow.
const MAX_BYTES: u64 = 1 << 48;

impl Subject {
    /// `command` sets the KV cache where `context` and `types` do not.
    pub fn of_model(
        model: &Model,
        command: &CommandLine,
        context: Option<u64>,
        types: Option<KvTypes>,
    ) -> Result<Self, Error> {
        if !(model.files().iter()).all(|file| matches!(file.format, Format::Gguf { .. })) {
            return Err(Error::NotGguf);
        }
        if (model.tensors().iter()).any(|tensor| tensor.component.expert().is_some()) {
            return Err(Error::UnpackedExperts);
        }
        let summary = summarize(model);
        if summary.bytes_per_token.unwrap_or(0) == 0 {
            let reason = summary.notes.into_iter().next();
            return Err(Error::Unplannable(reason.unwrap_or_default()));
        }
        let table = ModelTable::from(model);
        let plausible = summary.size_bytes < MAX_BYTES
            && (table.tensors.iter()).all(|tensor| tensor.layer.unwrap_or(0) < 1 << 16);
        let items = Items::of(&table.tensors).filter(|_| plausible);
        let items = items.ok_or(Error::TooLarge)?;
        let trained = summary.shape.trained_context.unwrap_or(u64::MAX);
        let context = (context.or(command.context())).unwrap_or(USUAL_CONTEXT.min(trained));
        let types = types.or(command.kv_types()).unwrap_or_default();
        let cache = kv_cache(model, context, types);
        let mut session = Session::new(context, summary.shape.experts_used.unwrap_or(1));
        (session.context_given, session.kv_types) = (true, types);
        session.heads = summary.shape.heads.unwrap_or(0);
        session.size_shorter_caches(model);
        session.kv_bytes = cache.as_ref().map(Session::kv_bytes_of).unwrap_or_default();

        let run = even_routing(model, &table, &items);
        let mut subject = Self::new(table, items, vec![run], session);
        for layer in cache.iter().flat_map(|cache| &cache.layers) {
            let usage = subject.sites.entry(Site::Layer(layer.layer_id));
            usage.or_default().read_bytes += layer.bytes_per_token as f64;
        }
        let routes = (subject.sites.keys()).any(|site| matches!(site, Site::Experts(_)));
        subject
            .caveats
            .extend(routes.then_some(Caveat::EvenRouting));
        subject.caveats.push(Caveat::Untimed);
        subject
            .caveats
            .extend(cache.is_none().then_some(Caveat::KvUnknown));
        let notes = (summary.notes.into_iter()).chain(cache.into_iter().flat_map(|kv| kv.notes));
        subject
            .caveats
            .extend(notes.map(|text| Caveat::Notice { text }));
        Ok(subject)
    }
}

/// A prompt that reads every expert, as any but the shortest does, and then generation.
fn even_routing(model: &Model, table: &ModelTable, items: &Items) -> Run {
    /// The tensors of a site, with the number of slices that a token takes from each.
    type Reads = Vec<(u32, usize)>;
    let mut sites = BTreeMap::<(bool, u32, bool), Reads>::new();
    for ((index, tensor), usage) in (0..).zip(&table.tensors).zip(tensor_uses(model)) {
        let slices = f64::from(tensor.experts.unwrap_or(1));
        let taken = (slices * usage.bytes_per_token as f64 / tensor.size as f64).round();
        if taken >= 1.0 {
            let order = (
                tensor.layer.is_none(),
                tensor.layer.unwrap_or(0),
                tensor.experts.is_some(),
            );
            sites
                .entry(order)
                .or_default()
                .push((index, taken as usize));
        }
    }
    let mut random = SmallRng::seed_from_u64(0);
    let mut run = Run::default();
    for step in 0..=TOKENS {
        let generates = step > 0;
        for (&(.., routed), reads) in &sites {
            let once = |item| Use { item, tokens: 1 };
            if !routed {
                (reads.iter()).for_each(|read| run.push_request(items.of_tensor(read.0).map(once)));
                continue;
            }
            let mut experts: Vec<_> = (0..items.of_tensor(reads[0].0).len()).collect();
            experts.shuffle(&mut random);
            run.push_request(reads.iter().flat_map(|&(tensor, taken)| {
                let chosen = experts
                    .iter()
                    .take(if generates { taken } else { usize::MAX });
                chosen.filter_map(move |&expert| items.of_tensor(tensor).nth(expert).map(once))
            }));
        }
        run.end_step(1, generates);
        if generates && run.accesses() > MAX_ACCESSES + items.sizes.len() {
            break;
        }
    }
    run
}
