//! Findings in plain words.

use tokenroof_analysis::findings::{CacheCure, DraftCure, Finding};
use tokenroof_llama::flags::USUAL_MICRO_BATCH;
use tokenroof_units::{bytes, counted, duration, factor, listed, number, percent, size, whole};

use super::serving;
use crate::figures::activity;

pub fn finding(finding: &Finding) -> String {
    match *finding {
        Finding::UnusedCpuFeatures { ref features } => format!(
            "This build of llama.cpp leaves the CPU's {} unused. Build it on this machine \
             (cmake -DGGML_NATIVE=ON), or take an official release, which picks its kernels at \
             run time.",
            listed(features)
        ),
        Finding::DiskReads {
            phase,
            bytes_per_token,
            least_share_of_time,
            exceeds_memory,
        } => {
            let cost = least_share_of_time.map(percent).map(|share| {
                format!(", which at the disk's measured speed takes {share} of the time")
            });
            let advice = if exceeds_memory {
                "The model is larger than the memory it may use; `tokenroof plan` says what to keep"
            } else {
                "If a second run does so too, memory is short; `tokenroof plan` says what to keep"
            };
            format!(
                "During {}, {} a token came from disk{}. {advice}.",
                activity(phase),
                bytes(bytes_per_token),
                cost.unwrap_or_default()
            )
        }
        Finding::TooManyThreads {
            threads,
            logical_cpus,
        } => format!(
            "{threads} threads share {}, and every operator waits for the last of them. Use no \
             more threads than that: -t {logical_cpus}.",
            counted(logical_cpus.into(), "CPU")
        ),
        Finding::Contention {
            share_of_time,
            cpus,
            cpus_of_others,
            fewer_threads,
            ..
        } => {
            let cause = match cpus_of_others {
                0.2.. => format!(
                    "other programs use {cpus_of_others:.1} of its {}",
                    counted(cpus.into(), "CPU")
                ),
                _ => "a CPU quota or its own other threads hold it back".into(),
            };
            let fewer = fewer_threads.map(|threads| format!("Use -t {threads}, or give"));
            format!(
                "The run suffers from contention: for about {} of the time some thread waited for a \
                 CPU, because {cause}. {} it CPUs of its own.",
                percent(share_of_time),
                fewer.as_deref().unwrap_or("Give")
            )
        }
        Finding::StolenTime { share_of_time } => format!(
            "The run suffers from contention outside this virtual machine: its host withheld {} of \
             the CPU time. No flag helps; use dedicated cores.",
            percent(share_of_time)
        ),
        Finding::LongPrompt {
            stall_ns,
            replies,
            prompt_tokens,
            batch,
            stall_with_batch_ns,
        } => format!(
            "A long prompt froze {} for {}, since no token is delivered until a whole batch is done, \
             and this one had {}. With -b {batch}{} a stall averages {}, though the prompt takes longer.",
            serving::replies(replies),
            duration(stall_ns as f64),
            counted(prompt_tokens, "prompt token"),
            if batch < USUAL_MICRO_BATCH {
                format!(" -ub {batch}")
            } else {
                String::new()
            },
            duration(stall_with_batch_ns as f64)
        ),
        Finding::LosingDraft {
            speed_up,
            acceptance,
            ref cure,
        } => format!(
            "Drafting loses: with {} of the drafted tokens accepted, replies are about {} as slow as \
             without. {}.",
            percent(acceptance),
            factor(speed_up.recip()),
            draft_cure(cure)
        ),
        Finding::PromptCacheMisses {
            requests,
            tokens,
            time_ns,
            cure,
        } => format!(
            "The prompt cache misses: {} computed {} that the server had seen before, which took {}. {}.",
            counted(requests, "request"),
            counted(tokens, "token"),
            duration(time_ns as f64),
            cache_cure(cure)
        ),
        Finding::TooFewSlots {
            slots,
            waited,
            requests,
            longest_wait_ns,
            more_slots,
        } => format!(
            "There are too few slots ({slots}): {} of {} waited for one{}. With -np {more_slots} they \
             begin sooner, though each reply is slower. Raise -c with it, since the slots divide that.",
            whole(waited),
            counted(requests, "request"),
            longest_wait_ns
                .map(|it| format!(", for up to {}", duration(it as f64)))
                .unwrap_or_default()
        ),
        Finding::OversizedContext {
            length,
            kv_bytes,
            deepest,
            enough,
            making_ns,
        } => format!(
            "The context is far larger than its use: its KV cache of {} holds {}{}, and no sequence \
             had more than {}. Unless longer texts are to come, -c {enough} is enough.",
            size(kv_bytes),
            counted(length.into(), "token"),
            making_ns
                .map(|it| format!(" and took {} to make", duration(it as f64)))
                .unwrap_or_default(),
            whole(deepest.into())
        ),
        Finding::Uploads {
            phase,
            bytes_per_step,
            share_of_time,
        } => format!(
            "During {}, each step uploads {} of weights to the GPU{}. Keep more of them there, or \
             use larger batches, so that an upload serves more tokens.",
            activity(phase),
            bytes(bytes_per_step),
            share_of_time.map_or(String::new(), |it| format!(
                ", which takes {} of the time",
                percent(it)
            ))
        ),
        Finding::Waiting {
            phase,
            share_of_time,
        } => format!(
            "During {}, the CPU and the GPU wait for each other {} of a usual step. With all layers \
             on the GPU, the model is too small to keep it busy; with only some, whole layers on \
             one side make the work change sides less often.",
            activity(phase),
            percent(share_of_time)
        ),
        Finding::LargestOperator {
            ref op,
            share_of_time,
            flops_per_second,
        } => format!(
            "{op} takes {} of the time{}, so a faster kernel or device for it matters most.",
            percent(share_of_time),
            flops_per_second.map_or(String::new(), |it| format!(
                ", at {} GFLOP/s",
                tokenroof_units::billions(it)
            ))
        ),
        Finding::BetweenSteps {
            share_of_time,
            ns_per_step,
        } => format!(
            "{} of the time passes between steps, {} each, where no operator runs and llama.cpp's \
             own figure does not count it. Look at sampling, grammars, printing and the caller.",
            percent(share_of_time),
            duration(ns_per_step)
        ),
        Finding::MemoryBound {
            share_of_limit,
            bytes_per_step,
        } => format!(
            "Generation is bound by memory: it reads {} a step at {} of the machine's bandwidth. \
             Fewer bytes (a smaller quantisation) or faster memory will help; more threads hardly.",
            bytes(bytes_per_step),
            percent(share_of_limit)
        ),
        Finding::CacheFed { share_of_limit } => format!(
            "Generation reads at {} of the measured memory bandwidth, so the CPU's caches hold \
             part of the model, or the machine was busy during that measurement.",
            percent(share_of_limit)
        ),
        Finding::BelowLimit {
            share_of_limit,
            most_tokens_per_second,
            idle_cores,
        } => {
            let advice = match idle_cores.map(|cores| counted(cores.into(), "core")) {
                Some(cores) => format!("It leaves {cores} idle; try more threads"),
                None => "The CPU holds it back, by its arithmetic or by other work on it".into(),
            };
            format!(
                "Generation reaches {} of the memory bandwidth, which would allow {} tokens a \
                 second. {advice}.",
                percent(share_of_limit),
                number(most_tokens_per_second)
            )
        }
        Finding::KvCache { share_of_time } => format!(
            "Attention over the KV cache takes {} of the time, and grows with the context. A \
             shorter context helps, and flash attention or another cache type may.",
            percent(share_of_time)
        ),
        Finding::LargestComponent {
            phase,
            ref component,
            share_of_time,
        } => format!(
            "The {component} weights take {} of the time of {}, so their quantisation \
             matters most.",
            percent(share_of_time),
            activity(phase)
        ),
        Finding::HotExperts { hot_share } => format!(
            "Routing is skewed: a quarter of the experts take {} of the choices. If memory is \
             short, keeping those pays; `tokenroof plan` says how much.",
            percent(hot_share)
        ),
        Finding::EvenExperts { hot_share, reuse } => {
            let reuse = reuse
                .map(percent)
                .map(|share| format!(" Keeping the last token's experts would serve {share}."));
            format!(
                "Routing is even: the hottest quarter of the experts takes only {} of the \
                 choices, so pinning them gains little.{}",
                percent(hot_share),
                reuse.unwrap_or_default()
            )
        }
        Finding::UnusedTensors {
            tensors,
            bytes: size,
        } => format!(
            "No step read {}, {} in all. `tokenroof export --table tensors` names them.",
            counted(tensors, "tensor"),
            bytes(size as f64)
        ),
    }
}

fn draft_cure(cure: &DraftCure) -> String {
    let flags = Vec::from_iter(cure.remove.iter().map(|&flag| flag.to_owned()));
    let off = match flags.is_empty() {
        true => "Switch it off".into(),
        false => format!("Remove {}", listed(&flags)),
    };
    match cure.length_flag {
        Some(flag) => format!("{off}, or try shorter drafts with a lower {flag}"),
        None => off,
    }
}

fn cache_cure(cure: CacheCure) -> &'static str {
    match cure {
        CacheCure::SteadyBeginning => {
            "Only a prompt's unchanged beginning is reused, so put what changes, such as the time, at \
             its end. Where clients drop old messages, --cache-reuse 256 keeps the rest"
        }
        CacheCure::AllowReuse => "Remove --no-cache-prompt",
        CacheCure::LargerCache => {
            "Raise --cache-ram, which keeps the prompts that leave a slot, and check that no client \
             sends \"cache_prompt\": false"
        }
        CacheCure::Unclear => {
            "Check that no client sends \"cache_prompt\": false. Otherwise raise --cache-ram or -np; a \
             model with sliding windows needs --swa-full, and a recurrent one more --ctx-checkpoints"
        }
    }
}
