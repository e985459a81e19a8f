//! Every form of every operator against the references, on the emulator or, if
//! `TOKENROOF_TEST_GPU` gives its number, on a real GPU.

use std::env;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::operators;
use tokenroof_ops::tensor::{Data, Tensor};

use super::{case, emulator, target};
use crate::backend::Backend;
use crate::backend::cuda::CudaBackend;
use crate::backend::cuda::compiler::libraries;
use crate::backend::torch::Settings;

/// Between them: every type, access width and size of team, tails, and rows too wide to keep.
pub(super) const SHAPES: &[&str] = &[
    "cos batch_size=8 dim_size=1024",
    "cos dtype=f32 batch_size=3 dim_size=333",
    "sin dtype=f16 batch_size=1 dim_size=3",
    "sin dtype=f32 batch_size=2 dim_size=511",
    "exp batch_size=7 dim_size=601",
    "exp dtype=f32 batch_size=1 dim_size=1",
    "gather src_batch_size=5 dst_batch_size=9",
    "gather dtype=f32 src_batch_size=300 dst_batch_size=7 dim_size=3",
    "scatter src_batch_size=300 dst_batch_size=17 dim_size=260",
    "scatter dtype=f16 src_batch_size=30 dst_batch_size=70 dim_size=1",
    "index_add src_batch_size=9 dst_batch_size=9",
    "index_add dtype=f32 src_batch_size=300 dst_batch_size=7 dim_size=6",
    "index_add dtype=f16 src_batch_size=4 dst_batch_size=5 dim_size=9001",
    "softmax batch_size=6",
    "softmax dtype=f32 batch_size=6 dim_size=20004",
    "softmax dtype=f16 batch_size=9 dim_size=203",
    "softmax batch_size=1 dim_size=1",
    "topk batch_size=6",
    "topk dtype=f32 batch_size=6 dim_size=20001 k=128",
    "topk dtype=f16 batch_size=6 dim_size=1000 k=129",
    "topk dtype=f32 batch_size=6 dim_size=600 k=600",
    "topk batch_size=6 dim_size=7 k=7",
    "topk dtype=f16 batch_size=6 dim_size=64 k=1",
    "head_rms_norm num_tokens=7",
    "head_rms_norm dtype=f32 num_tokens=5 norm_head_start=2 norm_head_num=3 head_dim=7",
    "head_rms_norm dtype=f16 num_tokens=1 norm_head_num=2 head_dim=40000",
    "rotary_embedding q_seq_len=13",
    "rotary_embedding dtype=f32 mode=decode batch_size=5 q_seq_len=2 cache_len=3 head_dim=11 rope_offset=3 rope_dim=6",
    "rotary_embedding dtype=f16 mode=prefill_session_cache batch_size=3 q_seq_len=7 q_head_num=1 rope_offset=4 rope_dim=64",
    "store_kv_cache q_seq_len=35",
    "store_kv_cache mode=decode batch_size=2 q_seq_len=8 cache_len=4 block_size=4 head_dim=8",
    "store_kv_cache dtype=f16 mode=decode batch_size=6 q_seq_len=2 cache_len=5 kv_head_num=2 head_dim=5",
    "store_kv_cache dtype=f32 dst_dtype=f32 mode=decode batch_size=3 q_seq_len=1 kv_head_num=3 head_dim=12",
    "moe_swiglu_dynamic_quant num_tokens=24",
    "moe_swiglu_dynamic_quant dtype=f32 hidden_size=7 num_tokens=5 ep_size=1 num_shared_experts=2",
    "moe_swiglu_dynamic_quant dtype=f16 hidden_size=9002 num_tokens=8",
    "moe_scatter_dynamic_quant num_tokens=24 rank=3",
    "moe_scatter_dynamic_quant dtype=f32 hidden_size=5 num_tokens=6001 topk=3 num_experts=4 ep_size=2 rank=1",
    "moe_scatter_dynamic_quant dtype=f16 hidden_size=12 num_tokens=9 rank=5 num_shared_experts=2 sp_size=2",
    "moe_quant_group_gemm num_tokens=65 num_experts=2 topk=2 ep_size=1 hidden_size=768 new_hidden_size=256",
    "moe_quant_group_gemm dst_dtype=f32 num_tokens=259 num_experts=1 topk=1 ep_size=1 hidden_size=144 new_hidden_size=260",
    "moe_quant_group_gemm num_tokens=3 num_experts=3 topk=1 ep_size=1 hidden_size=16 new_hidden_size=7",
    "moe_quant_group_gemm dst_dtype=f16 num_tokens=8 topk=2 num_shared_experts=1 hidden_size=131 new_hidden_size=33",
];

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

struct Bench(CudaBackend);

impl Bench {
    fn open() -> Self {
        Self::emulating(emulator::HOPPER)
    }

    fn emulating(gpu: usize) -> Self {
        let backend = match env::var("TOKENROOF_TEST_GPU") {
            Ok(number) => CudaBackend::open(
                target(number.parse().unwrap()),
                libraries(&Settings::default()),
            ),
            Err(_) => emulator::open(gpu),
        };
        Self(backend.unwrap())
    }

    /// Forms run one after another on the same scratch, as they do when timed.
    fn check(&mut self, line: &str, edit: impl FnOnce(&mut Data)) {
        let case = case(line);
        let mut data = case.generate().unwrap();
        edit(&mut data);
        let mut loaded = self.0.load(&case, &data).unwrap();
        let forms = loaded.forms();
        assert!(!forms.is_empty());
        for (number, form) in forms.iter().enumerate().chain([(0, &forms[0])]) {
            let verdict = case.verify(&data, &loaded.outputs(number).unwrap(), form.precision);
            assert_eq!(verdict.failure(), None, "{line}, {:?}", form.name);
        }
    }
}

/// Checks the operators' shapes on the usual inputs, and again after `edit`.
fn check_shapes(operators: &[&str], edit: impl Fn(&mut Data)) {
    let mut bench = Bench::open();
    for operator in operators {
        let mut lines = SHAPES
            .iter()
            .filter(|line| line.split(' ').next() == Some(operator))
            .peekable();
        assert!(lines.peek().is_some());
        for line in lines {
            bench.check(line, |_| ());
            bench.check(line, &edit);
        }
    }
}

fn input<'a>(data: &'a mut Data, name: &str) -> &'a mut Tensor {
    data.inputs
        .0
        .iter_mut()
        .find(|tensor| tensor.name == name)
        .unwrap()
}

fn rewrite(tensor: &mut Tensor, mut value: impl FnMut(usize, f64) -> f64) {
    (0..tensor.element_count()).for_each(|at| tensor.set(at, value(at, tensor.at(at))));
}

/// Gives `value` each element's row, whether it is the row's middle one, and what it holds.
fn rewrite_rows(tensor: &mut Tensor, value: impl Fn(usize, bool, f64) -> f64) {
    let width = *tensor.shape.last().unwrap();
    rewrite(tensor, |at, old| {
        value(at / width, at % width == width / 2, old)
    });
}

fn random() -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(7)
}

/// Rows with a NaN, an infinity, all zeros, and values near the ends of the type's range.
fn awkward_rows(tensor: &mut Tensor, [tiny, huge]: [f64; 2]) {
    rewrite_rows(tensor, |row, middle, old| match row % 6 {
        0 if middle => NAN,
        1 if middle => INFINITY,
        2 => 0.0,
        3 => old * tiny,
        4 => old * huge,
        _ => old,
    });
}

/// Moves tokens between sequences, leaving one empty, and gives each a cache length of its own.
fn uneven_sequences(data: &mut Data) {
    if data.inputs["q_lens"].element_count() < 3
        || data.inputs["cache_lens"].at(0) < data.inputs["q_lens"].at(0)
    {
        return;
    }
    let len = data.inputs["q_lens"].at(0);
    rewrite(input(data, "q_lens"), |at, old| {
        *[old, 0.0, 2.0 * old].get(at).unwrap_or(&old)
    });
    rewrite(
        input(data, "accum_q_lens"),
        |at, old| if at == 2 { len } else { old },
    );
    rewrite(input(data, "cache_lens"), |at, old| {
        if at % 2 == 0 { old - len } else { old }
    });
}

/// Stores the experts last to first, and leaves a row that is nobody's.
fn reordered_groups(data: &mut Data) {
    let rows = data.inputs["scatter_tokens"].shape[0] as f64;
    rewrite(input(data, "experts_token_count"), |at, old| {
        if at == 0 { old - 1.0 } else { old }
    });
    for expert in 0..data.inputs["experts_token_count"].element_count() {
        let end = data.inputs["experts_token_start"].at(expert)
            + data.inputs["experts_token_count"].at(expert);
        input(data, "experts_token_start").set(expert, rows - end);
    }
}

#[test]
fn every_operator_has_shapes_here() {
    for operator in operators::STANDARD {
        assert!(
            SHAPES
                .iter()
                .any(|line| case(line).operator.name == operator.name)
        );
    }
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn elementwise_holds_at_zeros_large_angles_and_overflow() {
    check_shapes(&["cos", "sin", "exp"], |data| {
        let mut random = random();
        rewrite(input(data, "src"), |at, old| match at / 64 % 4 {
            0 => f64::from(random.random_range(-20_000..20_000)) * std::f64::consts::FRAC_PI_2,
            1 => old * 10_f64.powf(random.random_range(-40.0..38.0)),
            2 => [NAN, INFINITY, -INFINITY, 0.0, 88.8, -104.0, old][at % 7],
            _ => old * 30.0,
        });
    });
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn waves_hold_for_every_16_bit_value() {
    let mut bench = Bench::open();
    for line in [
        "cos dtype=bf16 batch_size=64",
        "sin dtype=f16 batch_size=64",
    ] {
        bench.check(line, |data| {
            let all: Vec<u16> = (0..=u16::MAX).collect();
            input(data, "src")
                .bytes_mut()
                .copy_from_slice(bytemuck::cast_slice(&all));
        });
    }
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn indexed_rows_take_duplicates_and_leave_other_rows() {
    check_shapes(&["gather", "scatter", "index_add"], |data| {
        let (mut random, index) = (random(), input(data, "index"));
        let largest = *index.elements::<i64>().iter().max().unwrap();
        rewrite(index, |_, _| {
            random.random_range(largest / 2..=largest) as f64
        });
    });
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn softmax_takes_masks_large_values_and_nan() {
    check_shapes(&["softmax"], |data| {
        rewrite_rows(input(data, "src"), |row, middle, old| match row {
            0 if !middle && old < 2.0 => -INFINITY,
            1 => old * 20.0 + 30_000.0,
            2 if middle => NAN,
            3 if middle => INFINITY,
            4 => -INFINITY,
            _ => old,
        });
    });
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn topk_takes_ties_negatives_and_nan() {
    check_shapes(&["topk"], |data| {
        rewrite_rows(input(data, "src"), |row, middle, old| match row {
            0 if middle || old > 3.0 => -NAN,
            0 if old > 2.9 => INFINITY,
            1 if old < 3.5 => 0.0_f64.copysign(old),
            2 => -old.abs() - 1.0,
            3 if !middle => -INFINITY,
            4 if old > 0.0 => NAN,
            _ => old,
        });
    });
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn head_rms_norm_takes_zeros_and_nan() {
    check_shapes(&["head_rms_norm"], |data| {
        awkward_rows(input(data, "token_data"), [1e-4, 1e4])
    });
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn rotary_embedding_follows_each_sequences_lengths() {
    check_shapes(&["rotary_embedding"], uneven_sequences);
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn the_kv_cache_follows_lengths_and_slots_and_clamps() {
    check_shapes(&["store_kv_cache"], |data| {
        uneven_sequences(data);
        let last = data.outputs["k_cache"].shape[0] as f64 - 1.0;
        rewrite(input(data, "cache_slot_ids"), |_, slot| last - slot);
        awkward_rows(input(data, "packed_qkv"), [1e-4, 1e4]);
    });
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn swiglu_follows_the_groups_and_takes_zeros_and_nan() {
    check_shapes(&["moe_swiglu_dynamic_quant"], |data| {
        reordered_groups(data);
        awkward_rows(input(data, "scatter_tokens"), [1e-17, 100.0]);
    });
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn moe_scatter_follows_any_routing_and_takes_extreme_rows() {
    check_shapes(&["moe_scatter_dynamic_quant"], |data| {
        let hidden = input(data, "hidden_states");
        awkward_rows(
            hidden,
            if hidden.dtype == Dtype::Float16 {
                [1e-4, 1e4]
            } else {
                [1e-37, 1e36]
            },
        );
        // Scatters the choices over all tokens, and sends a quarter to no expert.
        let (mut random, selected) = (random(), input(data, "selected_experts"));
        rand::seq::SliceRandom::shuffle(
            bytemuck::cast_slice_mut::<u8, i32>(selected.bytes_mut()),
            &mut random,
        );
        rewrite(
            selected,
            |_, old| if random.random_bool(0.25) { -1.0 } else { old },
        );
    });
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn the_product_holds_without_hoppers_instructions() {
    let mut bench = Bench::emulating(emulator::AMPERE);
    for line in SHAPES.iter().filter(|line| line.contains("group_gemm")) {
        bench.check(line, reordered_groups);
    }
}

const MANY_EXPERTS: &str = "moe_quant_group_gemm num_tokens=3 num_experts=70 topk=1 ep_size=1 hidden_size=1 new_hidden_size=1";

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn the_product_follows_the_groups_and_is_exact_at_the_extremes() {
    check_shapes(&["moe_quant_group_gemm"], |data| {
        reordered_groups(data);
        for name in ["scatter_tokens", "experts_weight"] {
            rewrite(
                input(data, name),
                |_, old| if old < 100.0 { -128.0 } else { 127.0 },
            );
        }
    });
    Bench::open().check(MANY_EXPERTS, |data| {
        rewrite(input(data, "experts_token_count"), |at, _| {
            f64::from([31, 32, 69].contains(&at))
        });
        rewrite(input(data, "experts_token_start"), |at, _| (at / 32) as f64);
    });
}
