//! What `trace` and `run` say around the command that they launch.

use std::path::Path;

use tokenroof_analysis::pace::Generation;
use tokenroof_trace::{Obstacle, Outcome};
use tokenroof_units::size;

const OLLAMA: &str = "`ollama run` and its like are only clients of a server. Stop the server, start it with `tokenroof trace -o run.trace -- ollama serve`, and run the client in another terminal";
const CONTAINER: &str = "a container's programs do not inherit the probe. Trace inside it: `docker run -v \"$(command -v tokenroof)\":/tokenroof -v \"$PWD\":/out --entrypoint /tokenroof IMAGE trace -o /out/run.trace -- PROGRAM ARGUMENTS`";
const SUDO: &str = "sudo and its like remove the probe from the environment. Put them first: `sudo tokenroof trace ...`";
const STATIC: &str = "this program has ggml linked into it, where the probe cannot reach. Use a build with libggml-base.so beside it, such as a release of llama.cpp's, or build with -DBUILD_SHARED_LIBS=ON";
const UNKNOWN: &str = "the command never called a shared ggml library. Trace the program that loads the model, not a client of it. A wrapper must pass LD_PRELOAD on, and a static llama.cpp must be rebuilt with -DBUILD_SHARED_LIBS=ON";
const NO_MODEL: &str =
    "the command used ggml but ran no model. Give it a prompt or a request while it is traced";
const MAKE_ROOM: &str = "make room, or write it to another disk";

/// `path` is that of the trace.
pub fn outcome(outcome: Outcome, path: &Path) -> Option<String> {
    let path = path.display();
    Some(match outcome {
        Outcome::Observed => return None,
        Outcome::Nothing(obstacle) => format!("nothing was recorded: {}", advice(obstacle)),
        Outcome::Unwritten => format!("{path} could not be written; {MAKE_ROOM}"),
        Outcome::CutShort => format!("{path} holds only the first steps; {MAKE_ROOM}"),
        Outcome::Written { steps: 0, .. } => format!(
            "{path} holds only loading and warm-up; give the program a prompt or a request while it is traced"
        ),
        Outcome::Written { steps, tokens } => format!(
            "Wrote {path} (steps: {steps}, tokens: {tokens}). Read it with `tokenroof report`."
        ),
    })
}

fn advice(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Noticed => "see the warning above",
        Obstacle::RanNoModel => NO_MODEL,
        Obstacle::FailedBeforeModel => {
            "the command ended before it ran a model; see its messages above"
        }
        Obstacle::FailedBeforeGgml => {
            "the command failed before it reached ggml; see its messages above"
        }
        Obstacle::Container => CONTAINER,
        Obstacle::OllamaClient => OLLAMA,
        Obstacle::Sudo => SUDO,
        Obstacle::StaticGgml => STATIC,
        Obstacle::Unknown => UNKNOWN,
    }
}

pub fn lowered_budget(memory: u64, budget: u64) -> String {
    let (memory, budget) = (size(memory), size(budget));
    format!("Only {memory} of memory may be used here, so the budget is {budget}.")
}

pub fn dropped_words(words: &[String]) -> String {
    let words = words.join(" ");
    format!("Leaving out `{words}`: a budget needs a mapped model.")
}

pub fn copied_weights(bytes: u64) -> String {
    format!(
        "llama.cpp holds {} of weights in memory of its own, which come on top of the budget",
        size(bytes)
    )
}

pub fn generation(generation: Generation, budget: u64) -> String {
    let Generation { steps, tokens, .. } = generation;
    // A step may check drafted tokens that are then thrown away.
    let unit = if steps == tokens { "token" } else { "step" };
    format!(
        "Generation with a budget of {}: {:.2} {unit}s a second, and {} from disk a {unit}.",
        size(budget),
        steps as f64 * 1e9 / generation.time_ns as f64,
        size(generation.disk_bytes / steps),
    )
}
