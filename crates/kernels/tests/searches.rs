//! Sets the kernels that select against a plain sort, on seeded rows full of ties and special values.

use std::cmp::Ordering;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokenroof_kernels::{Cpu, Float, Isa, bf16, f16};

const SPECIAL: [f32; 10] = [
    f32::NAN,
    -f32::NAN,
    f32::from_bits(0xff80_0001),
    f32::from_bits(0x7fff_ffff),
    f32::INFINITY,
    f32::NEG_INFINITY,
    0.0,
    -0.0,
    1e-44,
    -1e-44,
];

fn cpus() -> Vec<Cpu> {
    let cpu = |isa| Cpu::with_threads(2).unwrap().with_isa(isa).unwrap();
    Isa::supported().into_iter().map(cpu).collect()
}

fn rows(random: &mut Xoshiro256PlusPlus, count: usize, width: usize) -> Vec<f32> {
    let mut values = Vec::new();
    for row in 0..count {
        // A batch of rows takes a shorter way if none of them has anything special.
        let (kind, specials) = match row / 16 {
            1 => (*[0, 6].choose(random).unwrap(), 0),
            _ => (
                random.random_range(0..9),
                *[0, 0, 0, 1, 5].choose(random).unwrap(),
            ),
        };
        let first = values.len();
        values.extend((0..width).map(|place| {
            let spread = random.random::<f32>() * random.random::<f32>() * 8.0;
            match kind {
                0 => -spread,
                1 => spread.floor(),
                2 => 1000.0 + spread / 1000.0,
                3 => place as f32,
                4 if spread < 6.0 => f32::NEG_INFINITY,
                5 if spread < 6.0 => [0.0, -0.0, -1.0][place % 3],
                _ => spread - 2.0,
            }
        }));
        for _ in 0..specials {
            values[first + random.random_range(0..width)] = *SPECIAL.choose(random).unwrap();
        }
    }
    values
}

fn best_places(row: &[f32], k: usize) -> Vec<usize> {
    let descending =
        |a: f32, b: f32| -> Ordering { b.partial_cmp(&a).unwrap_or(b.is_nan().cmp(&a.is_nan())) };
    let mut places: Vec<_> = (0..row.len()).collect();
    places.sort_by(|&a, &b| descending(row[a], row[b]));
    places.truncate(k);
    places
}

fn check_topk<T: Float + Into<f32>>(narrow: fn(f32) -> T) {
    let (mut random, cpus) = (Xoshiro256PlusPlus::seed_from_u64(1), cpus());
    for width in [
        1, 7, 64, 65, 127, 128, 129, 640, 1000, 1030, 2100, 4096, 4100, 8192, 9000, 66_000,
    ] {
        for k in [1, 5, 16, 23, 40, 300].map(|k| width.min(k)) {
            let count = (140_000 / width).min(60);
            let src: Vec<_> = rows(&mut random, count, width)
                .into_iter()
                .map(narrow)
                .collect();
            let wide: Vec<f32> = src.iter().map(|&value| value.into()).collect();
            let expected: Vec<_> = wide
                .chunks(width)
                .flat_map(|row| best_places(row, k))
                .collect();
            for cpu in &cpus {
                let (mut values, mut indices) = (vec![narrow(7.0); count * k], vec![-1; count * k]);
                cpu.topk(&src, &mut values, &mut indices, width, k).unwrap();
                for (at, &place) in expected.iter().enumerate() {
                    assert_eq!(
                        indices[at],
                        place as i64,
                        "{k} of {width} on {}, at {at}",
                        cpu.isa()
                    );
                    let value: f32 = values[at].into();
                    assert_eq!(value.to_bits(), wide[at / k * width + place].to_bits());
                }
            }
        }
    }
}

#[test]
fn topk_equals_a_stable_sort() {
    check_topk(|value| value);
    check_topk(bf16::from_f32);
    check_topk(f16::from_f32);
}

#[test]
fn a_router_chooses_as_a_stable_sort_does_and_weighs_its_choices() {
    let (mut random, cpus) = (Xoshiro256PlusPlus::seed_from_u64(2), cpus());
    for width in [1, 4, 8, 60, 64, 65, 128, 160, 384, 1024, 1025] {
        for k in [1, 2, 4, 6, 8, 10, 12, 13].map(|k| width.min(k)) {
            let count = random.random_range(64..80);
            let logits = rows(&mut random, count, width);
            for cpu in &cpus {
                let (mut places, mut weights) = (vec![-1; count * k], vec![7.0; count * k]);
                cpu.softmax_topk(&logits, &mut places, &mut weights, width, k)
                    .unwrap();
                for (number, row) in logits.chunks(width).enumerate() {
                    let case = format!("{k} of {width} on {}, row {number}", cpu.isa());
                    let expected = best_places(row, k);
                    let power = |&place: &usize| f64::from(row[place] - row[expected[0]]).exp();
                    let sum: f64 = expected.iter().map(power).sum();
                    for (rank, place) in expected.iter().enumerate() {
                        assert_eq!(places[number * k + rank], *place as i32, "{case}");
                        let (weight, exact) =
                            (f64::from(weights[number * k + rank]), power(place) / sum);
                        assert!(
                            (weight - exact).abs() < 1e-6 || (weight.is_nan() && exact.is_nan()),
                            "{case}: {weight}, not {exact}"
                        );
                    }
                }
            }
        }
    }
}
