//! RMS and layer normalisation of rows.

use fearless_simd::Simd;

use crate::Cpu;
use crate::error::{Result, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::Store;
use crate::simd::{Block, Float, LongSum, Span, each_span};

/// A row or a task's rows. Slices that the kind of norm has no use for are empty.
struct Rows<'a, T> {
    src: &'a [T],
    residual: &'a [T],
    sums: &'a mut [T],
    dst: &'a mut [T],
}

impl<T> Rows<'_, T> {
    #[inline(always)]
    fn take(&mut self, len: usize) -> Option<Self> {
        let len = Some(len.min(self.src.len())).filter(|&len| len > 0)?;
        Some(Self {
            src: self.src.split_off(..len)?,
            residual: self.residual.split_off(..len).unwrap_or_default(),
            sums: self.sums.split_off_mut(..len).unwrap_or_default(),
            dst: self.dst.split_off_mut(..len)?,
        })
    }
}

struct Norm<'a, T> {
    weight: &'a [T],
    bias: &'a [T],
    epsilon: f32,
    store: Store,
}

impl Cpu {
    /// `dst = src / sqrt(mean(src²) + epsilon) * weight`, for each row as long as `weight`.
    #[inline(never)]
    pub fn rms_norm<T: Float>(
        &self,
        src: &[T],
        weight: &[T],
        dst: &mut [T],
        epsilon: f32,
    ) -> Result {
        let rows = Rows {
            src,
            residual: &[],
            sums: &mut [],
            dst,
        };
        self.normalise::<T, false, false>(rows, weight, &[], epsilon)
    }

    /// [`rms_norm`](Self::rms_norm) of `src + residual`, which also goes to `sums` if that is given.
    #[inline(never)]
    pub fn add_rms_norm<T: Float>(
        &self,
        src: &[T],
        residual: &[T],
        weight: &[T],
        sums: Option<&mut [T]>,
        dst: &mut [T],
        epsilon: f32,
    ) -> Result {
        require_shape("residual", residual, &[src.len()])?;
        if let Some(sums) = &sums {
            require_shape("sums", sums, &[src.len()])?;
        }
        let rows = Rows {
            src,
            residual,
            sums: sums.unwrap_or_default(),
            dst,
        };
        self.normalise::<T, true, false>(rows, weight, &[], epsilon)
    }

    /// `dst = (src - mean) / sqrt(variance + epsilon) * weight + bias`, for each row as long as `weight`.
    #[inline(never)]
    pub fn layer_norm<T: Float>(
        &self,
        src: &[T],
        weight: &[T],
        bias: &[T],
        dst: &mut [T],
        epsilon: f32,
    ) -> Result {
        require_shape("bias", bias, &[weight.len()])?;
        let rows = Rows {
            src,
            residual: &[],
            sums: &mut [],
            dst,
        };
        self.normalise::<T, false, true>(rows, weight, bias, epsilon)
    }

    fn normalise<T: Float, const ADD: bool, const CENTRE: bool>(
        &self,
        mut rows: Rows<T>,
        weight: &[T],
        bias: &[T],
        epsilon: f32,
    ) -> Result {
        let width = weight.len();
        let count = row_count("src", rows.src, width)?;
        require_shape("dst", rows.dst, &[count, width])?;
        let store = Store::for_output(rows.dst, &[width]);
        let norm = Norm {
            weight,
            bias,
            epsilon,
            store,
        };
        let split = self.split(count, size_of_val(weight) * if ADD { 4 } else { 2 });
        let tasks = std::iter::from_fn(|| rows.take(split.rows * width));
        self.share(split.threads, tasks, |tasks| {
            vectorized!(self, simd => run::<_, T, ADD, CENTRE>(simd, tasks, &norm));
        });
        Ok(())
    }
}

#[inline(always)]
fn load<S: Simd, T: Float, const ADD: bool>(
    simd: S,
    span: Span,
    [src, residual]: [&[T]; 2],
) -> Block<S> {
    let block = span.load(simd, src);
    if ADD {
        block + span.load(simd, residual)
    } else {
        block
    }
}

/// One loop measures a row while it writes out the one before, so that memory never idles.
#[inline(always)]
fn run<S: Simd, T: Float, const ADD: bool, const CENTRE: bool>(
    simd: S,
    tasks: &mut dyn Iterator<Item = Rows<T>>,
    norm: &Norm<T>,
) {
    let (weight, store, width) = (norm.weight, norm.store, norm.weight.len());
    let bias = if CENTRE { &norm.bias[..width] } else { weight };
    let mut task = tasks.next();
    let mut take_row = || {
        let row = task.as_mut()?.take(width);
        row.or_else(|| {
            task = tasks.next();
            task.as_mut()?.take(width)
        })
    };
    let Some(mut row) = take_row() else { return };
    let (mut sum, mut squares) = (LongSum::new(simd), LongSum::new(simd));
    each_span!(span in width => {
        span.prefetch_ahead(row.src);
        let block = load::<S, T, ADD>(simd, span, [row.src, row.residual]);
        sum.add(span, block.fold_sum());
        squares.add_squares(span, block);
    });
    loop {
        let mean = if CENTRE {
            sum.total() / width as f64
        } else {
            0.0
        };
        let (mean, variance) = match squares.total() / width as f64 - mean * mean {
            variance if CENTRE && variance < mean * mean / 4.0 => mean_and_variance(row.src),
            variance => (mean as f32, variance as f32),
        };
        let factor = 1.0 / (variance + norm.epsilon).sqrt();
        let next = take_row();
        // The last row is measured once more, which spares the loop a branch.
        let [inputs, upcoming] = [&row, next.as_ref().unwrap_or(&row)]
            .map(|row| [row.src, if ADD { row.residual } else { row.src }]);
        let (inputs, upcoming) = (
            [&inputs[0][..width], &inputs[1][..width]],
            [&upcoming[0][..width], &upcoming[1][..width]],
        );
        let dst = &mut row.dst[..width];
        (sum, squares) = (LongSum::new(simd), LongSum::new(simd));
        each_span!(span in width => {
            span.prefetch_ahead(upcoming[0]);
            if ADD {
                span.prefetch_ahead(upcoming[1]);
            }
            let measured = load::<S, T, ADD>(simd, span, upcoming);
            let (block, weight) = (load::<S, T, ADD>(simd, span, inputs), span.load(simd, weight));
            let result = match (CENTRE, T::NARROW) {
                (false, _) => block * factor * weight,
                (true, false) => ((block - mean) * factor).mul_add(weight, span.load(simd, bias)),
                (true, true) => block.mul_add(block.all(factor), block.all(-mean * factor)).mul_add(weight, span.load(simd, bias)),
            };
            span.write(simd, dst, T::pack_approximation(result), store);
            if ADD && !row.sums.is_empty() {
                span.write(simd, row.sums, T::pack(block), store);
            }
            if CENTRE {
                sum.add(span, measured.fold_sum());
            }
            squares.add_squares(span, measured);
        });
        let Some(next) = next else { return };
        row = next;
    }
}

/// For a row whose mean is so large that it swamps the variance in a sum of squares.
#[cold]
fn mean_and_variance<T: Float>(row: &[T]) -> (f32, f32) {
    let values = || row.iter().map(|value| f64::from(value.widen()));
    let mean = values().sum::<f64>() / row.len() as f64;
    let squares: f64 = values().map(|value| (value - mean) * (value - mean)).sum();
    (mean as f32, (squares / row.len() as f64) as f32)
}
