//! A trace that an earlier release stored opens whole. Never record a fixture again.

use tokenroof_trace::Phase::{Generate, Load, Prompt, Warmup};
use tokenroof_trace::{Reader, Source, Step, Timer, Timing};

/// Two builds of llama.cpp, one after the other, on a tiny mixture of experts.
#[test]
fn format_1() {
    let file = include_bytes!("fixtures/format-1.trace");
    let mut reader = Reader::new("format-1.trace", &file[..]).unwrap();
    let steps: Vec<_> = std::iter::from_fn(|| reader.next_step().unwrap()).collect();
    let info = reader.info();

    assert!(info.run.cold && info.run.records_tokens);
    assert_eq!(info.run.machine.physical_cores, Some(2));
    assert_eq!(info.models[0].files[0].len, Some(550_688));
    assert_eq!(
        info.processes[1].build.as_deref(),
        Some("llama.cpp build 129 (cb07e12)")
    );
    assert!(
        info.processes[0]
            .flags
            .as_ref()
            .unwrap()
            .contains_key("--batch-size")
    );
    assert_eq!(info.contexts[1].kv_buffers["CPU"], 131_072);
    assert_eq!(info.loads[1].disk_bytes, Some(557_056));
    assert!(info.end.as_ref().unwrap().speeds.memory_bytes_per_second > Some(5e9));

    let phases: Vec<_> = steps.iter().map(|step| step.phase).collect();
    assert_eq!(
        phases,
        [Load, Warmup, Prompt, Generate, Generate, Generate].repeat(2)
    );
    let total = |of: fn(&Step) -> u64| steps.iter().map(of).sum::<u64>();
    assert_eq!(total(|step| step.duration_ns), 157_616_503);
    assert_eq!(total(|step| step.timings.len() as u64), 659);
    assert_eq!(
        total(|step| step.misses.iter().flatten().map(|miss| miss.bytes).sum()),
        1_008_896
    );
    assert!(steps[3].timings.contains(&Timing::Fused));

    let prompt = &steps[8];
    assert_eq!((prompt.context, prompt.overhead_ns), (1, Some(499_335)));
    assert_eq!(
        (prompt.batch[6].position, prompt.batch[6].output),
        (6, true)
    );
    assert_eq!(prompt.rows[0].numbers, [1, 259, 293, 264, 271, 271, 274]);
    assert_eq!(prompt.routing[1].experts, [1, 2]);
    let mut accesses = Vec::new();
    prompt.accesses(info, &mut accesses);
    assert_eq!(
        accesses.iter().map(|access| access.bytes).sum::<u64>(),
        404_608
    );
}

/// A run on software Vulkan, with the fields that may follow a step's others.
#[test]
fn format_1_with_timers_and_router_weights() {
    let file = include_bytes!("fixtures/format-1-weights.trace");
    let mut reader = Reader::new("format-1-weights.trace", &file[..]).unwrap();
    let steps = std::iter::from_fn(|| reader.next_step().unwrap());
    let last = steps.last().unwrap();
    assert_eq!(
        (last.ends_call, last.timer_of("Vulkan0")),
        (Some(true), Timer::Timestamps)
    );
    assert_eq!(last.routing[2].experts, [3, 7]);
    assert_eq!(last.router_weights[2], [0.786_120_95, 0.213_879_06]);
}
