//! Models that are not in memory.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use tokenroof_trace::{Phase, Step};

use crate::llama;
use crate::support::{command, completion, record, succeed};

/// 45 MB, beside which the odd page of a library that is read from disk too does not matter.
fn own_model() -> (TempDir, PathBuf, u64) {
    let folder = llama::folder();
    let path = folder.path().join("m.gguf");
    llama::write_model(&path, &["--width", "384"]);
    let len = fs::metadata(&path).unwrap().len();
    (folder, path, len)
}

fn missed(step: &Step) -> u64 {
    step.misses
        .as_ref()
        .unwrap()
        .iter()
        .map(|miss| miss.bytes)
        .sum()
}

fn assert_misses_add_up(steps: &[&Step], at_least: u64) {
    let disk: u64 = steps.iter().map(|step| step.disk_bytes.unwrap()).sum();
    let missed: u64 = steps.iter().map(|step| missed(step)).sum();
    assert!(
        missed >= at_least && missed.abs_diff(disk) < disk / 20,
        "{missed} missed, {disk} read"
    );
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_cold_file_is_read_while_it_is_loaded() {
    let (_folder, model, len) = own_model();
    let mut command = completion(&model, 2);
    // Fitting would read the start of the file before the load that counts.
    command.args(["--fit", "off"]);
    let (warm, _) = record("", &command);
    assert!(warm.steps.iter().all(|step| missed(step) == 0));

    let (cold, _) = record("--cold", &command);
    assert_misses_add_up(&cold.in_phase(Phase::Load), len * 99 / 100);
    assert_eq!(cold.info.loads[0].disk_bytes, cold.steps[0].disk_bytes);
    let tensors = &cold.info.models[0].tensors;
    let slices: u32 = tensors
        .iter()
        .map(|tensor| tensor.experts.unwrap_or(1))
        .sum();
    assert_eq!(
        cold.steps[0].misses.as_ref().unwrap().len(),
        slices as usize
    );
    assert!(
        cold.counted()
            .all(|step| missed(step) == 0 && step.resident_bytes == Some(len))
    );
}

/// Generates, evicts the model as a shortage of memory would, and generates again.
const EVICTING: &str = "import ctypes, llama_cpp, mmap, os, sys
path = os.path.realpath(sys.argv[1])
model = llama_cpp.Llama(path, n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False)
for token in [270, 271]:
    model.eval([token])
file = os.open(path, os.O_RDONLY)
os.fdatasync(file)
for line in open('/proc/self/maps'):
    if line.rstrip().endswith(path):
        start, end = (int(address, 16) for address in line.split()[0].split('-'))
        for advice in [mmap.MADV_DONTNEED, getattr(mmap, sys.argv[2])]:
            ctypes.CDLL(None).madvise(ctypes.c_size_t(start), ctypes.c_size_t(end - start), advice)
os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
for token in range(272, 280):
    model.eval([token])";

#[test]
#[ignore = "needs llama-cpp-python; scripts/test runs it"]
fn misses_name_the_experts_that_came_from_disk() {
    let (_folder, model, len) = own_model();
    let evicting = |advice| {
        let mut python = command(llama::tool("TOKENROOF_TEST_LLAMA_PYTHON"), "-c");
        python.arg(EVICTING).arg(&model).arg(advice);
        python
    };
    succeed(&mut evicting("MADV_NORMAL"));
    let (ahead, _) = record("", &evicting("MADV_NORMAL"));
    assert_misses_add_up(&ahead.in_phase(Phase::Generate)[2..], len / 4);

    // Without readahead, a step misses just what it is the first to read.
    let (exact, _) = record("", &evicting("MADV_RANDOM"));
    let steps = exact.in_phase(Phase::Generate);
    assert_misses_add_up(&steps[2..], len / 4);
    assert_eq!((missed(steps[1]), steps[1].resident_bytes), (0, Some(len)));
    assert!(steps[2].resident_bytes < Some(len / 2) && steps[2].major_faults > Some(0));
    let (mut seen, mut accesses) = (BTreeSet::new(), Vec::new());
    for step in &steps[2..] {
        step.accesses(&exact.info, &mut accesses);
        let experts = accesses
            .iter()
            .filter_map(|access| Some((access.tensor, access.expert?)));
        let new: BTreeSet<_> = experts.filter(|&expert| seen.insert(expert)).collect();
        // A slice shares a page with each neighbour.
        let misses = step
            .misses
            .iter()
            .flatten()
            .filter(|miss| miss.bytes > 1 << 17);
        assert_eq!(
            misses
                .filter_map(|miss| Some((miss.tensor, miss.expert?)))
                .collect::<BTreeSet<_>>(),
            new
        );
    }
}
