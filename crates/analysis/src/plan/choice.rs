//! Ranks several files, each with the settings that suit it.

use rayon::prelude::*;
use serde::Serialize;

use super::fit::Planner;
use super::{Caveat, Error, Gpu, Options, Outcome, Speeds, Split, Subject};

/// Weights of this many bits give nearly the text of the original.
const LOSSLESS_BITS: f64 = 8.0;

/// One file to choose from.
pub struct Candidate {
    /// As the user would name it.
    pub file: String,
    pub subject: Subject,
    pub options: Options,
}

#[derive(Clone, Debug, Serialize)]
pub struct Choice {
    pub memory_bytes: Option<u64>,
    pub gpus: Vec<Gpu>,
    pub speeds: Speeds,
    /// Those that fit, then those that need `tokenroof run`, then the rest; each the fastest first.
    pub rows: Vec<Row>,
    /// The row, from 0, that gives up least, of those with the first one's verdict.
    pub finest_row: Option<usize>,
    /// The same, of those that are whole on the GPUs.
    pub finest_row_on_gpus: Option<usize>,
    pub caveats: Vec<Caveat>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub file: String,
    pub model_bytes: u64,
    pub parameters: u64,
    pub bits_per_weight: f64,
    pub trades: Vec<Trade>,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Those of this file alone.
    pub caveats: Vec<Caveat>,
}

/// The quality that a row gives up for its speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trade {
    /// Its weights have under 8 bits, and a row that can run has the same model with more.
    Weights,
    /// Its KV cache is quantised.
    KvCache,
}

/// `speeds` are the same for all. `refuse` gets the number of each file that cannot be planned for.
pub fn choose(
    candidates: &[Candidate],
    speeds: Speeds,
    mut refuse: impl FnMut(usize, Error),
) -> Choice {
    let each: Vec<_> = candidates.par_iter().map(|it| rows(it, speeds)).collect();
    let planned = (0..)
        .zip(each)
        .filter_map(|(index, rows)| rows.map_err(|error| refuse(index, error)).ok());
    let mut rows: Vec<Row> = planned.flatten().collect();
    let merit = |row: &Row| {
        (
            row.grade(),
            row.outcome.best_speed(),
            -(row.model_bytes as f64),
        )
    };
    rows.sort_by(|a, b| {
        merit(b)
            .partial_cmp(&merit(a))
            .expect("a speed is a number")
    });
    for index in 0..rows.len() {
        let row = &rows[index];
        let is_finer = |other: &Row| {
            other.parameters == row.parameters
                && other.model_bytes > row.model_bytes
                && other.grade() > 0
        };
        let has_coarse_weights = row.bits_per_weight < LOSSLESS_BITS && rows.iter().any(is_finer);
        let types = row.outcome.kv_types;
        let has_coarse_cache = types.key_type.is_quantised() || types.value_type.is_quantised();
        let trades = [
            has_coarse_weights.then_some(Trade::Weights),
            has_coarse_cache.then_some(Trade::KvCache),
        ];
        rows[index].trades = trades
            .into_iter()
            .flatten()
            .filter(|_| rows[index].grade() > 0)
            .collect();
    }
    let mut caveats = vec![Caveat::Estimated];
    for row in &mut rows {
        for caveat in row.caveats.extract_if(.., |caveat| caveat.is_general()) {
            if !caveats.contains(&caveat) {
                caveats.push(caveat);
            }
        }
    }
    let room = candidates
        .first()
        .map(|it| super::room::Room::of(&it.subject, &it.options));
    Choice {
        memory_bytes: room.and_then(|room| room.memory),
        gpus: room.map_or_else(Vec::new, |room| room.gpus.to_vec()),
        speeds,
        finest_row: finest(&rows, |_| true),
        finest_row_on_gpus: finest(&rows, |row| {
            row.outcome.split.as_ref().is_some_and(Split::is_whole)
        }),
        rows,
        caveats,
    }
}

/// The file as asked, and with each coarser KV cache that gains, unless the type was given.
fn rows(candidate: &Candidate, speeds: Speeds) -> Result<Vec<Row>, Error> {
    let Candidate {
        file,
        subject,
        options,
    } = candidate;
    let planner = Planner::new(subject, options)?;
    let mut outcomes = vec![planner.outcome(&planner.fit(), speeds)];
    if options.kv_types.or(planner.command.kv_types()).is_none() {
        outcomes.extend(planner.coarser_caches(&outcomes[0], speeds));
    }
    let model_bytes = subject.model.weight_bytes();
    let elements = subject
        .model
        .tensors
        .iter()
        .map(|it| it.dims.iter().copied().fold(1, u64::saturating_mul));
    let parameters = elements.fold(0, u64::saturating_add);
    let row = |outcome| Row {
        file: file.clone(),
        model_bytes,
        parameters,
        bits_per_weight: 8.0 * model_bytes as f64 / parameters as f64,
        trades: Vec::new(),
        caveats: planner.caveats(&outcome, speeds),
        outcome,
    };
    Ok(outcomes.into_iter().map(row).collect())
}

/// More parameters come first, then more bits up to 8, then the finer cache, then speed.
fn finest(rows: &[Row], is_wanted: fn(&Row) -> bool) -> Option<usize> {
    let grade = rows.first().map(Row::grade).filter(|&grade| grade > 0)?;
    let quality = |index: usize| {
        let row = &rows[index];
        let weight_bits = row.bits_per_weight.min(LOSSLESS_BITS);
        let cache_bits = row.outcome.kv_types.bits();
        // A cache of four bits loses more than the next finer weights gain.
        (
            row.parameters,
            cache_bits >= LOSSLESS_BITS,
            weight_bits,
            cache_bits,
        )
    };
    let peers =
        (0..rows.len()).filter(|&index| rows[index].grade() == grade && is_wanted(&rows[index]));
    peers.reduce(|finest, index| {
        if quality(index) > quality(finest) {
            index
        } else {
            finest
        }
    })
}

impl Row {
    fn grade(&self) -> u8 {
        self.outcome.advice.verdict.grade()
    }
}
