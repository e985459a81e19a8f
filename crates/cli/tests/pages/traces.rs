//! Traces that no llama.cpp would make on request.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::sync::Arc;

use tokenroof_testkit::synthetic::Synthetic;
use tokenroof_trace::{
    End, Fact, Load, Miss, Phase, Speeds, Step, ThreadSpeeds, Timer, Timing, Writer,
};

/// `page/tests/support.js` has the same.
const HOSTILE: &str = "</script><img src=x onerror=alert(1)>";
/// The synthetic model's `blk.0.attn_q.weight` and `blk.0.ffn_gate_exps.weight`.
const DENSE_TENSOR: usize = 1;
const EXPERT_TENSOR: usize = 6;

pub(crate) fn small() -> Synthetic {
    Synthetic {
        layers: 4,
        experts: 16,
        experts_per_token: 2,
        generated_tokens: 60,
        seed: 1,
    }
}

/// With hostile names, in a folder that must not show, and changed step by step by `edit`.
pub(crate) fn write(path: &Path, trace: Synthetic, edit: impl FnMut(&mut Step)) {
    write_after(None, path, trace, edit);
}

/// After a load that took `duration_ns` and read nothing from disk.
pub(crate) fn write_loaded(path: &Path, duration_ns: u64, mut edit: impl FnMut(&mut Step)) {
    let load = Load {
        process: 0,
        model: 0,
        time_ns: 0,
        duration_ns,
        major_faults: Some(0),
        disk_bytes: Some(0),
    };
    write_after(Some(load), path, small(), |step| {
        edit(step);
        step.time_ns += duration_ns;
    });
}

fn write_after(load: Option<Load>, path: &Path, trace: Synthetic, mut edit: impl FnMut(&mut Step)) {
    let mut writer = Writer::new(BufWriter::new(File::create(path).unwrap())).unwrap();
    for mut fact in trace.facts().into_iter().chain(load.map(Fact::Load)) {
        if let Fact::Model(model) = &mut fact {
            model.name = Some(HOSTILE.to_owned());
            model.tensors[DENSE_TENSOR].name = HOSTILE.to_owned();
            model.files[0].path = "/private/folder/synthetic.gguf".to_owned();
        }
        writer.fact(&fact).unwrap();
    }
    for mut step in trace.steps() {
        edit(&mut step);
        writer.step(&step).unwrap();
    }
    let speeds = Speeds {
        memory_bytes_per_second: Some(40e9),
        disk_bytes_per_second: Some(2e9),
        disk_scattered_bytes_per_second: Some(1e9),
        disk_latency_ns: Some(100e3),
        by_threads: vec![ThreadSpeeds {
            threads: 2,
            memory_bytes_per_second: Some(40e9),
            ..ThreadSpeeds::default()
        }],
        ..Speeds::default()
    };
    let end = End {
        speeds,
        ..End::default()
    };
    writer.fact(&Fact::End(end)).unwrap();
    writer.flush().unwrap();
}

/// The first expert that the first layer chose came from disk.
pub(crate) fn with_a_miss(step: &mut Step) {
    let expert = step.routing[0].experts[0];
    let miss = Miss {
        model: 0,
        tensor: EXPERT_TENSOR as u32,
        expert: Some(expert),
        file_offset: 0,
        bytes: 4096 * u64::from(1 + expert),
    };
    step.disk_bytes = Some(miss.bytes);
    step.resident_bytes = Some(100_000_000);
    step.misses = Some(vec![miss]);
}

/// The first step is a warm-up that reads 300 MB, and the process reads 1 MB more than the others miss.
pub(crate) fn cold(step: &mut Step) {
    if step.phase == Phase::Prompt {
        (step.phase, step.disk_bytes) = (Phase::Warmup, Some(300_000_000));
    } else {
        with_a_miss(step);
        step.disk_bytes = step.disk_bytes.map(|bytes| bytes + 1_000_000);
    }
}

/// The layers run on a GPU, each operator after a gap. Half of the gaps is uploads.
pub(crate) fn offloaded(step: &mut Step) {
    const GAP_NS: u64 = 4000;
    let mut gaps_ns = 0;
    let nodes = Arc::make_mut(&mut step.graph).nodes.iter_mut();
    for (node, timing) in nodes.zip(&mut step.timings) {
        if node.layer.is_some() {
            node.backend = "Vulkan0".to_owned();
            gaps_ns += GAP_NS;
        }
        if let Timing::Measured { start_ns, .. } = timing {
            *start_ns += gaps_ns;
        }
    }
    step.timers = vec![("Vulkan0".to_owned(), Timer::Timestamps)];
    step.upload_ns = gaps_ns / 2;
    step.duration_ns += gaps_ns;
    step.time_ns *= 2;
}

/// Half the threads, and twice the time.
pub(crate) fn on_one_thread(step: &mut Step) {
    step.threads = Some(1);
    step.time_ns *= 2;
    step.duration_ns *= 2;
    for timing in &mut step.timings {
        if let Timing::Measured {
            start_ns,
            duration_ns,
        } = timing
        {
            *start_ns *= 2;
            *duration_ns *= 2;
        }
    }
}

/// On a back end that shows neither times nor routing.
pub(crate) fn unobserved(step: &mut Step) {
    for node in &mut Arc::make_mut(&mut step.graph).nodes {
        node.backend = "Vulkan0".to_owned();
    }
    step.timings.fill(Timing::NotMeasured);
    for routing in &mut step.routing {
        routing.experts.clear();
        routing.complete = false;
    }
}
