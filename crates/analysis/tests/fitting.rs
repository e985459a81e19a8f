//! Plans from headers alone: what fits which machine, and which file is chosen.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokenroof_analysis::plan::{
    self, Ask, Candidate, Caveat, Change, Companion, Context, Gpu, GpuMemory, Options, Plan,
    Speeds, Subject, Trade, Verdict,
};
use tokenroof_llama::allocation::{Allocations, OnGpu, Unanswered};
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Knob;
use tokenroof_testkit::gguf::Gguf;
use tokenroof_testkit::sized::{Q3_K, Q4_K, Q8_0, dense, open, routed, windowed};

const GB: u64 = 1_000_000_000;
const CELL_BYTES: u64 = 4096;
const SPEEDS: Speeds = Speeds {
    memory_bytes_per_second: Some(50e9),
    disk_bytes_per_second: Some(1e9),
    disk_latency_seconds: None,
    gpu_bytes_per_second: None,
    cpu_products_per_second: None,
    cpu_bytes_per_second: None,
};

fn subject(model: &Gguf) -> Subject {
    Subject::of_model(&open("m.gguf", model)).unwrap()
}

fn card(memory_bytes: u64) -> Gpu {
    Gpu {
        memory_bytes,
        bytes_per_second: Some(360e9),
        operations_per_second: Some(25e12),
        ..Gpu::default()
    }
}

fn machine(memory: u64, gpus: &[Gpu], context: u64, command: &str) -> Options {
    let words = Vec::from_iter(command.split(' ').map(String::from));
    Options {
        memory: Some(memory),
        gpus: (!gpus.is_empty()).then(|| gpus.to_vec()),
        context: Some(Context::Tokens(context)),
        command: Some(CommandLine::new(&words, None)),
        speeds: SPEEDS,
        ..Options::default()
    }
}

fn asking(model: &Gguf, options: &Options, ask: Ask) -> Plan {
    plan::plan(&subject(model), options, ask, || None).unwrap()
}

fn planned(model: &Gguf, options: &Options) -> Plan {
    asking(model, options, &mut |_| Err(Unanswered::NotAsked))
}

fn fits(plan: &Plan) -> bool {
    matches!(plan.outcome.advice.verdict, Verdict::Fits { .. })
}

fn flags(plan: &Plan) -> String {
    plan.outcome.advice.command[3..].join(" ")
}

fn candidate(file: &str, model: &Gguf, options: &Options) -> Candidate {
    Candidate {
        file: file.to_owned(),
        subject: subject(model),
        options: options.clone(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_memory_is_ever_overfilled_and_no_byte_is_lost(
        kind in 0..3_usize,
        memory in GB..48 * GB,
        cards in prop::collection::vec(0..16 * GB, 0..4),
        is_unified: bool,
        context in 1..60_000_u64,
        command in prop::sample::select(&["llama-server", "llama-server -np 3 -ub 2048", "llama-completion -nkvo"][..]),
    ) {
        let model = [dense, routed, windowed][kind](Q4_K);
        let mut gpus = Vec::from_iter(cards.into_iter().map(card));
        let is_unified = is_unified && gpus.len() == 1;
        if is_unified {
            gpus[0].memory_kind = GpuMemory::Unified;
        }
        let choice = |options: Options| plan::choose(&[candidate("m", &model, &options)], SPEEDS, |_, error| panic!("{error}"));
        let on_cpu = choice(machine(99 * GB, &[], context, command));
        let weights = on_cpu.rows[0].outcome.host.weight_bytes;
        for row in choice(machine(memory, &gpus, context, command)).rows {
            let (outcome, on_gpus) = (&row.outcome, row.outcome.gpu.unwrap_or_default());
            prop_assert_eq!(outcome.host.weight_bytes + on_gpus.weight_bytes, weights);
            prop_assert!(outcome.gpus.iter().all(|it| it.footprint.total_bytes <= it.gpu.memory_bytes));
            let resident = match outcome.advice.verdict {
                Verdict::Fits { .. } => outcome.host.weight_bytes,
                Verdict::Run { .. } => outcome.ram_bytes,
                Verdict::TooSmall { .. } => continue,
            };
            let shared = if is_unified { on_gpus.total_bytes } else { 0 };
            let taken = resident + outcome.host.buffer_bytes() + shared + outcome.saved_prompt_bytes;
            prop_assert!(taken <= memory - (memory / 10).min(2 << 30), "{outcome:#?}");
        }
    }
}

#[test]
fn buffers_that_do_not_fit_are_too_much_even_with_every_weight_on_the_gpu() {
    let options = machine(2 * GB, &[card(24 * GB)], 32_768, "llama-cli -nkvo");
    let plan = planned(&dense(Q4_K), &options);
    assert_eq!((plan.outcome.host.weight_bytes, fits(&plan)), (0, false));
}

#[test]
fn a_servers_slots_and_flags_size_its_windows() {
    let cache = |command| {
        planned(&windowed(Q4_K), &machine(64 * GB, &[], 8192, command))
            .outcome
            .host
            .kv_bytes
    };
    let with_window_of = |cells: u64| (6 * 8192 + 34 * cells) * CELL_BYTES;
    assert_eq!(cache("llama-completion"), with_window_of(1536));
    assert_eq!(cache("llama-completion -ub 1024"), with_window_of(2048));
    assert_eq!(cache("llama-completion --swa-full"), with_window_of(8192));
    assert_eq!(cache("llama-server"), with_window_of(4608));
    assert_eq!(cache("llama serve"), with_window_of(4608));
    assert_eq!(cache("llama-server -np 2"), with_window_of(2 * 1536));
}

#[test]
fn a_server_has_logits_for_one_token_a_slot() {
    let compute = |command| {
        planned(&dense(Q4_K), &machine(64 * GB, &[], 4096, command))
            .outcome
            .host
            .compute_bytes
    };
    let all_logits = 151_936 * 512 * 4;
    assert!(compute("llama-server") < all_logits / 2 && compute("llama-completion") > all_logits);
}

#[test]
fn saved_prompts_get_what_is_left_and_the_command_says_so() {
    let plan =
        |memory, command| planned(&windowed(Q4_K), &machine(memory * GB, &[], 8192, command));
    let checkpoints = 4 * 32 * 34 * 1024 * CELL_BYTES;
    let roomy = plan(64, "llama-server");
    assert_eq!(
        (roomy.outcome.saved_prompt_bytes, &*flags(&roomy)),
        ((8 << 30) + checkpoints, "-c 8192")
    );
    let tight = flags(&plan(16, "llama-server"));
    assert!(
        tight.contains("--cache-ram") && tight.contains("--ctx-checkpoints"),
        "{tight}"
    );
    assert_eq!(plan(16, "llama-completion").outcome.saved_prompt_bytes, 0);
}

#[test]
fn the_longest_context_is_one_step_from_not_fitting() {
    let longest = |options: &Options| {
        let options = Options {
            context: Some(Context::Longest),
            ..options.clone()
        };
        planned(&dense(Q4_K), &options).outcome.context.unwrap()
    };
    assert_eq!(longest(&machine(64 * GB, &[], 1, "llama-cli")), 40_960);
    assert_eq!(
        longest(&machine(64 * GB, &[], 1, "llama-server -np 2")),
        81_920
    );
    for (memory, gpus) in [(12 * GB, &[][..]), (64 * GB, &[card(12 * GB)])] {
        let is_in_one_memory = |context| {
            let plan = planned(&dense(Q4_K), &machine(memory, gpus, context, "llama-cli"));
            fits(&plan) && plan.outcome.split.is_none_or(|split| split.is_whole())
        };
        let context = longest(&machine(memory, gpus, 1, "llama-cli"));
        assert!(
            is_in_one_memory(context) && !is_in_one_memory(context + 256),
            "{context}"
        );
    }
}

#[test]
fn a_context_beyond_the_trained_one_is_noted_by_the_slot() {
    let is_noted = |command| {
        let plan = planned(&dense(Q4_K), &machine(64 * GB, &[], 65_536, command));
        plan.caveats
            .contains(&Caveat::BeyondTrainedContext { trained: 40_960 })
    };
    assert!(is_noted("llama-server") && !is_noted("llama-server -np 2"));
}

#[test]
fn the_faster_gpu_fills_first_and_the_other_takes_the_rest() {
    let fast = |memory| Gpu {
        bytes_per_second: Some(900e9),
        ..card(memory)
    };
    let split = |gpus: [Gpu; 2]| {
        flags(&planned(
            &dense(Q4_K),
            &machine(64 * GB, &gpus, 4096, "llama-completion"),
        ))
    };
    assert_eq!(
        split([card(24 * GB), fast(24 * GB)]),
        "-ngl 41 -ts 0,41 -c 4096"
    );
    assert_eq!(
        split([fast(6 * GB), card(24 * GB)]),
        "-ngl 41 -ts 25,16 -c 4096"
    );
}

#[test]
fn a_draft_and_a_projector_push_layers_off_the_gpu() {
    let mut options = machine(
        64 * GB,
        &[card(20 * GB)],
        4096,
        "llama-server -md d --mmproj p",
    );
    let alone = planned(&dense(Q8_0), &options);
    assert!(
        alone.caveats.contains(&Caveat::UncountedCompanion)
            && alone.outcome.split.unwrap().is_whole()
    );
    let draft = open("d", &dense(Q3_K));
    options.companions = vec![Companion::draft(&draft).unwrap(), Companion::Projector(GB)];
    let plan = planned(&dense(Q8_0), &options);
    let least = 6 * GB + 40 * 4096 * CELL_BYTES + GB;
    assert!(plan.outcome.gpu.unwrap().companion_bytes > least);
    assert!(
        !plan.caveats.contains(&Caveat::UncountedCompanion)
            && !plan.outcome.split.unwrap().is_whole()
    );
}

#[test]
fn a_models_own_drafting_layers_count_only_when_they_draft() {
    let key = (
        "llama.nextn_predict_layers",
        tokenroof_testkit::gguf::Value::u32(1),
    );
    let model = dense(Q4_K).key(key.0, key.1);
    let host = |command| {
        planned(&model, &machine(64 * GB, &[], 4096, command))
            .outcome
            .host
    };
    let (plain, drafting) = (
        host("llama-server"),
        host("llama-server --spec-type draft-mtp"),
    );
    let layer = planned(&dense(Q4_K), &machine(64 * GB, &[], 4096, "llama-server"))
        .outcome
        .host
        .total_bytes
        - plain.total_bytes;
    assert_eq!(
        (plain.companion_bytes, drafting.companion_bytes),
        (0, layer + plain.compute_bytes)
    );
}

#[test]
fn run_beside_a_gpu_keeps_prompts_from_faulting_experts_in() {
    let plan = planned(
        &routed(Q4_K),
        &machine(
            8 * GB,
            &[card(6 * GB)],
            4096,
            "llama-completion --load-mode mmap",
        ),
    );
    assert!(
        flags(&plan).ends_with("--no-repack --load-mode mmap"),
        "{}",
        flags(&plan)
    );
}

#[test]
fn what_llama_cpp_says_moves_the_placement() {
    let options = machine(64 * GB, &[card(12 * GB)], 4096, "llama-completion");
    let mut asked = Vec::new();
    let mut ask = |command: &CommandLine| {
        asked.push(command.number(Knob::GpuLayers).unwrap());
        let estimate = planned(&dense(Q4_K), &options).outcome.gpu.unwrap();
        let share = |whole: u64| whole / 41 * asked.last().unwrap();
        let gpu = OnGpu {
            weight_bytes: share(estimate.weight_bytes),
            cache_bytes: share(estimate.kv_bytes),
            compute_bytes: 5 * GB,
        };
        Ok(Allocations {
            cache_bytes: estimate.kv_bytes,
            gpus: vec![gpu],
            ..Allocations::default()
        })
    };
    let plan = asking(&dense(Q4_K), &options, &mut ask);
    let gpu = plan.outcome.gpu.unwrap();
    assert!(plan.sized_by_llama_cpp && gpu.compute_bytes == 5 * GB);
    assert!(
        (11 * GB..12 * GB - (512 << 20)).contains(&gpu.total_bytes),
        "{gpu:?}"
    );
    assert!(asked[0] == 41 && asked.contains(&plan.outcome.split.unwrap().gpu_layers().into()));
}

#[test]
fn a_plan_names_the_changes_that_gain_and_none_where_there_are_none() {
    let plan = planned(
        &dense(Q4_K),
        &machine(32 * GB, &[card(12 * GB)], 32_768, "llama-cli"),
    );
    let changes = Vec::from_iter(plan.gains.iter().map(|gain| gain.change));
    assert!(
        changes.contains(&Change::Context) && changes.contains(&Change::KvType),
        "{changes:?}"
    );
    for gain in &plan.gains {
        let mut options = machine(
            32 * GB,
            &[card(12 * GB)],
            gain.outcome.context.unwrap(),
            "llama-cli",
        );
        options.kv_types = Some(gain.outcome.kv_types);
        let taken = planned(&dense(Q4_K), &options).outcome.prediction;
        assert_eq!(
            taken.tokens_per_second,
            gain.outcome.prediction.tokens_per_second
        );
        assert!(gain.speed_up > Some(1.5), "{gain:#?}");
    }
    assert!(
        planned(
            &dense(Q4_K),
            &machine(32 * GB, &[card(24 * GB)], 4096, "llama-cli")
        )
        .gains
        .is_empty()
    );
}

#[test]
fn files_are_ranked_by_speed_and_say_what_they_trade() {
    let options = machine(16 * GB, &[card(12 * GB)], 4096, "llama-cli");
    let files = [
        ("q8", dense(Q8_0)),
        ("large", routed(Q8_0)),
        ("q3", dense(Q3_K)),
        ("q4", dense(Q4_K)),
    ];
    let candidates = files.map(|(file, model)| candidate(file, &model, &options));
    let choice = plan::choose(&candidates, SPEEDS, |_, error| panic!("{error}"));
    let mut rows = Vec::from_iter(choice.rows.iter().map(|row| (&*row.file, &*row.trades)));
    assert_eq!(rows[choice.finest_row_on_gpus.unwrap()].0, "q4");
    assert_eq!(rows[choice.finest_row.unwrap()].0, "q8");
    rows.retain(|row| !row.1.contains(&Trade::KvCache));
    let weights = &[Trade::Weights][..];
    assert_eq!(
        rows,
        [
            ("q3", weights),
            ("q4", weights),
            ("q8", &[]),
            ("large", &[])
        ]
    );
}

#[test]
fn flags_that_would_undo_the_placement_are_dropped() {
    let advised = |gpus: &[Gpu], command| {
        flags(&planned(
            &dense(Q4_K),
            &machine(64 * GB, gpus, 4096, command),
        ))
    };
    let (one, two) = (&[card(24 * GB)], &[card(24 * GB), card(24 * GB)]);
    assert_eq!(
        advised(two, "llama-completion -dev CUDA0"),
        "-ngl 41 -ts 41,0 -c 4096"
    );
    let planned = |command| {
        planned(&dense(Q4_K), &machine(64 * GB, one, 4096, command))
            .outcome
            .advice
            .command
            .join(" ")
    };
    assert_eq!(
        planned("llama-completion -dev none --moe-cache-mib 9"),
        "llama-completion -m m.gguf -ngl 41 -c 4096"
    );
    assert_eq!(
        planned("llama-bench -dev CUDA1"),
        "llama-bench -dev CUDA1 -m m.gguf -ngl 41"
    );
}

#[test]
fn a_table_counts_if_it_is_loaded_whole() {
    let other = |command| {
        planned(&dense(Q8_0), &machine(64 * GB, &[], 4096, command))
            .outcome
            .host
            .companion_bytes
    };
    let table = 5120 * 151_936 / 32 * 34;
    let commands = [
        "llama-cli",
        "llama-cli --no-mmap",
        "llama-cli -lm mlock",
        "llama-cli -lm dio -lzm on",
    ];
    assert_eq!(commands.map(other), [0, table, table, 0]);
}

#[test]
fn a_quantised_cache_is_widened_in_a_gpus_compute_buffer() {
    let compute = |command| {
        let options = machine(64 * GB, &[card(48 * GB)], 32_768, command);
        planned(&dense(Q4_K), &options)
            .outcome
            .gpu
            .unwrap()
            .compute_bytes
    };
    let masks = 32_768 * 512 * 6;
    assert!(compute("llama-server -ctk q8_0 -ctv q8_0") > masks + 32_768 * CELL_BYTES);
    assert!(compute("llama-server") < masks + 32_768 * CELL_BYTES);
}

#[test]
fn the_longest_context_leaves_room_for_experts_and_checkpoints() {
    let longest = |model, memory, command| {
        let mut options = machine(memory * GB, &[], 1, command);
        options.context = Some(Context::Longest);
        planned(&model, &options).outcome
    };
    let from_disk = longest(routed(Q4_K), 16, "llama-completion");
    assert!(matches!(from_disk.advice.verdict, Verdict::Run { .. }));
    assert!((8192..16_384).contains(&from_disk.context.unwrap()));
    let served = longest(windowed(Q4_K), 12, "llama-server");
    assert!(
        served.context < Some(40_960)
            && served.saved_prompt_bytes >= 2 * 4 * 34 * 1024 * CELL_BYTES
    );
}
