//! Causal, grouped-query attention over a linear or paged cache.

use rayon::prelude::*;

use super::prelude::*;
use super::qkv::{self, Batch};
use super::repeating::normal_at;

pub(super) const FLASH_ATTENTION: Operator = Operator::model("flash_attention", PARAMS, define);

const CACHE_DTYPES: &[&str] = &["same", "int8", "float32", "float16", "bfloat16"];
const PARAMS: &[Param] = &[
    qkv::DTYPE,
    Param::optional_choice("cache_dtype", CACHE_DTYPES, "same"),
    qkv::MODE,
    qkv::BATCH_SIZE,
    Param::size("q_seq_len", 2048),
    qkv::CACHE_LEN,
    qkv::Q_HEAD_NUM,
    qkv::KV_HEAD_NUM,
    qkv::HEAD_DIM,
    Param::optional("block_size", 0, 0),
];

/// A sequence's queries repeat after this many tokens, so one pass over the keys checks them all.
const PERIOD: usize = 13;

fn define(args: Args) -> Definition {
    let batch = Batch::new(args)?;
    let cache_dtype = Dtype::from_name(args.text("cache_dtype")).unwrap_or(batch.dtype);
    require(
        [Dtype::Int8, batch.dtype].contains(&cache_dtype),
        "cache_dtype must be int8 or the same as dtype",
    )?;
    require(
        batch.q_heads.is_multiple_of(batch.kv_heads),
        "kv_head_num must divide q_head_num",
    )?;
    let cache @ [pages, kv_heads, page_len, dim] = batch.cache_shape(batch.block_size(args))?;
    let (each, width) = (pages / batch.sequences, batch.q_heads * dim);
    let shape = [batch.tokens(), batch.q_heads, dim];
    let queries = Fill::computed(move |at| {
        let (sequence, token) = (at / width / batch.q_len, at / width % batch.q_len);
        normal_at((sequence * PERIOD + token % PERIOD) * width + at % width)
    });
    let mut inputs = vec![Spec::new("q", batch.dtype, &shape, queries)];
    inputs.extend(["k_cache", "v_cache"].map(|name| match cache_dtype {
        Dtype::Int8 => Spec::new(name, cache_dtype, &cache, Fill::AnyInt8),
        _ => Spec::normal(name, cache_dtype, &cache),
    }));
    inputs.extend(batch.lengths());
    // Pages run backwards, so a kernel that ignores the table fails.
    let page_at = move |at| if each == 1 { at } else { pages - 1 - at };
    let table = Spec::counts("block_table", &[batch.sequences, each], page_at);
    inputs.push(table);
    if cache_dtype == Dtype::Int8 {
        inputs.extend(batch.scales(48.0, 112.0));
    }
    let outputs = vec![Spec::unwritten("out", batch.dtype, &shape)];
    let unused = each * page_len - batch.positions();
    let unread = bytes(cache_dtype, &[2 * batch.sequences, kv_heads, unused, dim]);
    let read = total_bytes(&inputs) - unread;
    let seen_on_average = (batch.cache_len + 1 + batch.positions()) as f64 / 2.0;
    let reference = move |inputs: &_, checker: &Checker| verify(batch, inputs, checker);
    Ok(Problem::new(inputs, outputs, reference)
        .reading(read)
        .multiplying(batch.dtype, 2.0 * elements(&shape) * seen_on_average)
        // The check holds every answer, and on each thread one head's keys and values.
        .checked_with(batch.positions() * dim / 2, elements(&shape)))
}

/// What one query should give.
struct Answer {
    values: Vec<f64>,
    /// The root of the sum of the squares of its terms.
    typical: f64,
}

/// For the positions `first`, `first + PERIOD` and so on, which have the same query. Scores of
/// these inputs are far too small for `exp` to overflow.
fn answers(query: &[f64], keys: &[f64], values: &[f64], first: usize) -> Vec<Answer> {
    let dim = query.len();
    let (mut sums, mut total, mut squares) = (vec![0.0; dim], 0.0, 0.0);
    let mut answers = Vec::new();
    let rows = keys.chunks_exact(dim).zip(values.chunks_exact(dim));
    for (position, (key, value)) in rows.enumerate() {
        let (mut score, mut size) = (0.0, 0.0);
        for ((query, key), value) in query.iter().zip(key).zip(value) {
            score += query * key;
            size += value * value;
        }
        let weight = (score / (dim as f64).sqrt()).exp();
        sums.iter_mut()
            .zip(value)
            .for_each(|(sum, value)| *sum += weight * value);
        total += weight;
        squares += weight * weight * size / dim as f64;
        if position == first + answers.len() * PERIOD {
            answers.push(Answer {
                values: sums.iter().map(|sum| sum / total).collect(),
                typical: squares.sqrt() / total,
            });
        }
    }
    answers
}

fn verify(batch: Batch, inputs: &Tensors, checker: &Checker) -> Verdict {
    let (q_len, q_heads, kv_heads) = (batch.q_len, batch.q_heads, batch.kv_heads);
    let (q, pages) = (&inputs["q"], &inputs["block_table"]);
    let (group, distinct) = (q_heads / kv_heads, q_len.min(PERIOD));
    let of_cache_head = |at: usize| -> Vec<Vec<Answer>> {
        let (sequence, head) = (at / kv_heads, at % kv_heads);
        // As `[positions, head_dim]`.
        let cached = |cache: &str, scale: &str| -> Vec<f64> {
            let (cache, ones) = (&inputs[cache], vec![1.0; batch.head_dim]);
            let scale = inputs
                .get(scale)
                .map_or(ones, |all| all.row(head).collect());
            let page_len = cache.shape[2];
            let row = |position: usize| {
                let page = pages.at(sequence * pages.width() + position / page_len) as usize;
                let stored = cache.row((page * kv_heads + head) * page_len + position % page_len);
                stored.zip(&scale).map(|(value, scale)| value / scale)
            };
            (0..batch.positions()).flat_map(row).collect()
        };
        let (keys, values) = (cached("k_cache", "k_scale"), cached("v_cache", "v_scale"));
        let of_query = |at: usize| {
            let (head, first) = (head * group + at / distinct, at % distinct);
            let query: Vec<f64> = q.row((sequence * q_len + first) * q_heads + head).collect();
            answers(&query, &keys, &values, batch.cache_len + first)
        };
        let queries = (0..group * distinct).into_par_iter();
        queries.map(of_query).collect()
    };
    let cache_heads = (0..batch.sequences * kv_heads).into_par_iter();
    let answers: Vec<_> = cache_heads.flat_map_iter(of_cache_head).collect();
    checker.rows("out", |row, expected| {
        let (sequence, token, head) = (row / q_heads / q_len, row / q_heads % q_len, row % q_heads);
        let query = (sequence * q_heads + head) * distinct + token % PERIOD;
        let (answer, seen) = (&answers[query][token / PERIOD], batch.cache_len + token + 1);
        for (expected, &value) in expected.iter_mut().zip(&answer.values) {
            // Both the scores and the weights may be rounded.
            *expected = checker.signed_sum(value, 2.0 * answer.typical, seen);
        }
    })
}
