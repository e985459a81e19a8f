//! The real NVRTC on the real plans.

use std::collections::HashSet;
use std::env;
use std::path::PathBuf;

use rayon::prelude::*;
use tokenroof_results::record::Bound;

use super::{case, device, operators};
use crate::backend::cuda::compiler::{Compiler, wheel_libraries};
use crate::backend::cuda::nvrtc::Target;
use crate::backend::cuda::plans::{Hardware, limits, plan};
use crate::backend::cuda::program::{Launch, Program, SOURCES};
use crate::backend::torch::Settings;

fn compiler(capability: u32) -> Compiler {
    let python = Settings {
        python: env::var_os("TOKENROOF_TEST_PYTHON").map(PathBuf::from),
        ..Settings::default()
    };
    Compiler::choose(&device(capability), wheel_libraries(&python).into_iter()).unwrap()
}

fn launches(line: &str, hardware: &Hardware) -> Vec<Launch> {
    let plan = plan(&case(line), hardware).unwrap();
    plan.variants
        .into_iter()
        .flat_map(|variant| variant.launches)
        .chain(plan.setup)
        .collect()
}

/// Compiles each program once, and wants no warning, no spill and no array in local memory.
fn compile_cleanly(compiler: &Compiler, launches: &[Launch]) {
    let programs: HashSet<&Program> = launches.iter().map(|launch| &launch.program).collect();
    let faults: Vec<String> = programs
        .into_par_iter()
        .filter_map(|program| {
            let compiled =
                compiler
                    .nvrtc
                    .compile(program, compiler.target, &["--ptxas-options=-v"]);
            let log = match compiled {
                Ok(compiled) => compiled.log,
                Err(failure) => return Some(format!("{program:?}\n{failure}")),
            };
            // The library's sine keeps a table on the stack for very large angles.
            let may_use_stack = program.file == "elementwise.cu";
            let mut reports = log.lines().filter(|line| line.contains("spill")).peekable();
            let clean = reports.peek().is_some()
                && reports.all(|report| {
                    report.contains(", 0 bytes spill stores")
                        && (may_use_stack || report.contains(" 0 bytes stack"))
                })
                && !log.contains("warning")
                && !log.contains("Performance Loss");
            (!clean).then(|| format!("{program:?}\n{log}"))
        })
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
#[ignore = "needs NVRTC; scripts/test runs it"]
fn the_standard_cases_and_the_limits_compile_cleanly_for_ampere_and_hopper() {
    let mut compiled = HashSet::new();
    for (capability, target) in [(80, "sm_80"), (90, "sm_90a")] {
        let compiler = compiler(capability);
        assert_eq!(compiler.target.to_string(), target);
        let hardware = Hardware::new(&device(capability), compiler.target);
        let loops = [Bound::Copy, Bound::Read, Bound::Compute]
            .into_iter()
            .flat_map(|limit| limits::loops(limit, &hardware, 1 << 30));
        let all: Vec<Launch> = tokenroof_ops::operators::STANDARD
            .iter()
            .flat_map(|operator| launches(operator.name, &hardware))
            .chain(loops.map(|each| each.timed))
            .collect();
        compiled.extend(all.iter().map(|launch| launch.program.file));
        compile_cleanly(&compiler, &all);
    }
    for (file, _) in SOURCES.iter().filter(|source| source.0.ends_with(".cu")) {
        assert!(compiled.contains(file), "{file}");
    }
}

/// Other types at full size, the widest rows that stay in registers, and offsets past 32 bits.
const LARGE: &[&str] = &[
    "sin dtype=f32 batch_size=1000000 dim_size=9001",
    "index_add dtype=f32 src_batch_size=2000000 dst_batch_size=3000000 dim_size=16384",
    "softmax dtype=f16 dim_size=32768",
    "topk dtype=f32 dim_size=151936 k=50",
    "moe_swiglu_dynamic_quant hidden_size=32768",
    "moe_scatter_dynamic_quant hidden_size=32768 num_shared_experts=1",
    "store_kv_cache mode=decode batch_size=4096 q_seq_len=4096 kv_head_num=8",
];

#[test]
#[ignore = "needs NVRTC; scripts/test runs it"]
fn odd_and_large_shapes_compile_cleanly() {
    let compiler = compiler(90);
    let hardware = Hardware::new(&device(90), compiler.target);
    let lines = operators::SHAPES.iter().chain(LARGE);
    let all: Vec<Launch> = lines.flat_map(|line| launches(line, &hardware)).collect();
    compile_cleanly(&compiler, &all);
}

#[test]
#[ignore = "needs NVRTC; scripts/test runs it"]
fn a_gpu_newer_than_the_compiler_gets_ptx_without_wgmma() {
    let compiler = compiler(990);
    assert!(matches!(compiler.target, Target::Portable(90..)));
    for launch in launches(
        "moe_quant_group_gemm",
        &Hardware::new(&device(990), compiler.target),
    ) {
        let image = compiler
            .nvrtc
            .compile(&launch.program, compiler.target, &[])
            .unwrap()
            .image;
        let ptx = String::from_utf8(image).unwrap();
        assert!(ptx.contains(&format!(".entry {}(", launch.kernel)) && ptx.ends_with('\0'));
        assert!(!ptx.contains("wgmma"));
    }
}

#[test]
#[ignore = "needs NVRTC; scripts/test runs it"]
fn a_failure_to_compile_comes_with_the_log() {
    let Compiler { nvrtc, target } = compiler(80);
    let failure = nvrtc
        .compile(&Program::new("gather.cu", 32), target, &[])
        .err()
        .unwrap()
        .0;
    assert!(
        failure.contains("gather.cu for sm_80") && failure.contains("\"WIDTH\" is undefined"),
        "{failure}"
    );
}
