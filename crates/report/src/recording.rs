//! What `trace` and `run` say around the command that they launch.

use std::path::Path;

use tokenroof_trace::{Obstacle, Outcome};

const OLLAMA: &str = "`ollama run` and its like are only clients of a server. Stop the server, start it with `tokenroof trace -o run.trace -- ollama serve`, and run the client in another terminal. After a standard install, set OLLAMA_MODELS=/usr/share/ollama/.ollama/models, or it finds no models";
const CONTAINER: &str = "a container's programs do not inherit the probe. Trace inside it: `docker run -v \"$(command -v tokenroof)\":/tokenroof -v \"$PWD\":/out --entrypoint /tokenroof IMAGE trace -o /out/run.trace -- PROGRAM ARGUMENTS`";
const SUDO: &str = "sudo and its like remove the probe from the environment. Put them first: `sudo tokenroof trace ...`";
const STATIC: &str = "this program has ggml linked into it, where the probe cannot reach. Use a build with libggml-base.so beside it, such as a release of llama.cpp's, or build with -DBUILD_SHARED_LIBS=ON";
const DIFFUSION: &str = "this stable-diffusion.cpp has ggml linked into it, where the probe cannot reach. Build it with -DSD_BUILD_SHARED_LIBS=ON -DSD_BUILD_SHARED_GGML_LIB=ON";
const LLAMAFILE: &str = "a llamafile loads no libraries, so the probe cannot reach it. Take the model out with `unzip`, and trace a release of llama.cpp's";
const REMOVED: &str = "a wrapper started the program without the probe. Have it pass on LD_PRELOAD and the TOKENROOF_ variables, or put `tokenroof trace` inside it";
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
        Outcome::Written { steps, tokens: 0 } => {
            format!("Wrote {path} (steps: {steps}). Read it with `tokenroof report`.")
        }
        Outcome::Written { steps, tokens } => format!(
            "Wrote {path} (steps: {steps}, tokens: {tokens}). Read it with `tokenroof report`."
        ),
    })
}

/// While the command still runs.
pub fn obstacle(obstacle: Obstacle) -> String {
    format!("nothing is being recorded: {}", advice(obstacle))
}

fn advice(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Noticed => "see the message above",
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
        Obstacle::StaticDiffusion => DIFFUSION,
        Obstacle::Llamafile => LLAMAFILE,
        Obstacle::ProbeRemoved => REMOVED,
        Obstacle::Unknown => UNKNOWN,
    }
}
