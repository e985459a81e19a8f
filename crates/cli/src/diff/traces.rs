//! `tokenroof diff` on two traces.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tokenroof_analysis::diff::{self, Profile, Profiler, USUAL_DRIFT};
use tokenroof_api::output::PageFile;
use tokenroof_report::{document, html, run_diff as view};

use super::Format;
use crate::console::WrongCall;
use crate::moving::Opener;

#[derive(clap::Args)]
#[group(id = "trace_options")]
pub(super) struct Args {
    /// Another run of A's command. With one on each side, noise is measured; repeatable
    #[arg(long, value_name = "TRACE")]
    also_a: Vec<PathBuf>,

    /// Another run of B's command; repeatable
    #[arg(long, value_name = "TRACE")]
    also_b: Vec<PathBuf>,

    /// How much two runs of one command may differ on this machine [default: 25%]
    #[arg(long, value_name = "PERCENT", value_parser = crate::values::share)]
    drift: Option<f64>,

    /// Show every operator, component, back end and layer, for each phase
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    opener: Opener,
}

impl Args {
    pub(super) fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        (self.also_a.iter().chain(&self.also_b)).chain(&self.opener.model)
    }

    pub(super) fn any_given(&self) -> bool {
        let repeats = self.also_a.len() + self.also_b.len();
        repeats > 0 || self.drift.is_some() || self.all || self.opener.model.is_some()
    }

    fn profile(&self, path: &Path) -> anyhow::Result<Profile> {
        let mut profiler = Profiler::default();
        let info = self.opener.read(path, |step, info| {
            profiler.add(step, info);
            Ok(())
        })?;
        Ok(profiler.finish(&path.display().to_string(), &info)?)
    }

    /// A run that is counted twice would make the noise look smaller.
    fn side(&self, first: &Path, others: &[PathBuf]) -> anyhow::Result<Vec<Profile>> {
        let mut runs = vec![self.profile(first)?];
        for path in others {
            let run = self.profile(path)?;
            if runs.iter().any(|known| known.is_same_run(&run)) {
                let path = path.display();
                return Err(WrongCall(format!(
                    "{path} is a run that this side already has; record a new one"
                ))
                .into());
            }
            runs.push(run);
        }
        Ok(runs)
    }
}

pub(super) fn run(args: &super::Args, page: PageFile) -> anyhow::Result<ExitCode> {
    let options = &args.traces;
    let a = options.side(&args.a, &options.also_a)?;
    let b = options.side(&args.b, &options.also_b)?;

    let difference = diff::diff(&a, &b, options.drift.unwrap_or(USUAL_DRIFT))?;
    page.write(|| html::run_diff(&difference))?;
    crate::console::print(|out| {
        Ok(match args.format {
            Format::Text => out.write_all(view::text(&difference, options.all).as_bytes()),
            Format::Json => document::write(&view::document(&difference), out),
        }?)
    })?;
    Ok(ExitCode::SUCCESS)
}
