//! Opening a GPU, laps, limits and failures, against the emulated driver.

use std::iter;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokenroof_results::record::Bound;

use super::emulator::{self, AMPERE, HOPPER, TURING};
use super::{case, target};
use crate::backend::cuda::CudaBackend;
use crate::backend::{Backend, Rotation};
use crate::runner::run_case;

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn two_gpus_take_turns_and_only_the_timed_runs_count() {
    let mut backends: Vec<Box<dyn Backend>> = [HOPPER, AMPERE]
        .map(|number| Box::new(emulator::open(number).unwrap()) as _)
        .into();
    let case = case("index_add src_batch_size=8 dst_batch_size=8 dim_size=64");
    let rotation = Rotation::on_gpu(&case, 1024);
    assert!(rotation.lead_in > 0 && rotation.timed_runs() > 1);
    let records = run_case(
        &case,
        &mut backends,
        Duration::ZERO,
        &AtomicBool::default(),
        &mut |_| (),
    );
    let expected = [
        ("cuda:0", "Emulated Hopper", "sm_90a"),
        ("cuda:1", "Emulated Ampere", "sm_86"),
    ];
    assert_eq!(records.len(), expected.len());
    for (record, (backend, device, isa)) in records.into_iter().zip(expected) {
        assert_eq!(record.error, None);
        assert_eq!(
            [record.backend, record.sku_name, record.provider],
            [backend, device, "tokenroof"]
        );
        assert_eq!(record.machine.unwrap().isa.unwrap(), isa);
        // Each emulated kernel takes a millisecond: two for a run, and one over 32 KiB for a limit.
        assert_eq!(record.targets.unwrap().latency_us, 2000.0);
        let limits = record.roofline.unwrap().limits;
        assert_eq!(
            (limits.read_gb_per_s, limits.copy_gb_per_s),
            (0.032768, 0.065536)
        );
    }
    drop(backends);
    assert_eq!(emulator::count("allocations"), 0);
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn the_int8_peak_counts_what_the_tensor_cores_did() {
    for number in [HOPPER, AMPERE] {
        let mut backend = emulator::open(number).unwrap();
        let probe = backend
            .limits
            .probe(&mut backend.gpu, Bound::Compute)
            .unwrap();
        let before = emulator::count("multiply_adds");
        let per_millisecond = (probe.rate().unwrap() / 1e3).round() as u64;
        // Two operations to a multiply-add, but only the second of two launches is timed.
        assert_eq!(per_millisecond, emulator::count("multiply_adds") - before);
    }
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn a_case_too_large_for_the_gpu_fails_alone() {
    let mut backends: [Box<dyn Backend>; 1] = [Box::new(emulator::open(AMPERE).unwrap())];
    let mut error = |line| {
        run_case(
            &case(line),
            &mut backends,
            Duration::ZERO,
            &AtomicBool::default(),
            &mut |_| (),
        )
        .remove(0)
        .error
    };
    let too_large = error("gather src_batch_size=1 dst_batch_size=16384 dtype=f32").unwrap();
    assert!(
        too_large.starts_with("needs 67.2 MB of GPU memory") && too_large.contains("--set"),
        "{too_large}"
    );
    assert_eq!(error("gather src_batch_size=4 dst_batch_size=4"), None);
}

#[test]
#[ignore = "needs a C++ compiler; scripts/test runs it"]
fn whatever_is_missing_is_named_with_its_fix() {
    let says = |opened: Result<CudaBackend, _>, parts: [&str; 2]| {
        let crate::backend::Failure(message) = opened.err().unwrap();
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    };
    says(emulator::open(3), ["no cuda:3", "cuda:1 (Emulated Ampere)"]);
    says(
        emulator::open(TURING),
        ["Emulated Turing has 7.5", "torch:cuda"],
    );
    says(
        CudaBackend::open(target(HOPPER), iter::empty()),
        ["none was found", "pip install \"nvidia-cuda-nvrtc<14\""],
    );
    let not_a_library = tempfile::NamedTempFile::new().unwrap();
    says(
        CudaBackend::open(target(HOPPER), iter::once(not_a_library.path().into())),
        ["cannot be loaded", "CUDA_HOME"],
    );
    for (version, status, parts) in [
        (
            12_040,
            0,
            [
                "13.0, newer than the driver's CUDA 12.4",
                "nvidia-cuda-nvrtc-cu12<12.5",
            ],
        ),
        (11_080, 0, ["supports CUDA 11.8", "525"]),
        (13_000, 100, ["finds no GPU", "CUDA_VISIBLE_DEVICES"]),
        (13_000, 34, ["stub", "LD_LIBRARY_PATH"]),
        (13_000, 803, ["SYSTEM_DRIVER_MISMATCH", "nvidia-smi"]),
    ] {
        emulator::set_driver(version, status);
        says(emulator::open(HOPPER), parts);
    }
}
