//! A subject from a model's header alone, where every expert is as likely as any other.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::kv_cache::{USUAL_CONTEXT, kv_cache};
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_llama::usage::tensor_uses;
use tokenroof_model::{Format, Model};
use tokenroof_trace::ModelTable;

use super::session::Session;
use super::subject::{Site, Subject};
use super::{Caveat, Error};
use crate::cache::{AccessLog, Items, Requests, Use};
use crate::model::{Note, UnknownReads, summarize};

const TOKENS: usize = 256;
const MAX_ACCESSES: usize = 500_000;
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
        let (files, tensors) = (model.files(), model.tensors());
        let mut formats = files.iter().map(|file| file.format);
        if !formats.all(|format| matches!(format, Format::Gguf { .. })) {
            return Err(Error::NotGguf);
        }
        if tensors.iter().any(|it| it.component.expert().is_some()) {
            return Err(Error::UnpackedExperts);
        }
        let summary = summarize(model);
        if let Some(&Note::UnknownReads(reason)) = summary.notes.first() {
            return Err(Error::Unplannable(reason));
        } else if summary.bytes_per_token == Some(0) {
            return Err(Error::Unplannable(UnknownReads::NoTokens));
        }
        let table = ModelTable::from(model);
        let plausible =
            summary.size_bytes < MAX_BYTES && tensors.iter().all(|it| it.layer < Some(1 << 16));
        let items = Items::of(&table.tensors).filter(|_| plausible);
        let items = items.ok_or(Error::TooLarge)?;
        let usual = USUAL_CONTEXT.min(summary.shape.trained_context.unwrap_or(u64::MAX));
        let context = context.or(command.context()).unwrap_or(usual);
        let types = types.or(command.kv_types()).unwrap_or_default();
        let mut session = Session::new(context, summary.shape.experts_used.unwrap_or(1));
        (session.context_given, session.kv_types) = (true, types);
        session.heads = summary.shape.heads.unwrap_or(0);
        session.size_shorter_caches(model);

        let run = even_routing(model, &table, &items);
        let mut subject = Self::new(table, items, vec![run], session);
        let mut caveats = Vec::from_iter(subject.has_experts().then_some(Caveat::EvenRouting));
        caveats.push(Caveat::Untimed);
        let mut notes = summary.notes;
        if let Some(cache) = kv_cache(model, context, types) {
            subject.session.kv_bytes = cache.bytes_by_layer();
            for layer in &cache.layers {
                let usage = subject.sites.entry(Site::Layer(layer.layer_id));
                usage.or_default().read_bytes += layer.bytes_per_token as f64;
            }
            notes.extend(cache.doubts.into_iter().map(Note::Cache));
        } else {
            caveats.push(Caveat::KvUnknown);
        }
        caveats.extend(notes.into_iter().map(Caveat::Header));
        Ok(Self { caveats, ..subject })
    }
}

/// A prompt that reads every expert, as any but the shortest does, and then generation.
fn even_routing(model: &Model, table: &ModelTable, items: &Items) -> AccessLog {
    // The tensors of each site, with the number of slices that a token takes from each.
    let mut sites = BTreeMap::<_, Vec<(u32, usize)>>::new();
    for ((index, tensor), usage) in (0..).zip(&table.tensors).zip(tensor_uses(model)) {
        let slices = f64::from(tensor.experts.unwrap_or(1));
        let taken = (slices * usage.bytes_per_token as f64 / tensor.size as f64)
            .round()
            .min(slices);
        let order = (tensor.layer.unwrap_or(u32::MAX), tensor.experts.is_some());
        if taken >= 1.0 {
            let reads = sites.entry(order).or_default();
            reads.push((index, taken as usize));
        }
    }
    let mut random = SmallRng::seed_from_u64(0);
    let mut run = AccessLog::default();
    let once = |item| Use { item, tokens: 1 };
    for step in 0..=TOKENS {
        let generates = step > 0;
        let mut requests = Requests::new(1, generates);
        for (&(_, routed), reads) in &sites {
            if !routed {
                for &(tensor, _) in reads {
                    requests.push(items.of_tensor(tensor).map(once));
                }
                continue;
            }
            let mut experts: Vec<_> = (0..items.of_tensor(reads[0].0).len()).collect();
            experts.shuffle(&mut random);
            requests.push(reads.iter().flat_map(|&(tensor, taken)| {
                let count = if generates { taken } else { usize::MAX };
                let chosen = experts.iter().take(count);
                chosen.filter_map(move |&expert| items.of_tensor(tensor).nth(expert).map(once))
            }));
        }
        run.push(requests);
        if generates && run.accesses() > MAX_ACCESSES + items.sizes.len() {
            break;
        }
    }
    run
}
