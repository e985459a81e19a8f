//! Findings in plain words.

use tokenroof_analysis::findings::Finding;
use tokenroof_units::{bytes, counted, duration, listed, number, percent};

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
             more threads than cores.",
            counted(logical_cpus.into(), "CPU")
        ),
        Finding::Uploads {
            phase,
            bytes_per_step,
        } => format!(
            "During {}, each step uploads {} of weights to the GPU. Keep more of them there, or \
             use larger batches, so that an upload serves more tokens.",
            activity(phase),
            bytes(bytes_per_step)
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
