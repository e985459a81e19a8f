//! Holds the elementary functions, and rounding itself, to their documented error.

use tokenroof_kernels::{Cpu, Error, Float, Isa, bf16, f16};

type Kernel<T> = fn(&Cpu, &[T], &mut [T]) -> Result<(), Error>;

trait Measured: Float + Into<f64> {
    const EPSILON: f64;
    const SMALLEST: f64;
    const ALLOWED_ULPS: f64;
    fn nearest(value: f64) -> Self;
    fn samples() -> Vec<Self>;
}

macro_rules! sixteen_bits {
    ($type:ty) => {
        impl Measured for $type {
            const EPSILON: f64 = <$type>::EPSILON.to_f64_const();
            const SMALLEST: f64 = <$type>::MIN_POSITIVE_SUBNORMAL.to_f64_const();
            const ALLOWED_ULPS: f64 = 0.51;

            fn nearest(value: f64) -> Self {
                <$type>::from_f64(value)
            }

            fn samples() -> Vec<Self> {
                (0..=u16::MAX).map(<$type>::from_bits).collect()
            }
        }
    };
}
sixteen_bits!(f16);
sixteen_bits!(bf16);

impl Measured for f32 {
    const EPSILON: f64 = f32::EPSILON as f64;
    const SMALLEST: f64 = f32::from_bits(1) as f64;
    const ALLOWED_ULPS: f64 = 3.0;

    fn nearest(value: f64) -> Self {
        value as f32
    }

    /// A sweep of all bit patterns, then the floats next to each zero of sine and cosine.
    fn samples() -> Vec<Self> {
        let zeros = (0..20_000).map(|turn| (f64::from(turn) * std::f64::consts::FRAC_PI_2) as f32);
        let sweep = (0..=u32::MAX).step_by(4099).map(f32::from_bits);
        sweep
            .chain(zeros.flat_map(|zero| [zero.next_down(), zero, -zero.next_up()]))
            .collect()
    }
}

fn cpus() -> impl Iterator<Item = Cpu> {
    Isa::supported()
        .into_iter()
        .map(|isa| Cpu::with_threads(2).unwrap().with_isa(isa).unwrap())
}

fn assert_accurate<T: Measured>(name: &str, kernel: Kernel<T>, exact: fn(f64) -> f64) {
    assert_within(name, kernel, exact, T::ALLOWED_ULPS, |_| 0.0);
}

/// The error may be larger by `negligible(x)`.
fn assert_within<T: Measured>(
    name: &str,
    kernel: Kernel<T>,
    exact: fn(f64) -> f64,
    ulps: f64,
    negligible: fn(f64) -> f64,
) {
    let src = T::samples();
    for cpu in cpus() {
        let mut dst = vec![T::nearest(7.0); src.len()];
        kernel(&cpu, &src, &mut dst).unwrap();
        for (&x, &y) in src.iter().zip(&dst) {
            let (x, y): (f64, f64) = (x.into(), y.into());
            let expected = exact(x);
            let ulp = (expected.abs().log2().floor().exp2() * T::EPSILON).max(T::SMALLEST);
            let right = y == T::nearest(expected).into()
                || (y.is_nan() && expected.is_nan())
                || (expected.is_finite() && (y - expected).abs() <= ulps * ulp + negligible(x));
            assert!(
                right,
                "{name}({x:e}) on {} is {y:e}, not {expected:e}",
                cpu.isa()
            );
        }
    }
}

fn assert_functions_accurate<T: Measured>() {
    assert_accurate::<T>("cos", Cpu::cos, f64::cos);
    assert_accurate::<T>("sin", Cpu::sin, f64::sin);
    assert_accurate::<T>("exp", Cpu::exp, f64::exp);
    let ulps = |narrow, wide| if size_of::<T>() == 2 { narrow } else { wide };
    assert_within::<T>("sqrt", Cpu::sqrt, f64::sqrt, 0.5, |_| 0.0);
    assert_within::<T>("log", Cpu::log, f64::ln, ulps(0.65, 3.0), |_| 0.0);
    assert_within::<T>(
        "silu",
        Cpu::silu,
        |x| x / (1.0 + (-x).exp()),
        ulps(0.55, 4.0),
        |_| 1e-35,
    );
    let gelu = |x: f64| x.max(f64::MIN) * libm::erfc(-x / std::f64::consts::SQRT_2) / 2.0;
    assert_within::<T>("gelu", Cpu::gelu, gelu, ulps(0.8, 4.0), |x| {
        5e-7 * x.abs().min(1e30)
    });
}

#[test]
fn every_bf16_input_is_within_the_bound() {
    assert_functions_accurate::<bf16>();
}

/// Long runs may go through a table, a block in two.
#[test]
fn a_bf16_result_depends_on_neither_its_place_nor_the_length_of_the_run() {
    let kernels: [Kernel<bf16>; 7] = [
        Cpu::cos,
        Cpu::sin,
        Cpu::exp,
        Cpu::log,
        Cpu::sqrt,
        Cpu::silu,
        Cpu::gelu,
    ];
    let each = bf16::samples();
    // Every value comes in both blocks of a pair.
    let long: Vec<_> = [&each[..], &each[..32]].concat().repeat(5);
    for cpu in cpus() {
        for (number, kernel) in kernels.into_iter().enumerate() {
            let (mut expected, mut dst) = (each.clone(), vec![bf16::ONE; long.len() + 9]);
            kernel(&cpu, &each, &mut expected).unwrap();
            let (src, dst) = (&long[number..], &mut dst[9 + number..]);
            kernel(&cpu, src, dst).unwrap();
            for (x, y) in src.iter().zip(dst) {
                let expected = expected[usize::from(x.to_bits())];
                assert!(
                    *y == expected || (y.is_nan() && expected.is_nan()),
                    "kernel {number} of {x} on {} is {y}, not {expected}",
                    cpu.isa()
                );
            }
        }
    }
}

#[test]
fn every_f16_input_is_within_the_bound() {
    assert_functions_accurate::<f16>();
}

#[test]
fn a_sweep_of_f32_inputs_is_within_the_bound() {
    assert_functions_accurate::<f32>();
}

/// Sums of neighbours are full of ties.
#[test]
fn bf16_sums_round_to_nearest_even() {
    let src = bf16::samples();
    for (isa, distance) in Isa::supported()
        .into_iter()
        .flat_map(|isa| [1, 3, 130, 700, 32_769].map(|distance| (isa, distance)))
    {
        let cpu = Cpu::with_threads(1).unwrap().with_isa(isa).unwrap();
        let mut before = src.clone();
        before.rotate_left(distance);
        let mut sums = before.clone();
        cpu.index_add(&src, &[0], &mut sums, src.len()).unwrap();
        for ((&a, &b), sum) in src.iter().zip(&before).zip(sums) {
            assert!(
                sum == a + b || (sum.is_nan() && (a + b).is_nan()),
                "{a} + {b} is {sum}"
            );
        }
    }
}

fn assert_softmax_accurate<T: Measured>(ulps: f64) {
    const WIDTH: usize = 2100;
    let maxima = [
        0.0, -3.3, 90.0, -700.0, 60_000.0, 1e6, -1e6, 3e6, -1e9, 3e38,
    ];
    let maxima = maxima
        .into_iter()
        .filter(|&max| T::nearest(max).into().is_finite());
    let row =
        |max: f64| (0..WIDTH).map(move |at| T::nearest(max - (at * 37 % WIDTH) as f64 / 20.0));
    let src: Vec<T> = maxima.flat_map(row).collect();
    for cpu in cpus() {
        let mut dst = src.clone();
        cpu.softmax(&src, &mut dst, WIDTH).unwrap();
        for (row, results) in src.chunks(WIDTH).zip(dst.chunks(WIDTH)) {
            let power = |&x: &T| (x.into() - row[0].into()).exp();
            let sum: f64 = row.iter().map(power).sum();
            for (x, &y) in row.iter().zip(results) {
                let (expected, y): (f64, f64) = (power(x) / sum, y.into());
                let ulp = (expected.log2().floor().exp2() * T::EPSILON).max(T::SMALLEST);
                assert!(
                    (y - expected).abs() <= ulps * ulp + 1e-37,
                    "{y:e}, not {expected:e}, on {} under {:e}",
                    cpu.isa(),
                    row[0].into()
                );
            }
        }
    }
}

#[test]
fn softmax_is_accurate_however_large_a_row_s_values_are() {
    assert_softmax_accurate::<bf16>(0.51);
    assert_softmax_accurate::<f16>(0.52);
    // Rounding `x - max` alone can cost 64.
    assert_softmax_accurate::<f32>(72.0);
}
