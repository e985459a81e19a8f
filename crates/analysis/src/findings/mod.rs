//! The few things in a summary that a user can act on, the most important first.

mod machine;
mod server;

use indexmap::IndexMap;
use serde::Serialize;
use tokenroof_llama::is_cpu_backend;
use tokenroof_model::Block;
use tokenroof_trace::Phase;

pub use self::server::{CacheCure, DraftCure};
use crate::cost::Holder;
use crate::summary::{ModelSummary, PhaseSummary, Summary, ratio};

const MOST_FINDINGS: usize = 5;
/// A part of the time, or of the model, that is worth a sentence.
const NOTABLE_SHARE: f64 = 0.1;
/// Inference that reads this much of what a bare loop reads has little left to gain.
pub(crate) const NEAR_LIMIT: f64 = 0.65;
/// With fewer choices an expert, chance alone makes some look hot.
const CHOICES_PER_EXPERT: u64 = 20;
/// The instruction sets that ggml has matrix kernels for.
const FAST_FEATURES: [&str; 12] = [
    "AVX",
    "AVX2",
    "FMA",
    "F16C",
    "AVX_VNNI",
    "AVX512",
    "AVX512_VNNI",
    "AVX512_BF16",
    "AMX_INT8",
    "NEON",
    "DOTPROD",
    "MATMUL_INT8",
];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Finding {
    UnusedCpuFeatures {
        features: Vec<String>,
    },
    DiskReads {
        phase: Phase,
        bytes_per_token: f64,
        /// What those bytes take at the disk's sequential speed.
        least_share_of_time: Option<f64>,
        /// Whether the model is larger than the memory it was allowed.
        exceeds_memory: bool,
    },
    TooManyThreads {
        threads: u32,
        logical_cpus: u32,
    },
    Contention {
        /// In which some thread waited for a CPU.
        share_of_time: f64,
        threads: u32,
        cpus: u32,
        cpus_of_others: f64,
        /// What the others leave room for, if that is fewer.
        fewer_threads: Option<u32>,
    },
    StolenTime {
        share_of_time: f64,
    },
    LongPrompt {
        stall_ns: u64,
        replies: u32,
        prompt_tokens: u64,
        /// The `-b` that would keep a stall to about `stall_with_batch_ns`.
        batch: u64,
        stall_with_batch_ns: u64,
    },
    LosingDraft {
        speed_up: f64,
        acceptance: f64,
        #[serde(skip)]
        cure: DraftCure,
    },
    PromptCacheMisses {
        requests: u64,
        tokens: u64,
        time_ns: u64,
        #[serde(skip)]
        cure: CacheCure,
    },
    TooFewSlots {
        slots: u32,
        waited: u64,
        requests: u64,
        longest_wait_ns: Option<u64>,
        more_slots: u32,
    },
    OversizedContext {
        length: u32,
        kv_bytes: u64,
        deepest: u32,
        enough: u64,
        making_ns: Option<u64>,
    },
    Uploads {
        phase: Phase,
        bytes_per_step: f64,
        share_of_time: Option<f64>,
    },
    /// The CPU and a GPU wait for each other.
    Waiting {
        phase: Phase,
        share_of_time: f64,
    },
    BetweenSteps {
        share_of_time: f64,
        ns_per_step: f64,
    },
    MemoryBound {
        share_of_limit: f64,
        bytes_per_step: f64,
    },
    /// Faster than memory, so some weights stay in the CPU's caches.
    CacheFed {
        share_of_limit: f64,
    },
    BelowLimit {
        share_of_limit: f64,
        /// If only memory bandwidth limited it.
        most_tokens_per_second: f64,
        idle_cores: Option<u32>,
    },
    KvCache {
        share_of_time: f64,
    },
    LargestComponent {
        phase: Phase,
        component: String,
        share_of_time: f64,
    },
    LargestOperator {
        op: String,
        share_of_time: f64,
        flops_per_second: Option<f64>,
    },
    HotExperts {
        hot_share: f64,
    },
    EvenExperts {
        hot_share: f64,
        reuse: Option<f64>,
    },
    UnusedTensors {
        tensors: u64,
        bytes: u64,
    },
}

struct Costly {
    /// The share of the time that it takes from a user.
    cost: f64,
    finding: Finding,
}

/// They are about the main model, and never about warm-up.
pub fn of(summary: &Summary) -> Vec<Finding> {
    let Some(model) = summary.models.first() else {
        return Vec::new();
    };
    let Some(phase) = model.main_phase().filter(|it| it.phase != Phase::Warmup) else {
        return Vec::new();
    };
    let disk = disk_reads(summary, model, phase);
    let mut costly = Vec::from_iter(machine::findings(summary, model, phase));
    // The share of the bandwidth then says nothing of the model.
    let is_held_up = disk.is_some() || !costly.is_empty() || model.speculation.is_some();
    let bandwidth = bandwidth(summary, model, phase).filter(|_| !is_held_up);
    costly.extend(server::findings(summary, model));
    costly.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    let mut oversized = server::oversized_context(summary, model);
    let others = [
        oversized.take_if(|_| disk.is_none()),
        unused_cpu_features(summary, phase),
        disk,
        oversized,
        uploads(model),
        waiting(phase),
        between_steps(phase),
        bandwidth,
        largest_operator(phase).or_else(|| largest_component(phase)),
        experts(summary, model),
        unused_tensors(model),
    ];
    let costly = costly.into_iter().map(|it| it.finding);
    costly
        .chain(others.into_iter().flatten())
        .take(MOST_FINDINGS)
        .collect()
}

fn unused_cpu_features(summary: &Summary, phase: &PhaseSummary) -> Option<Finding> {
    let on_cpu = phase.by_backend.iter().filter(|it| is_cpu_backend(&it.key));
    let timed = on_cpu.filter_map(|it| it.share_of_time);
    if !phase.cpu_only && timed.sum::<f64>() < NOTABLE_SHARE {
        return None;
    }
    let has = |features: &[String], name: &str| features.iter().any(|feature| feature == name);
    let builds = summary.processes.iter().flat_map(|it| &it.cpu_features);
    let lacks = |name: &str, used: &[String]| !used.is_empty() && !has(used, name);
    let features: Vec<_> = FAST_FEATURES
        .into_iter()
        .filter(|name| has(&summary.machine.cpu_features, name))
        .filter(|name| builds.clone().any(|used| lacks(name, used)))
        // AVX-512's own instructions for the same products supersede it.
        .filter(|&name| name != "AVX_VNNI" || !builds.clone().all(|used| has(used, "AVX512_VNNI")))
        .map(str::to_owned)
        .collect();
    (!features.is_empty()).then_some(Finding::UnusedCpuFeatures { features })
}

fn disk_reads(summary: &Summary, model: &ModelSummary, phase: &PhaseSummary) -> Option<Finding> {
    let memory = [
        summary.machine.memory_bytes,
        summary.machine.memory_limit_bytes,
        summary.ram_budget,
    ];
    let speed = summary.limits.disk_bytes_per_second.filter(|&it| it >= 1.0);
    let mut phases = [phase].into_iter().chain(model.phase(Phase::Prompt));
    phases.find_map(|phase| {
        let bytes = phase.disk_bytes?;
        let bytes_per_ns = ratio(bytes, phase.time_ns)?;
        let least_share_of_time = speed.map(|speed| (bytes_per_ns * 1e9 / speed).min(1.0));
        // A disk is so much slower than memory that a hundredth of the bytes is felt.
        let felt = ratio(bytes, phase.weight_bytes)? >= 0.01;
        felt.then_some(Finding::DiskReads {
            phase: phase.phase,
            bytes_per_token: ratio(bytes, phase.tokens)?,
            least_share_of_time,
            exceeds_memory: memory.iter().flatten().any(|&it| it < model.size_bytes),
        })
    })
}

fn uploads(model: &ModelSummary) -> Option<Finding> {
    let phases = model.phases.iter().filter(|it| it.phase != Phase::Warmup);
    let phase = phases.max_by_key(|phase| phase.uploaded_bytes)?;
    let notable = ratio(phase.uploaded_bytes, phase.weight_bytes)? >= NOTABLE_SHARE;
    notable.then_some(Finding::Uploads {
        phase: phase.phase,
        bytes_per_step: ratio(phase.uploaded_bytes, phase.steps)?,
        share_of_time: phase.upload_ns.and_then(|it| ratio(it, phase.time_ns)),
    })
}

fn waiting(phase: &PhaseSummary) -> Option<Finding> {
    let share_of_time = ratio(
        phase.median_waiting_ns.filter(|_| phase.steps > 2)?,
        phase.median_step_ns,
    )?;
    let phase = phase.phase;
    (share_of_time >= 2.0 * NOTABLE_SHARE).then_some(Finding::Waiting {
        phase,
        share_of_time,
    })
}

/// For a model whose weights have no components, such as one of speech or of images.
fn largest_operator(phase: &PhaseSummary) -> Option<Finding> {
    let largest = phase.by_op.first().filter(|_| phase.tokens == 0)?;
    Some(Finding::LargestOperator {
        op: largest.key.clone(),
        share_of_time: largest.share_of_time?,
        flops_per_second: largest.flops_per_second,
    })
}

fn between_steps(phase: &PhaseSummary) -> Option<Finding> {
    let share_of_time = phase.share_between_steps()?;
    (share_of_time >= NOTABLE_SHARE).then_some(Finding::BetweenSteps {
        share_of_time,
        ns_per_step: ratio(phase.between_steps_ns?, phase.steps)?,
    })
}

fn bandwidth(summary: &Summary, model: &ModelSummary, phase: &PhaseSummary) -> Option<Finding> {
    let share_of_limit = phase.share_of_limit.filter(|&share| share > 0.0)?;
    let contexts = model.contexts.iter().filter(|it| it.phase == phase.phase);
    let mut threads = contexts.map(|speed| speed.threads);
    let first = threads.next()?;
    // A mean over several thread counts describes none of them.
    if phase.phase != Phase::Generate || threads.any(|other| other != first) {
        return None;
    }
    let cores = summary.machine.physical_cores.zip(first);
    let free_cpus = summary.contention.map_or(u32::MAX, machine::free_cpus);
    let idle_cores = cores.map(|(cores, used)| cores.min(free_cpus).saturating_sub(used));
    let bytes = phase.weight_bytes.saturating_add(phase.kv_bytes);
    Some(match share_of_limit {
        1.15.. => Finding::CacheFed { share_of_limit },
        NEAR_LIMIT.. => Finding::MemoryBound {
            share_of_limit,
            bytes_per_step: ratio(bytes, phase.steps)?,
        },
        _ => Finding::BelowLimit {
            share_of_limit,
            most_tokens_per_second: phase.tokens_per_second? / share_of_limit,
            idle_cores: idle_cores.filter(|&idle| idle > 0),
        },
    })
}

/// The matrices of one kind of block are alike, so they count as one.
fn block_name(holder: Holder) -> Option<&'static str> {
    let Holder::Weight(component) = holder else {
        return None;
    };
    match (component.tower(), component.block()) {
        (None, Block::Experts) => Some("MoE Experts"),
        (None, Block::FeedForward) => Some("FFN"),
        (None, Block::Attention) => Some("Attention"),
        _ => None,
    }
}

fn largest_component(phase: &PhaseSummary) -> Option<Finding> {
    let mut shares = IndexMap::<&str, f64>::new();
    for share in &phase.by_holder {
        let ((holder, label), share_of_time) = (&share.key, share.share_of_time.unwrap_or(0.0));
        if *holder == Holder::KvCache && share_of_time >= 2.0 * NOTABLE_SHARE {
            return Some(Finding::KvCache { share_of_time });
        } else if *holder != Holder::Activations {
            *shares
                .entry(block_name(*holder).unwrap_or(label))
                .or_default() += share_of_time;
        }
    }
    let (component, share_of_time) = shares.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (share_of_time >= 3.0 * NOTABLE_SHARE).then(|| Finding::LargestComponent {
        phase: phase.phase,
        component: component.to_owned(),
        share_of_time,
    })
}

fn experts(summary: &Summary, model: &ModelSummary) -> Option<Finding> {
    let experts = model.experts.as_ref()?;
    let skewed_by_warmup = summary.includes_warmup && summary.warmup_steps > 0;
    if experts.choices < experts.count * CHOICES_PER_EXPERT
        || summary.has_random_tokens()
        || skewed_by_warmup
    {
        return None;
    }
    let hot_share = experts.hot_share?;
    let reuse = experts.reuse.iter().find(|it| it.phase == Phase::Generate);
    if hot_share >= 2.0 * experts.even_share? {
        Some(Finding::HotExperts { hot_share })
    } else {
        (hot_share < 1.5 * experts.even_share?).then(|| Finding::EvenExperts {
            hot_share,
            reuse: reuse.map(|reuse| reuse.share),
        })
    }
}

fn unused_tensors(model: &ModelSummary) -> Option<Finding> {
    let unread = model.never_read?;
    // A prompt without outputs leaves the last tensors alone.
    model.phase(Phase::Generate)?;
    let notable = ratio(unread.whole_tensor_bytes, model.size_bytes)? >= NOTABLE_SHARE / 2.0;
    notable.then_some(Finding::UnusedTensors {
        tensors: unread.whole_tensors,
        bytes: unread.whole_tensor_bytes,
    })
}
