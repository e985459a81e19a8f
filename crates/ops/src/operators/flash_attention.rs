//! Causal, grouped-query attention over a linear or paged cache.

use rayon::prelude::*;

use super::prelude::*;
use super::qkv::{self, Batch};
use super::repeating::normal_at;
use crate::params::MAX_COUNT;

/// A sequence's queries repeat after this many tokens, so one pass over the keys checks them all.
const PERIOD: usize = 13;

pub(super) const FLASH_ATTENTION: Operator = Operator {
    name: "flash_attention",
    group: Group::Model,
    params: &[
        qkv::DTYPE,
        Param::optional_choice(
            "cache_dtype",
            &["same", "int8", "float32", "float16", "bfloat16"],
            "same",
        ),
        qkv::MODE,
        qkv::BATCH_SIZE,
        Param::size("q_seq_len", 2048),
        qkv::CACHE_LEN,
        qkv::Q_HEAD_NUM,
        qkv::KV_HEAD_NUM,
        qkv::HEAD_DIM,
        Param::optional("block_size", 0, 0),
    ],
    define: |args| {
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
        let page_len = Some(args.count("block_size"))
            .filter(|&len| len > 0)
            .unwrap_or(batch.positions());
        let attention = Attention {
            batch,
            cache_dtype,
            page_len,
        };
        require(
            attention.pages() <= MAX_COUNT,
            "the cache must have fewer than 2^31 blocks",
        )?;
        Ok(Box::new(attention))
    },
};

/// A linear cache has one page for each sequence.
struct Attention {
    batch: Batch,
    cache_dtype: Dtype,
    page_len: usize,
}

/// What one query should give.
#[derive(Clone)]
struct Answer {
    values: Vec<f64>,
    /// The root of the sum of the squares of its terms.
    typical: f64,
}

impl Attention {
    fn pages_each(&self) -> usize {
        self.batch.positions().div_ceil(self.page_len)
    }

    fn pages(&self) -> usize {
        self.batch.sequences * self.pages_each()
    }

    fn query_shape(&self) -> [usize; 3] {
        [self.batch.tokens(), self.batch.q_heads, self.batch.head_dim]
    }

    fn scale(&self, inputs: &Tensors, name: &str, head: usize) -> Vec<f64> {
        let dim = self.batch.head_dim;
        let scale = (self.cache_dtype == Dtype::Int8).then(|| &inputs[name]);
        (0..dim)
            .map(|column| scale.map_or(1.0, |scale| scale.at(head * dim + column)))
            .collect()
    }

    /// One head of one sequence from a cache, as `[positions, head_dim]`.
    fn cached(
        &self,
        inputs: &Tensors,
        [cache, scale]: [&str; 2],
        sequence: usize,
        head: usize,
    ) -> Vec<f64> {
        let (cache, scale, pages) = (
            &inputs[cache],
            self.scale(inputs, scale, head),
            &inputs["block_table"],
        );
        let row = |position: usize| {
            let page = pages.at(sequence * self.pages_each() + position / self.page_len) as usize;
            let start = ((page * self.batch.kv_heads + head) * self.page_len
                + position % self.page_len)
                * scale.len();
            (start..)
                .zip(&scale)
                .map(|(at, scale)| cache.at(at) / scale)
        };
        (0..self.batch.positions()).flat_map(row).collect()
    }

    /// For the tokens `first`, `first + PERIOD` and so on, which have the same query. Scores of
    /// these inputs are far too small for `exp` to overflow.
    fn answers(&self, query: &[f64], keys: &[f64], values: &[f64], first: usize) -> Vec<Answer> {
        let dim = query.len();
        let (mut sums, mut total, mut squares) = (vec![0.0; dim], 0.0, 0.0);
        let mut answers = Vec::new();
        for (position, (key, value)) in keys
            .chunks_exact(dim)
            .zip(values.chunks_exact(dim))
            .enumerate()
        {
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
            if position == self.batch.cache_len + first + answers.len() * PERIOD {
                answers.push(Answer {
                    values: sums.iter().map(|sum| sum / total).collect(),
                    typical: squares.sqrt() / total,
                });
            }
        }
        answers
    }
}

impl Problem for Attention {
    fn inputs(&self) -> Vec<Spec> {
        let (batch, pages, each) = (self.batch, self.pages(), self.pages_each());
        let width = batch.q_heads * batch.head_dim;
        let queries = Fill::computed(move |at| {
            let (sequence, token) = (at / width / batch.q_len, at / width % batch.q_len);
            normal_at((sequence * PERIOD + token % PERIOD) * width + at % width)
        });
        let is_int8 = self.cache_dtype == Dtype::Int8;
        let cache = |name| {
            let shape = [pages, batch.kv_heads, self.page_len, batch.head_dim];
            Spec::new(
                name,
                self.cache_dtype,
                &shape,
                if is_int8 { Fill::AnyInt8 } else { Fill::Normal },
            )
        };
        let lengths = |name, len: usize| {
            Spec::new(
                name,
                Dtype::Int32,
                &[batch.sequences],
                Fill::computed(move |_| len as f64),
            )
        };
        // Pages run backwards, so a kernel that ignores the table fails.
        let table = Fill::computed(move |at| if each == 1 { at } else { pages - 1 - at } as f64);
        let mut inputs = vec![
            Spec::new("q", batch.dtype, &self.query_shape(), queries),
            cache("k_cache"),
            cache("v_cache"),
            lengths("q_lens", batch.q_len),
            lengths("cache_lens", batch.cache_len),
            Spec::new("block_table", Dtype::Int32, &[batch.sequences, each], table),
        ];
        if is_int8 {
            let shape = [batch.kv_heads, batch.head_dim];
            inputs.extend(
                ["k_scale", "v_scale"].map(|name| {
                    Spec::new(name, Dtype::Float32, &shape, Fill::Uniform(48.0, 112.0))
                }),
            );
        }
        inputs
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "out",
            self.batch.dtype,
            &self.query_shape(),
            Fill::Unwritten,
        )]
    }

    fn work(&self) -> Work {
        let batch = self.batch;
        let seen_on_average = (batch.cache_len + 1 + batch.positions()) as f64 / 2.0;
        let queries = self
            .query_shape()
            .iter()
            .fold(1.0, |count, &size| count * size as f64);
        let unused = self.pages_each() * self.page_len - batch.positions();
        let mut work = self.whole_tensors(4.0 * queries * seen_on_average);
        work.read_bytes -= bytes(
            self.cache_dtype,
            &[2 * batch.sequences, batch.kv_heads, unused, batch.head_dim],
        );
        work
    }

    fn matrix_dtype(&self) -> Option<Dtype> {
        Some(self.batch.dtype)
    }

    /// The check holds every answer, and on each thread one head's keys and values.
    fn longest_row(&self) -> usize {
        let answers =
            bytes(Dtype::Int8, &self.query_shape()) / 4.0 / rayon::current_num_threads() as f64;
        (answers as usize).saturating_add(self.batch.positions() * self.batch.head_dim / 2)
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let Batch {
            sequences,
            q_len,
            cache_len,
            q_heads,
            kv_heads,
            head_dim,
            ..
        } = self.batch;
        let (q, group, distinct) = (&inputs["q"], q_heads / kv_heads, q_len.min(PERIOD));
        let of_cache_head = |at: usize| -> Vec<Vec<Answer>> {
            let (sequence, head) = (at / kv_heads, at % kv_heads);
            let keys = self.cached(inputs, ["k_cache", "k_scale"], sequence, head);
            let values = self.cached(inputs, ["v_cache", "v_scale"], sequence, head);
            let of_query = |at: usize| {
                let (head, first) = (head * group + at / distinct, at % distinct);
                let start = ((sequence * q_len + first) * q_heads + head) * head_dim;
                let query: Vec<f64> = (start..start + head_dim).map(|at| q.at(at)).collect();
                self.answers(&query, &keys, &values, first)
            };
            (0..group * distinct)
                .into_par_iter()
                .map(of_query)
                .collect()
        };
        let answers: Vec<_> = (0..sequences * kv_heads)
            .into_par_iter()
            .flat_map_iter(of_cache_head)
            .collect();
        checker.rows("out", head_dim, |row, expected| {
            let (sequence, token, head) =
                (row / q_heads / q_len, row / q_heads % q_len, row % q_heads);
            let answer =
                &answers[(sequence * q_heads + head) * distinct + token % PERIOD][token / PERIOD];
            for (expected, &value) in expected.iter_mut().zip(&answer.values) {
                // Both the scores and the weights may be rounded.
                *expected = checker.signed_sum(value, 2.0 * answer.typical, cache_len + token + 1);
            }
        })
    }
}
