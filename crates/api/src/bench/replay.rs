//! `tokenroof bench --trace`.

use std::path::Path;

use anyhow::Context as _;
use tokenroof_analysis::replay::Replayer;

use super::{Benched, Context, Progress, model};
use crate::WrongCall;
use crate::output::Output;
use crate::traces::Opener;

pub(super) fn run(
    context: &mut Context,
    path: &Path,
    output: Option<Output>,
) -> anyhow::Result<Benched> {
    if context.job.is_some() || !context.is_all_ggml() {
        let advice = "--trace replays ggml's operators on one machine; give only --backend ggml or ggml:DEVICE";
        anyhow::bail!(WrongCall(advice.to_owned()));
    }
    let mut replayer = Replayer::default();
    let mut warn = |warning: String| (context.observe)(Progress::Warning(&warning));
    let info = Opener::new(None, &mut warn).read(path, |step, info| replayer.add(step, info))?;
    let backend = context
        .targets
        .first()
        .and_then(|it| it.device)
        .unwrap_or("CPU");
    let replay = replayer
        .snapshot(&info, context.threads.map(|it| it as u32), backend)
        .context(path.display().to_string())?;
    context.threads = replay.threads.map(|it| it as usize);
    if let Some((step, threads)) = replay.left_out {
        let warning = format!(
            "the {step} ran with other threads and is left out; replay it with --threads {threads}"
        );
        (context.observe)(Progress::Warning(&warning));
    }
    for other in &replay.elsewhere {
        let warning = format!(
            "operators that ran on {other} are replayed on {backend}, so their traced times are left out; to compare with those, give --backend ggml:{other}"
        );
        (context.observe)(Progress::Warning(&warning));
    }
    model::time(context, replay.cases, output)
}
