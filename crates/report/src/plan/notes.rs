//! What the reader of a plan should know.

use tokenroof_analysis::plan::{Caveat, Plan};
use tokenroof_llama::redact::BLANK;
use tokenroof_units::{counted, whole};

use super::lines::Lines;
use crate::model_notes;
use crate::trace::left_out;

pub(crate) fn notes(plan: &Plan) -> Vec<String> {
    let mut caveats: Vec<_> = plan.caveats.iter().map(caveat).collect();
    let command = Lines::of_outcome(&plan.outcome).command_line;
    if command.is_some_and(|line| line.contains(BLANK)) {
        let text = "Traces and pages hold no prompts or keys, so fill in '<omitted>'. A command that you give after `--` is printed whole.";
        caveats.insert(0, text.to_owned());
    }
    caveats
}

pub fn caveat(caveat: &Caveat) -> String {
    let text = match caveat {
        Caveat::EvenRouting => {
            "Routing is assumed to be even. Real models have hot experts and miss less; a trace shows how much."
        }
        Caveat::Untimed => {
            "The cores were not timed, so the CPU's speed follows from the memory's bandwidth alone, and none is predicted for its prompts."
        }
        Caveat::BuildLacksAvx2 => {
            "Your llama.cpp does not use this CPU's AVX2, which makes it several times slower. Install an official release, or build it on this machine."
        }
        Caveat::SpeedsOfThisMachine => {
            "The CPU's speed is that of this machine. For another one, give its --memory-speed."
        }
        Caveat::Estimated => {
            "The compute buffers are estimated. For llama.cpp's own figures, plan for one local file, with a llama.cpp program that has --fit after `--`."
        }
        Caveat::Unanswered { complaint: None } => {
            "llama.cpp did not say what it would allocate, so the compute buffers are estimated."
        }
        Caveat::Unanswered {
            complaint: Some(complaint),
        } => &format!(
            "Your llama.cpp could not set this model up, so the command may fail too; try another --kv-type or a newer build. The compute buffers are estimated. The failure was: {complaint}"
        ),
        Caveat::AskedWithoutGpus => {
            "Your llama.cpp sees other GPUs than those planned for, or none, so their compute buffers are estimated from its figures."
        }
        Caveat::BeyondTrainedContext { trained } => &format!(
            "The context is longer than the {} tokens that the model was trained for. Its text may fall apart beyond those, unless its makers give RoPE scaling for it.",
            whole(*trained)
        ),
        Caveat::NeedsOllama => {
            "This file is in a form of Ollama's own, which llama.cpp rejects, so the advice is for Ollama and not for your command."
        }
        Caveat::OllamaPlaces => {
            "Ollama has no option for this placement, so leave num_gpu unset. From release 0.30 it has llama.cpp find a like one; earlier releases move whole layers."
        }
        Caveat::GpuOrder => {
            "Give the GPUs in the order of llama.cpp's --list-devices, which the split between them follows."
        }
        Caveat::ProjectorBuffer => {
            "The projector's weights are counted, but not its compute buffer, which depends on the image."
        }
        Caveat::UncountedCompanion => {
            "The memory of the command's draft or projector is left out, since -md or --mmproj names no file here that could be sized."
        }
        Caveat::TracedFromDisk => {
            "Nearly every traced token waited for the disk, so each layer's fastest time stands in for its usual one."
        }
        Caveat::TracedOnCopies => {
            "The trace ran on repacked or copied weights, and `tokenroof run` uses the file's own. What that costs is estimated, not measured."
        }
        Caveat::TracedDepth => {
            "Attention is taken to cost what it did in the trace, whatever the new context."
        }
        Caveat::BriefDiskReading => {
            "The traced disk was timed for only a moment. Where the model's file is, `plan` times it at length."
        }
        Caveat::GpuNotValidated => {
            "Speeds with a GPU are not validated: no prediction has been checked on one."
        }
        Caveat::OtherMachine => {
            "The memory's speed is not the traced one. The cores are taken to be the same."
        }
        Caveat::FlagsAssumed => {
            "The flags are those of a current llama.cpp. Give your command after `--` to have them checked against its --help."
        }
        Caveat::ReplacesFit => {
            "These flags switch off llama.cpp's own placement (--fit), which may do as well. `tokenroof plan --try --vram SIZE` times both."
        }
        Caveat::KvUnknown => "The KV cache's size is not known, and is left out.",
        Caveat::OtherModels => {
            "Only the largest model is planned for. The others' memory and time come on top."
        }
        Caveat::Outliers(outliers) => &left_out(*outliers).unwrap_or_default(),
        Caveat::FewTokens { tokens } => &format!(
            "Miss rates rest on only {}. Trace a few hundred.",
            counted(*tokens, "generated token")
        ),
        Caveat::NotReplayed { tokens } => &format!(
            "The last {} were timed but not replayed; raise --max-accesses to include them.",
            counted(*tokens, "generated token")
        ),
        Caveat::UnseenRouting { steps } => &format!(
            "Left out for want of their routing: {}.",
            counted(*steps, "step")
        ),
        Caveat::OtherSetup { trace } => &format!(
            "{trace} ran with another machine, build or settings than the first trace, so only its routing is used."
        ),
        Caveat::Repeated { trace } => {
            &format!("{trace} repeats another trace's routing, which counts once.")
        }
        Caveat::Notice(notice) => &format!("Note: {}", crate::trace::notice(notice)),
        Caveat::Header(note) => &format!("Note: {}", model_notes::note(note)),
    };
    text.to_owned()
}
