//! A subject from a model's header alone, where every expert is as likely as any other.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use tokenroof_llama::kv_cache::{CacheSettings, USUAL_CONTEXT};
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_llama::usage::tensor_uses;
use tokenroof_model::{Format, Model};
use tokenroof_trace::ModelTable;

use super::peaks::Widths;
use super::subject::{Site, Subject};
use super::{Caveat, Error};
use crate::cache::{AccessLog, Items, Requests, Use};
use crate::model::{Note, UnknownReads, summarize};

const TOKENS: usize = 256;
const MAX_ACCESSES: usize = 500_000;
/// Beyond any real model, and low enough that sums of sizes cannot overflow.
const MAX_BYTES: u64 = 1 << 48;

impl Subject {
    pub fn of_model(model: &Model) -> Result<Self, Error> {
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
        let read_bytes = table
            .tensors
            .iter()
            .zip(tensor_uses(model))
            .map(|(tensor, usage)| {
                let slice = tensor.size as f64 / f64::from(tensor.experts.unwrap_or(1));
                // Less than half a slice is a row of a table.
                (usage.bytes_per_token as f64 / slice.max(1.0)).round() * slice
            });
        let (read_bytes, shape) = (read_bytes.collect(), &summary.shape);
        let (heads, experts_used) = (shape.heads.unwrap_or(0), shape.experts_used.unwrap_or(1));
        let widths = Widths::of(&table.tensors, heads, experts_used);
        let mut subject = Self::new(table, items, read_bytes, widths);
        subject.learn_header(model);

        let mut notes = summary.notes;
        let usual = CacheSettings::new(USUAL_CONTEXT, KvTypes::default());
        if let Some(cache) = subject.layout.as_ref().and_then(|it| it.sized(&usual)) {
            for layer in &cache.layers {
                subject
                    .sites
                    .entry(Site::Layer(layer.layer_id))
                    .or_default();
            }
            notes.extend(cache.doubts.into_iter().map(Note::Cache));
        }
        subject.caveats = notes.into_iter().map(Caveat::Header).collect();
        Ok(subject)
    }

    pub(super) fn runs(&self) -> &[AccessLog] {
        self.runs.get_or_init(|| vec![even_routing(self)])
    }
}

/// A prompt that reads every expert, as any but the shortest does, and then generation.
fn even_routing(subject: &Subject) -> AccessLog {
    let items = &subject.items;
    // The tensors of each site, with the number of slices that a token takes from each.
    let mut sites = BTreeMap::<_, Vec<(u32, usize)>>::new();
    for ((index, tensor), &bytes) in (0..).zip(&subject.model.tensors).zip(&subject.read_bytes) {
        let order = (tensor.layer.unwrap_or(u32::MAX), tensor.experts.is_some());
        if bytes > 0.0 {
            let taken = (bytes / tensor.slice_bytes() as f64).round();
            sites
                .entry(order)
                .or_default()
                .push((index, taken as usize));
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
