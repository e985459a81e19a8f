//! Causal, grouped-query attention over a cache, a tile of keys at a time.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};

use super::dense::{Matrix, PRODUCTS_PER_BYTE, add_product, narrow_product, sized, with_scratch};
use crate::Cpu;
use crate::cpu::ranges;
use crate::disjoint::Disjoint;
use crate::error::{Result, product, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::float::Convert;
use crate::simd::memory::Store;
use crate::simd::{Element, Float, each_span, largest, math};

/// A task has about this many queries, of all the heads that share its keys.
const TASK_QUERIES: usize = 192;
/// More would waste products on keys that the task's first tokens may not see.
const MOST_TASK_TOKENS: usize = 96;
const TILE_KEYS: usize = 256;

/// A batch of queries as `[tokens, heads, head_dim]`.
#[derive(Clone, Debug)]
pub struct Queries<'a, T> {
    values: &'a [T],
    heads: usize,
    head_dim: usize,
    q_lens: &'a [i32],
    cache_lens: &'a [i32],
}

impl<'a, T> Queries<'a, T> {
    /// Sequence `s` has the next `q_lens[s]` tokens, at positions from `cache_lens[s]` on.
    pub fn new(
        values: &'a [T],
        heads: usize,
        head_dim: usize,
        q_lens: &'a [i32],
        cache_lens: &'a [i32],
    ) -> Self {
        Self {
            values,
            heads,
            head_dim,
            q_lens,
            cache_lens,
        }
    }
}

/// Keys and values of type `C`, each `[pages, heads, page_len, head_dim]`.
#[derive(Clone, Debug)]
pub struct PagedKv<'a, C> {
    keys: &'a [C],
    values: &'a [C],
    heads: usize,
    page_len: usize,
    pages: &'a [i32],
}

impl<'a, C> PagedKv<'a, C> {
    /// `pages` has a row for each sequence, which lists its pages in order. A linear cache, such
    /// as a [`KvCache`](crate::KvCache), has one page for each sequence.
    pub fn new(
        keys: &'a [C],
        values: &'a [C],
        heads: usize,
        page_len: usize,
        pages: &'a [i32],
    ) -> Self {
        Self {
            keys,
            values,
            heads,
            page_len,
            pages,
        }
    }
}

/// Some tokens of one sequence, at the query heads that share one head of the cache.
struct Task<'a> {
    tokens: Range<usize>,
    first_position: usize,
    head: usize,
    pages: &'a [i32],
}

/// Adds the products of a task's queries with some keys to the scores, and may use the room.
type Score<'a, C> = &'a dyn Fn(Matrix<C>, &mut [f32], &mut Vec<f32>);

impl Cpu {
    /// `dst = softmax(q · keys / sqrt(head_dim)) · values`, shaped like the queries.
    ///
    /// A token sees the positions up to its own, which the cache must already hold. Consecutive
    /// query heads share a head of the cache. Keys and values must be finite.
    #[inline(never)]
    pub fn attention<T: Float>(
        &self,
        queries: &Queries<T>,
        cache: &PagedKv<T>,
        dst: &mut [T],
    ) -> Result {
        self.attend(queries, cache, None, dst)
    }

    /// Like [`attention`](Self::attention), for what
    /// [`store_kv_cache_int8`](Self::store_kv_cache_int8) has stored with these scales.
    #[inline(never)]
    pub fn attention_int8<T: Float>(
        &self,
        queries: &Queries<T>,
        cache: &PagedKv<i8>,
        k_scale: &[f32],
        v_scale: &[f32],
        dst: &mut [T],
    ) -> Result {
        require_shape("k_scale", k_scale, &[cache.heads, queries.head_dim])?;
        require_shape("v_scale", v_scale, &[cache.heads, queries.head_dim])?;
        self.attend(queries, cache, Some([k_scale, v_scale]), dst)
    }

    fn attend<T: Float, C: Element>(
        &self,
        queries: &Queries<T>,
        cache: &PagedKv<C>,
        scales: Option<[&[f32]; 2]>,
        dst: &mut [T],
    ) -> Result {
        let mut tasks = plan(queries, cache)?;
        require_shape("dst", dst, &[queries.values.len()])?;
        let (dim, group) = (queries.head_dim, queries.heads / cache.heads);
        let cost = |task: &Task| {
            let for_each_element = task.tokens.len() * group / PRODUCTS_PER_BYTE + size_of::<C>();
            product(&[
                task.first_position + task.tokens.len(),
                2 * dim,
                for_each_element,
            ])
        };
        // Each thread takes its longest first, so that threads end together.
        tasks.sort_by_key(|task| std::cmp::Reverse(cost(task)));
        let threads = self.threads_for(tasks.iter().map(cost).fold(0, usize::saturating_add));
        let dst = Disjoint::new(dst);
        let threads = threads.min(tasks.len());
        let dealt = (0..threads).flat_map(|thread| tasks.iter().skip(thread).step_by(threads));
        self.share(threads, dealt, |tasks| {
            let mut stored = Vec::<T>::new();
            with_scratch(|[q, sums, scores, room]| {
                for task in tasks {
                    let start = |token: usize| (token * queries.heads + task.head * group) * dim;
                    let scale = |which: usize| {
                        scales.map(|scales| &scales[which][task.head * dim..][..dim])
                    };
                    let (q, sums) = (
                        sized(q, task.tokens.len() * group * dim),
                        sized(sums, task.tokens.len() * group * dim),
                    );
                    let of_token = |token| &queries.values[start(token)..][..group * dim];
                    let totals = if let Some(add) = narrow_product::<T, C>(self, q.len() / dim, dim)
                    {
                        stored.clear();
                        task.tokens
                            .clone()
                            .for_each(|token| stored.extend_from_slice(of_token(token)));
                        let q = Matrix::new(&stored, dim);
                        let score = |keys: Matrix<C>, scores: &mut [f32], _: &mut Vec<f32>| {
                            add(self, q, keys, true, scores)
                        };
                        self.weigh_values(
                            task,
                            cache,
                            (&score, (dim as f32).sqrt().recip()),
                            group,
                            sums,
                            [scores, room],
                        )
                    } else {
                        for (token, q) in task.tokens.clone().zip(q.chunks_exact_mut(group * dim)) {
                            let from = of_token(token);
                            self.convert(
                                from,
                                q,
                                from.as_ptr().wrapping_add(queries.heads * dim),
                                Store::Cached,
                            );
                        }
                        self.divide_rows(q, dim, &|_| (dim as f32).sqrt(), scale(0));
                        let q = Matrix::new(q, dim);
                        let score = |keys: Matrix<C>, scores: &mut [f32], room: &mut Vec<f32>| {
                            add_product(self, q, keys, true, scores, room)
                        };
                        self.weigh_values(task, cache, (&score, 1.0), group, sums, [scores, room])
                    };
                    self.divide_rows(sums, dim, &|row| totals[row].sum, scale(1));
                    for (token, sums) in task.tokens.clone().zip(sums.chunks_exact(group * dim)) {
                        // SAFETY: no other task has both this token and these heads.
                        let to = unsafe { dst.piece(start(token), sums.len()) };
                        self.convert(sums, to, sums.as_ptr(), Store::Cached);
                    }
                }
            });
        });
        Ok(())
    }

    /// Sets `sums` to the values times the exponentials of their scores, which lack the factor `scale`.
    fn weigh_values<C: Element>(
        &self,
        task: &Task,
        cache: &PagedKv<C>,
        (score, scale): (Score<C>, f32),
        group: usize,
        sums: &mut [f32],
        [scores, room]: [&mut Vec<f32>; 2],
    ) -> Vec<Running> {
        let (rows, end) = (
            task.tokens.len() * group,
            task.first_position + task.tokens.len(),
        );
        let dim = sums.len() / rows;
        let mut running = vec![
            Running {
                max: f32::MIN,
                sum: 0.0
            };
            rows
        ];
        sums.fill(0.0);
        for (positions, &page) in ranges(end, cache.page_len).zip(task.pages) {
            let first = (page as usize * cache.heads + task.head) * cache.page_len;
            for tile in ranges(positions.len(), TILE_KEYS) {
                let elements = (first + tile.start) * dim..(first + tile.end) * dim;
                let scores = sized(scores, rows * tile.len());
                scores.fill(0.0);
                score(
                    Matrix::new(&cache.keys[elements.clone()], dim),
                    scores,
                    room,
                );
                let seen = |row: usize| {
                    (task.first_position + row / group + 1)
                        .saturating_sub(positions.start + tile.start)
                };
                self.exponentiate(scores, scale, &seen, &mut running, sums);
                add_product(
                    self,
                    Matrix::new(scores, tile.len()),
                    Matrix::new(&cache.values[elements], dim),
                    false,
                    sums,
                    room,
                );
            }
        }
        running
    }

    /// Each row of a tile may see its first `seen(row)` scores. The others become 0.
    fn exponentiate(
        &self,
        scores: &mut [f32],
        scale: f32,
        seen: &dyn Fn(usize) -> usize,
        running: &mut [Running],
        sums: &mut [f32],
    ) {
        let (keys, dim) = (scores.len() / running.len(), sums.len() / running.len());
        vectorized!(self, simd => for (row, running) in running.iter_mut().enumerate() {
            let (visible, hidden) = scores[row * keys..][..keys].split_at_mut(seen(row).min(keys));
            hidden.fill(0.0);
            if !visible.is_empty() {
                running.advance(simd, visible, scale, &mut sums[row * dim..][..dim]);
            }
        });
    }

    fn divide_rows(
        &self,
        rows: &mut [f32],
        dim: usize,
        by_row: &dyn Fn(usize) -> f32,
        by_column: Option<&[f32]>,
    ) {
        vectorized!(self, simd => for (number, row) in rows.chunks_exact_mut(dim).enumerate() {
            let factor = 1.0 / by_row(number);
            each_span!(span in dim => {
                let mut block = span.load(simd, row) * factor;
                if let Some(divisors) = by_column {
                    block = block / span.load(simd, divisors);
                }
                span.write(simd, row, f32::pack(block), Store::Cached);
            });
        });
    }
}

/// A query's largest score so far, and the sum of the exponentials of its scores less that.
#[derive(Clone, Copy)]
struct Running {
    max: f32,
    sum: f32,
}

impl Running {
    /// Turns `scores` times `scale` into their exponentials, and brings `sums` to the same scale.
    #[inline(always)]
    fn advance<S: Simd>(&mut self, simd: S, scores: &mut [f32], scale: f32, sums: &mut [f32]) {
        let max = largest(simd, scores);
        if max > self.max {
            let factor = ((self.max - max) * scale).max(-200.0).exp();
            (self.max, self.sum) = (max, self.sum * factor);
            each_span!(span in sums.len() => {
                span.write(simd, sums, f32::pack(span.load(simd, sums) * factor), Store::Cached);
            });
        }
        let mut lanes = fearless_simd::f32x16::splat(simd, 0.0);
        each_span!(span in scores.len() => {
            let powers = math::exp::<S, f32>(((span.load_for_max(simd, scores) - self.max) * scale).at_least(math::EXP_ZERO));
            lanes += powers.fold_sum();
            span.write(simd, scores, f32::pack(powers), Store::Cached);
        });
        self.sum += lanes.reduce_sum();
    }
}

/// Checks the arguments, and cuts the batch into tasks.
fn plan<'a, T, C>(queries: &Queries<T>, cache: &PagedKv<'a, C>) -> Result<Vec<Task<'a>>> {
    let page_count = row_count(
        "keys",
        cache.keys,
        product(&[cache.heads, cache.page_len, queries.head_dim]),
    )?;
    require_shape("values", cache.values, &[cache.keys.len()])?;
    require(
        queries.heads > 0 && queries.heads.is_multiple_of(cache.heads),
        "heads",
        "be a multiple of the cache's heads",
    )?;
    require_shape("cache_lens", queries.cache_lens, &[queries.q_lens.len()])?;
    require(
        queries
            .q_lens
            .iter()
            .chain(queries.cache_lens)
            .all(|&len| len >= 0),
        "q_lens",
        "hold no negative length, nor may `cache_lens`",
    )?;
    let tokens = queries.q_lens.iter().map(|&len| len as usize).sum();
    require_shape(
        "queries",
        queries.values,
        &[tokens, queries.heads, queries.head_dim],
    )?;
    let pages_each = row_count("pages", cache.pages, queries.q_lens.len().max(1))?;
    let step = (TASK_QUERIES / (queries.heads / cache.heads)).clamp(1, MOST_TASK_TOKENS);
    let (mut tasks, mut first) = (Vec::new(), 0);
    for (sequence, (&new, &cached)) in queries.q_lens.iter().zip(queries.cache_lens).enumerate() {
        let (new, cached) = (new as usize, cached as usize);
        let pages = cache.pages[sequence * pages_each..][..pages_each]
            .get(..(cached + new).div_ceil(cache.page_len));
        let exist = |pages: &&[i32]| {
            pages
                .iter()
                .all(|&page| (0..page_count as i64).contains(&page.into()))
        };
        let pages = pages.filter(exist);
        require(
            pages.is_some(),
            "pages",
            "name a page that exists for every position",
        )?;
        for head in 0..cache.heads {
            tasks.extend(ranges(new, step).map(|tokens| Task {
                tokens: first + tokens.start..first + tokens.end,
                first_position: cached + tokens.start,
                head,
                pages: pages.unwrap_or_default(),
            }));
        }
        first += new;
    }
    Ok(tasks)
}
