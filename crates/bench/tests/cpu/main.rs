//! Our CPU kernels against the references and against PyTorch, and the check against wrong kernels.

mod pytorch;
mod random_shapes;
mod transformer;
mod wrong_kernels;

use tokenroof_kernels::{Cpu, Isa};
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::selection::select;
use tokenroof_ops::tensor::Data;

/// The cases of a line such as `softmax dim_size=7,33`.
fn cases(line: &str) -> Vec<Case> {
    let mut words = line.split_whitespace();
    let operator = words.next().unwrap().to_owned();
    let settings: Vec<_> = words.map(|word| word.parse().unwrap()).collect();
    select(&[operator], &settings).unwrap().cases
}

fn cpus() -> Vec<Cpu> {
    let open = |isa| Cpu::with_threads(3).unwrap().with_isa(isa).unwrap();
    Isa::supported().into_iter().map(open).collect()
}

/// Puts awkward values into the operator's first input, `gap` elements apart.
fn sprinkle(data: &mut Data, gap: usize) {
    let awkward = [
        f64::NEG_INFINITY,
        3e4,
        f64::NAN,
        -0.0,
        f64::INFINITY,
        -2e4,
        1e-20,
        -f64::NAN,
        90.0,
    ];
    let input = &mut data.inputs.0[0];
    if input.dtype != Dtype::Int8 {
        for (at, value) in (gap / 2..input.element_count())
            .step_by(gap)
            .zip(awkward.into_iter().cycle())
        {
            input.set(at, value);
        }
    }
}

#[test]
fn standard_cases_move_the_bytes_that_their_definitions_need() {
    let expected = [
        536_870_912,
        536_870_912,
        536_870_912,
        67_239_936,
        67_239_936,
        100_794_368,
        67_108_864,
        33_718_272,
        41_943_056,
        100_745_280,
        25_477_184,
        21_020_736,
        134_219_776,
        25_166_868,
    ];
    let standard = select(&[], &[]).unwrap().cases;
    let bytes: Vec<u64> = standard
        .iter()
        .map(|case| (case.work().read_bytes + case.work().write_bytes) as u64)
        .collect();
    assert_eq!(bytes, expected);
    assert_eq!(standard[9].work().operations, 68_719_476_736.0);
}
