//! The settings worth timing against a command.

use tokenroof_llama::command::{CommandLine, Setting};
use tokenroof_llama::flags::{Knob, USUAL_MICRO_BATCH};
use tokenroof_llama::kv_type::KvType;
use tokenroof_trace::{Machine, Phase};

use crate::diff::Profile;

/// `-ngl` for every layer of any model.
const ALL_LAYERS: u32 = 999;

/// Each changes one thing about the run that `baseline` shows. `placement` is a plan's advice.
pub fn candidates(
    command: &CommandLine,
    baseline: &Profile,
    machine: &Machine,
    placement: Vec<Setting>,
) -> Vec<Vec<Setting>> {
    let prompt = baseline.phases.get(&Phase::Prompt);
    let main = baseline.phases.get(&Phase::Generate);
    let Some(setup) = main.or(baseline.phases.values().next()).map(|it| &it.setup) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    let mut add = |settings: &[Option<Setting>]| {
        found.extend(settings.iter().cloned().collect::<Option<Vec<_>>>());
    };
    if !placement.is_empty() {
        add(&Vec::from_iter(placement.into_iter().map(Some)));
    } else if setup.on_gpu && !setup.all_on_gpu {
        add(&[command.setting(Knob::GpuLayers, ALL_LAYERS)]);
    }
    for threads in thread_counts(machine) {
        if !setup.all_on_gpu && Some(threads) != setup.threads {
            add(&[command.setting(Knob::Threads, threads)]);
        }
    }
    if let Some(prompt) = prompt {
        let (current, largest) = (command.micro_batch(), u64::from(prompt.setup.largest_batch));
        if largest >= current {
            let larger = current.saturating_mul(4).max(USUAL_MICRO_BATCH);
            let mut settings = vec![command.setting(Knob::MicroBatch, larger)];
            if command.batch() < larger {
                settings.push(command.setting(Knob::Batch, larger));
            }
            add(&settings);
        }
        if largest > USUAL_MICRO_BATCH / 2 {
            add(&[command.setting(Knob::MicroBatch, (largest / 4).next_power_of_two())]);
        }
    }
    let mut stored_as = setup.kv_types.iter().flat_map(|name| name.parse());
    let quantised = stored_as.any(KvType::is_quantised);
    if !quantised {
        add(&[command.flash_attention(!setup.flash_attention)]);
    }
    let other = if quantised { KvType::F16 } else { KvType::Q8_0 };
    let types = [Knob::KeyType, Knob::ValueType].map(|knob| command.setting(knob, other.name()));
    // llama.cpp quantises values only under flash attention.
    let values_too = setup.flash_attention || quantised;
    add(if values_too { &types } else { &types[..1] });
    found
}

/// One for each core is the usual best. Fewer can win where memory is the limit or cores are
/// unequal, and every hardware thread where arithmetic is.
fn thread_counts(machine: &Machine) -> Vec<u32> {
    let logical = machine.logical_cpus.unwrap_or(1);
    let cores = machine.physical_cores.unwrap_or(logical).min(logical);
    let mut counts = vec![cores / 2, cores, logical];
    counts.retain(|&count| count > 0);
    counts.dedup();
    counts
}
