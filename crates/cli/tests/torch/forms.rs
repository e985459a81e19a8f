//! Every form of every built-in provider against the shared reference. `bench` would pass over
//! a form that cannot run, so these go to the back end itself.

use std::collections::BTreeSet;
use std::path::PathBuf;

use tokenroof_bench::backend::{Options, Target, cpu, torch};
use tokenroof_ops::operators;
use tokenroof_ops::selection::select;

use crate::{MOCK_PYTHON, python};

/// Operators, then settings. Each line's last case is the one that is also compiled.
const ODD: &[(&str, &str)] = &[
    (
        "cos sin exp softmax",
        "dtype=f32,f16,bf16 batch_size=1,5 dim_size=1,67",
    ),
    (
        "gather scatter index_add",
        "dtype=f32,f16,bf16 src_batch_size=7,40 dst_batch_size=1,40,13 dim_size=1,24,35",
    ),
    (
        "topk",
        "dtype=f32,f16,bf16 batch_size=1,5 dim_size=67 k=1,67,9",
    ),
    (
        "rotary_embedding",
        "dtype=f32,f16,bf16 mode=decode batch_size=1,3 q_seq_len=1,5 cache_len=7 q_head_num=3 kv_head_num=2 head_dim=45 rope_offset=3 rope_dim=2,38",
    ),
    (
        "store_kv_cache",
        "dtype=f32,f16,bf16 mode=decode batch_size=1,3 q_seq_len=1,5 cache_len=7 q_head_num=3 kv_head_num=1,2 head_dim=45",
    ),
    (
        "head_rms_norm",
        "dtype=f32,f16,bf16 num_tokens=1,9 total_head_num=5 norm_head_start=0,1 norm_head_num=3 head_dim=1,37",
    ),
    (
        "moe_scatter_dynamic_quant moe_swiglu_dynamic_quant",
        "dtype=f32,f16,bf16 hidden_size=1,37 num_tokens=3,23 num_experts=15 topk=2 ep_size=3 rank=2 sp_size=2 num_shared_experts=0,2",
    ),
    (
        "moe_quant_group_gemm",
        "dst_dtype=f32,f16,bf16 hidden_size=1,37 new_hidden_size=19 num_tokens=3,23 num_experts=15 topk=2 ep_size=3 rank=2 num_shared_experts=2,0",
    ),
];

/// Other paths, and shapes of more than one cache block.
const MORE: &[(&str, &str)] = &[
    (
        "store_kv_cache",
        "dst_dtype=bf16 mode=prefill_session_cache batch_size=1,3 q_seq_len=10",
    ),
    ("store_kv_cache", "q_seq_len=8 cache_len=4 block_size=4"),
    ("store_kv_cache", "q_seq_len=4500 q_head_num=1 cache_len=3"),
    ("rotary_embedding", "q_seq_len=500 cache_len=3"),
    ("head_rms_norm", "num_tokens=600"),
    (
        "moe_scatter_dynamic_quant moe_swiglu_dynamic_quant",
        "hidden_size=4099 num_tokens=90 num_experts=2 topk=2 ep_size=1",
    ),
    (
        "moe_scatter_dynamic_quant",
        "hidden_size=8 num_tokens=4 num_experts=4 topk=3 ep_size=2",
    ),
];

/// The operators beyond the standard 14.
const TRANSFORMER: &[(&str, &str)] = &[
    (
        "log sqrt silu gelu add sub mul div cast reduce_sum reduce_max reduce_min layer_norm",
        "dtype=f32,f16,bf16 batch_size=5 dim_size=1,67",
    ),
    (
        "rms_norm",
        "dtype=f32,f16,bf16 batch_size=5 dim_size=1,67 add_residual=false,true",
    ),
    (
        "add_rms_norm swiglu scale_dynamic_quant",
        "dtype=f32,f16,bf16 num_tokens=5 hidden_size=1,67",
    ),
    ("add_rms_norm scale_dynamic_quant", "num_tokens=70"),
    ("layer_norm", "batch_size=70"),
    (
        "embedding index_select",
        "src_batch_size=7 dst_batch_size=13 dim_size=24,35",
    ),
    (
        "gemm",
        "dtype=f32,f16,bf16,float8 M=1,70 K=48 N=16 transpose_b=false,true",
    ),
    ("gemm", "dtype=int8 M=70 K=37 N=19"),
    (
        "quant_matmul",
        "dst_dtype=f32,f16,bf16 num_tokens=1,70 hidden_size=37 new_hidden_size=19",
    ),
    (
        "moe_gating_gemm",
        "dtype=f32,f16,bf16 num_tokens=5 hidden_size=37 num_experts=19",
    ),
    (
        "flash_attention",
        "dtype=f32,f16,bf16 cache_dtype=same,int8 mode=decode batch_size=2 q_seq_len=1,3,19 cache_len=0,7 block_size=0,4 q_head_num=6 kv_head_num=2 head_dim=24",
    ),
    (
        "moe_softmax_topk",
        "num_tokens=9 num_experts=19 topk=1,5 compute_mode=pre-softmax,post-softmax",
    ),
    (
        "moe_gather",
        "dtype=f32,f16,bf16 hidden_size=37 num_tokens=23 num_experts=15 topk=2 ep_size=3 rank=2 num_shared_experts=0,2",
    ),
];

/// Returns what was checked, as `operator provider form`.
fn check(
    backend: &str,
    python: PathBuf,
    providers: &[&str],
    shapes: &[(&str, &str)],
    only_last: bool,
) -> BTreeSet<String> {
    let options = Options {
        threads: Some(1),
        torch: torch::Settings {
            python: Some(python),
            providers: providers.iter().map(|name| name.parse().unwrap()).collect(),
            ..Default::default()
        },
        ..Default::default()
    };
    let mut backend = backend.parse::<Target>().unwrap().open(&options).unwrap();
    let mut checked = BTreeSet::new();
    for (operators, settings) in shapes {
        let settings: Vec<_> = settings
            .split(' ')
            .map(|text| text.parse().unwrap())
            .collect();
        for operator in operators.split(' ') {
            let cases = select(&[operator.to_owned()], &settings).unwrap().cases;
            for case in &cases[if only_last { cases.len() - 1 } else { 0 }..] {
                let data = case.generate().unwrap();
                let mut loaded = backend.load(case, &data).unwrap();
                for (number, form) in loaded.forms().into_iter().enumerate() {
                    let name = format!(
                        "{operator} {} {}",
                        form.provider,
                        form.name.unwrap_or_default()
                    );
                    let wrong = match loaded.outputs(number) {
                        Ok(results) => case.verify(&data, &results, form.precision).failure(),
                        Err(failure) => Some(failure.0),
                    };
                    // On several copies, a compiled form must not compile again.
                    let wrong = wrong.or_else(|| {
                        only_last
                            .then(|| loaded.sample(number).err())?
                            .map(|failure| failure.0)
                    });
                    assert_eq!(wrong, None, "{name} at {:?}", case.arguments);
                    checked.insert(name);
                }
            }
        }
    }
    checked
}

/// Each of our own kernels has PyTorch's to be compared with.
fn with_our_kernel() -> usize {
    let names: Vec<_> = operators::ALL.iter().map(|it| it.name.to_owned()).collect();
    let cases = select(&names, &[]).unwrap().cases;
    cases.into_iter().filter(cpu::has_kernel).count()
}

fn operators_of(checked: &BTreeSet<String>, provider: &str) -> usize {
    let has = |operator: &str| {
        checked
            .iter()
            .any(|name| name.starts_with(&format!("{operator} {provider} ")))
    };
    operators::ALL
        .iter()
        .filter(|operator| has(operator.name))
        .count()
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn eager_and_plain_forms_are_right_on_the_host() {
    let checked = check(
        "torch:cpu",
        python(),
        &["eager", "plain"],
        &[ODD, MORE, TRANSFORMER].concat(),
        false,
    );
    assert_eq!(
        (
            operators_of(&checked, "eager"),
            operators_of(&checked, "plain")
        ),
        (with_our_kernel(), 10)
    );
    assert!(
        checked.contains("scatter eager wide index_put_")
            && checked.contains("scatter eager last writer")
    );
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn the_forms_for_accelerators_are_right_when_run_on_the_host() {
    let checked = check(
        "torch:hpu",
        MOCK_PYTHON.into(),
        &["eager"],
        &[ODD, MORE, TRANSFORMER].concat(),
        false,
    );
    assert_eq!(operators_of(&checked, "eager"), with_our_kernel());
    for form in [
        "moe_quant_group_gemm eager int8 mm",
        "moe_quant_group_gemm eager bfloat16 mm",
        "rotary_embedding eager bfloat16",
        "head_rms_norm eager rms_norm",
    ] {
        assert!(checked.contains(form), "{form}");
    }
}

#[test]
#[ignore = "needs PyTorch and a C++ compiler; scripts/test runs it"]
fn compiled_forms_are_right_and_compile_only_once() {
    let permutation = ("scatter", "src_batch_size=9 dst_batch_size=9 dim_size=35");
    let checked = check(
        "torch:cpu",
        python(),
        &["compile"],
        &[
            ODD,
            &[
                permutation,
                ("add_rms_norm swiglu", "num_tokens=5 hidden_size=67"),
            ],
        ]
        .concat(),
        true,
    );
    assert_eq!(operators_of(&checked, "compile"), 16);
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn the_published_tables_index_add_needs_nothing_that_gaudis_bridge_refuses() {
    let shapes = [("index_add", "src_batch_size=7 dst_batch_size=5 dim_size=8")];
    let checked = check("torch:hpu", MOCK_PYTHON.into(), &["plain"], &shapes, false);
    assert_eq!(operators_of(&checked, "plain"), 1);
}
