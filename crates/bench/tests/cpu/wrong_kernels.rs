//! A wrong output must come out as a failure, never as a time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokenroof_bench::backend::cpu::{has_kernel, run_once};
use tokenroof_bench::backend::{Backend, Failure, Form, Loaded};
use tokenroof_bench::runner::run_case;
use tokenroof_kernels::Cpu;
use tokenroof_ops::case::Case;
use tokenroof_ops::check::Status;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::tensor::{Data, Tensors};
use tokenroof_results::record::{Bound, Description, Machine, Record};

use crate::cases;

const SMALL: [&str; 39] = [
    "cos batch_size=3 dim_size=50",
    "sin batch_size=3 dim_size=50",
    "exp batch_size=3 dim_size=50",
    "gather src_batch_size=5 dst_batch_size=7 dim_size=9",
    "scatter src_batch_size=5 dst_batch_size=7 dim_size=9",
    "index_add src_batch_size=7 dst_batch_size=7 dim_size=9",
    "softmax batch_size=2 dim_size=90",
    "topk batch_size=2 dim_size=90 k=4",
    "rotary_embedding q_seq_len=3 q_head_num=1 head_dim=12 rope_dim=8",
    "moe_quant_group_gemm num_tokens=16 hidden_size=40 new_hidden_size=9",
    "moe_scatter_dynamic_quant num_tokens=16 hidden_size=20",
    "moe_swiglu_dynamic_quant num_tokens=16 hidden_size=20",
    "head_rms_norm num_tokens=2 norm_head_num=3 head_dim=9",
    "store_kv_cache q_seq_len=3 cache_len=2 head_dim=12",
    "rms_norm batch_size=3 dim_size=20",
    "layer_norm batch_size=3 dim_size=20",
    "silu batch_size=3 dim_size=20",
    "gelu batch_size=3 dim_size=20",
    "add batch_size=3 dim_size=20",
    "sub batch_size=3 dim_size=20",
    "mul batch_size=3 dim_size=20",
    "div batch_size=3 dim_size=20",
    "log batch_size=3 dim_size=20",
    "sqrt batch_size=3 dim_size=20",
    "reduce_sum batch_size=3 dim_size=20",
    "reduce_max batch_size=3 dim_size=20",
    "reduce_min batch_size=3 dim_size=20",
    "cast batch_size=3 dim_size=20",
    "add_rms_norm num_tokens=3 hidden_size=20",
    "swiglu num_tokens=3 hidden_size=20",
    "scale_dynamic_quant num_tokens=3 hidden_size=20",
    "embedding src_batch_size=5 dst_batch_size=7 dim_size=9",
    "index_select src_batch_size=5 dst_batch_size=7 dim_size=9",
    "gemm M=63 K=5 N=2",
    "flash_attention q_seq_len=15 cache_len=2 q_head_num=2 head_dim=4",
    "moe_gating_gemm num_tokens=3 hidden_size=20 num_experts=5",
    "moe_softmax_topk num_tokens=5",
    "moe_gather num_tokens=16 hidden_size=5",
    "quant_matmul num_tokens=63 hidden_size=9 new_hidden_size=2",
];

#[test]
fn any_one_wrong_element_of_any_output_is_caught() {
    let cpu = Cpu::new().unwrap();
    let standard = tokenroof_ops::operators::ALL
        .iter()
        .flat_map(|it| cases(it.name));
    assert_eq!(SMALL.len(), standard.filter(has_kernel).count());
    for case in SMALL.into_iter().flat_map(cases) {
        let data = case.generate().unwrap();
        let mut results = run_once(&cpu, &case, &data).unwrap();
        for output in 0..results.0.len() {
            for at in 0..results.0[output].element_count() {
                let right = results.0[output].at(at);
                let wrongs = match results.0[output].dtype {
                    Dtype::Int8 => vec![right - 3.0_f64.copysign(right)],
                    Dtype::Int32 | Dtype::Int64 => vec![right + 1000.0],
                    _ => vec![
                        right * 1.03 + 1e-4_f64.copysign(right),
                        f64::NAN,
                        f64::INFINITY,
                    ],
                };
                for wrong in wrongs {
                    results.0[output].set(at, wrong);
                    let verdict = case.verify(&data, &results, Dtype::Float32);
                    assert!(
                        verdict.failure().is_some(),
                        "{}: {wrong} passed for {right}",
                        case.operator.name
                    );
                }
                results.0[output].set(at, right);
            }
        }
        assert_eq!(case.verify(&data, &results, Dtype::Float32).failure(), None);
    }
}

type Kernel = fn(&Case, &Data) -> Tensors;

/// A back end whose runs take 100 µs at 1 GB/s, with whatever kernel it is given.
struct Scripted(Description, Kernel);

struct ScriptedCase<'a>(Kernel, &'a Case, &'a Data);

impl Backend for Scripted {
    fn description(&self) -> &Description {
        &self.0
    }

    fn providers(&self, _: &Case) -> Vec<String> {
        vec!["script".into()]
    }

    fn host_bytes(&self, _: &Case) -> f64 {
        0.0
    }

    fn load<'a>(
        &'a mut self,
        case: &'a Case,
        data: &'a Data,
    ) -> Result<Box<dyn Loaded + 'a>, Failure> {
        Ok(Box::new(ScriptedCase(self.1, case, data)))
    }
}

impl Loaded for ScriptedCase<'_> {
    fn forms(&self) -> Vec<Form> {
        vec![Form {
            provider: "script".into(),
            name: None,
            precision: Dtype::Float32,
            timer: String::new(),
            mode: String::new(),
        }]
    }

    fn outputs(&mut self, _: usize) -> Result<Tensors, Failure> {
        Ok(self.0(self.1, self.2))
    }

    fn sample(&mut self, _: usize) -> Result<Duration, Failure> {
        Ok(Duration::from_micros(100))
    }

    fn probe(&mut self, _: Bound) -> Result<f64, Failure> {
        Ok(1e9)
    }
}

fn run(line: &str, kernels: &[Kernel]) -> Vec<Record> {
    run_on("none", line, kernels)
}

/// The host's name is empty.
fn run_on(device: &str, line: &str, kernels: &[Kernel]) -> Vec<Record> {
    let description = Description {
        name: "script".into(),
        device: device.into(),
        machine: Machine::default(),
    };
    let backend = |&kernel| Box::new(Scripted(description.clone(), kernel)) as Box<dyn Backend>;
    run_case(
        &cases(line)[0],
        &mut kernels.iter().map(backend).collect::<Vec<_>>(),
        Duration::ZERO,
        &AtomicBool::default(),
        &mut |_| (),
    )
}

fn right(case: &Case, data: &Data) -> Tensors {
    run_once(&Cpu::new().unwrap(), case, data).unwrap()
}

/// The usual mistake: pairs of products summed in 16 bits, as `vpmaddubsw` does.
fn saturating_product(case: &Case, data: &Data) -> Tensors {
    let (depth, width) = (
        case.args().count("hidden_size"),
        case.args().count("new_hidden_size"),
    );
    let (x, weights) = (
        &data.inputs["scatter_tokens"],
        &data.inputs["experts_weight"],
    );
    let mut results = right(case, data);
    for at in 0..results.0[0].element_count() {
        let (row, column) = (at / width, at % width);
        let biased =
            |level: usize| (x.at(row * depth + level) + 128.0) * weights.at(level * width + column);
        let pairs = (0..depth)
            .step_by(2)
            .map(|level| (biased(level) + biased(level + 1)).clamp(-32_768.0, 32_767.0));
        let bias: f64 = (0..depth)
            .map(|level| 128.0 * weights.at(level * width + column))
            .sum();
        let scale =
            data.inputs["per_token_scale"].at(row) * data.inputs["experts_scale"].at(column);
        results.0[0].set(at, (pairs.sum::<f64>() - bias) * scale);
    }
    results
}

#[test]
fn a_saturating_product_gets_no_time_and_a_right_one_beside_it_does() {
    let line =
        "moe_quant_group_gemm num_tokens=64 topk=1 num_experts=8 hidden_size=64 new_hidden_size=64";
    let [wrong, right] = run(line, &[saturating_product, right]).try_into().unwrap();
    assert_eq!(wrong.check.unwrap().status, Status::Fail);
    assert!(wrong.error.unwrap().starts_with("wrong output: y["));
    assert_eq!(
        (wrong.targets, wrong.spread, wrong.roofline),
        (None, None, None)
    );

    assert_eq!(right.check.unwrap().status, Status::Pass);
    assert_eq!(right.targets.unwrap().latency_us, 100.0);
    // 65,536 operations at a thousand million a second.
    let roofline = right.roofline.unwrap();
    assert_eq!(
        (roofline.bound, roofline.fraction),
        (Bound::Compute, 0.65536)
    );
}

#[test]
fn arithmetic_bounds_a_function_on_the_host_alone() {
    let roofline = |device| {
        let record = run_on(device, "exp batch_size=4 dim_size=1000", &[right]).remove(0);
        record.roofline.map(|it| (it.bound, it.latency_us))
    };
    // Five multiply-adds an element are ten operations, against four bytes.
    assert_eq!(roofline(""), Some((Bound::Arithmetic, 40.0)));
    assert_eq!(roofline("card"), Some((Bound::Copy, 16.0)));
}

#[test]
fn a_kernel_that_writes_nothing_is_caught() {
    let nothing: Kernel = |case, _| case.generate().unwrap().outputs;
    let many_duplicates = [
        "index_add dst_batch_size=64 dim_size=8",
        "index_add dst_batch_size=1 dim_size=8",
    ];
    for line in SMALL.into_iter().chain(many_duplicates) {
        assert_eq!(
            run(line, &[nothing])[0].check.as_ref().unwrap().status,
            Status::Fail,
            "{line}"
        );
    }
}

#[test]
fn a_kernel_that_is_right_only_once_is_caught() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let stale: Kernel = |case, data| {
        if HAS_RUN.swap(true, Ordering::Relaxed) {
            case.generate().unwrap().outputs
        } else {
            right(case, data)
        }
    };
    let [record] = run(SMALL[0], &[stale]).try_into().unwrap();
    assert!(
        record
            .error
            .unwrap()
            .ends_with("though its first run was right")
    );
    assert_eq!(
        (record.targets, record.check.unwrap().status),
        (None, Status::Fail)
    );
}

#[test]
fn a_quantiser_that_rounds_toward_zero_is_caught() {
    let truncating: Kernel = |case, data| {
        let (mut results, t) = (right(case, data), &data.inputs);
        for column in 0..64 {
            let value = t["hidden_states"].at(column)
                * t["moe_weights"].at(0)
                * t["smooth_scale"].at(column);
            let quantized = value / results["scatter_per_token_scale"].at(0);
            results.0[0].set(column, quantized.trunc());
        }
        results
    };
    let [record] = run(
        "moe_scatter_dynamic_quant num_tokens=8 hidden_size=64",
        &[truncating],
    )
    .try_into()
    .unwrap();
    assert_eq!(record.check.unwrap().status, Status::Fail);
}

#[test]
fn a_time_that_memory_does_not_allow_is_a_failure() {
    // A megabyte in 100 µs, at 1 GB/s.
    let [record] = run("cos batch_size=250 dim_size=1000", &[right])
        .try_into()
        .unwrap();
    assert!(
        record
            .error
            .unwrap()
            .starts_with("ran 10 times as fast as memory allows")
    );
    assert_eq!(record.targets, None);
}

/// Each runs our kernel on inputs that were changed to stand for a usual mistake.
#[test]
fn usual_mistakes_are_caught_even_at_reduced_precision() {
    fn overwrite(data: &mut Data, name: &str, change: impl Fn(usize, f64) -> f64) {
        let tensor = data
            .inputs
            .0
            .iter_mut()
            .find(|tensor| tensor.name == name)
            .unwrap();
        (0..tensor.element_count()).for_each(|at| tensor.set(at, change(at, tensor.at(at))));
    }
    type Mistake = (&'static str, &'static str, fn(usize, f64) -> f64);
    let attention = "flash_attention q_seq_len=20 cache_len=2000 q_head_num=2 head_dim=32 block_size=505 cache_dtype=int8";
    let mistakes: [Mistake; 6] = [
        // The mask is off by one, the table is ignored, a scale is ignored.
        (attention, "cache_lens", |_, len| len - 1.0),
        (attention, "block_table", |at, _| at as f64),
        (attention, "v_scale", |_, _| 80.0),
        // The last of 4096 terms is dropped.
        ("gemm M=4 K=4096 N=200", "a", |at, value| {
            if at % 4096 == 4095 { 0.0 } else { value }
        }),
        // The bias is off.
        (
            "layer_norm batch_size=1 dim_size=16384",
            "bias",
            |_, bias| bias + 0.5,
        ),
        (
            "moe_gather num_tokens=16 hidden_size=8",
            "scatter_token_weight",
            |_, _| 1.0,
        ),
    ];
    for (line, name, change) in mistakes {
        let case = &cases(line)[0];
        let (data, mut changed) = (case.generate().unwrap(), case.generate().unwrap());
        overwrite(&mut changed, name, change);
        let fails = |from| {
            case.verify(&data, &right(case, from), Dtype::Bfloat16)
                .failure()
                .is_some()
        };
        assert_eq!(
            (fails(&data), fails(&changed)),
            (false, true),
            "{line}: {name}"
        );
    }
}
