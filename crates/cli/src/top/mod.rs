//! `tokenroof top`

mod draw;
mod terminal;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use tokenroof_api::top::{Subject, Watch, watch};
use tokenroof_api::trace::Options;
use tokenroof_trace::{Ending, Urgency};

use crate::{console, trace, values};

const EXAMPLES: &str = "\
Examples:
  Start a server, and watch it:
    tokenroof top -o run.trace -- llama-server -m model.gguf
  Watch a trace that is being written:
    tokenroof top run.trace
  Watch a server that is already running:
    tokenroof top http://localhost:8080";

/// Shows live what a server's slots are doing, and where the time goes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A trace that is being written, or the address of a running llama-server
    #[arg(
        value_name = "TRACE|URL",
        required_unless_present = "command",
        conflicts_with = "command"
    )]
    subject: Option<PathBuf>,
    /// The time between two looks
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = interval)]
    interval: Duration,
    /// End after this many looks
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// The server's key [default: LLAMA_API_KEY]
    #[arg(long, value_name = "KEY", conflicts_with = "command")]
    api_key: Option<String>,
    /// Keep the command's trace in this file
    #[arg(short, long, value_name = "FILE", conflicts_with = "subject")]
    output: Option<PathBuf>,
    /// Drop the oldest steps to keep that file within this size
    #[arg(long, value_name = "SIZE", requires = "output", value_parser = values::trace_size)]
    max_size: Option<u64>,
    /// A command to start and trace. It ends with the view
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let interval = values::duration(text)
        .ok()
        .filter(|it| (0.1..=3600.0).contains(&it.as_secs_f64()));
    interval.ok_or("give a number of seconds from 0.1 to 3600")
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (has_terminal, ending) = (
        io::stdout().is_terminal() && io::stdin().is_terminal(),
        Ending::default(),
    );
    let has_terminal = has_terminal && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    let is_address = |text: &&str| {
        ["http://", "https://"]
            .iter()
            .any(|it| text.to_lowercase().starts_with(it))
    };
    let subject = match &args.subject {
        Some(path) => match path.to_str().filter(is_address) {
            Some(address) => Subject::Server {
                address: address.to_owned(),
                key: args.api_key.clone(),
            },
            None => Subject::File(path.clone()),
        },
        None => Subject::Command {
            options: Options {
                command: args.command.clone(),
                max_bytes: args.max_size,
                ending: ending.clone(),
                ..Options::default()
            },
            output: args.output.clone(),
            stdout: (!has_terminal).then(|| io::stderr().into()),
        },
    };
    let command = args.subject.is_none().then_some(&ending);
    let mut watched = watch(subject)?;
    let shown = match has_terminal {
        true => terminal::show(&mut *watched, args, command),
        false => print_lines(&mut *watched, args),
    };
    ending.request(Urgency::Ask);
    let Some(finished) = watched.finish()? else {
        return shown.map(|()| ExitCode::SUCCESS);
    };
    if finished.launched.status != 0 {
        finished.last_lines.iter().for_each(console::note);
    }
    finished.warnings.iter().for_each(console::warn);
    let status = trace::conclude(&finished.launched, &args.output.clone().unwrap_or_default());
    shown.map(|()| status)
}

/// Each finding is printed once, when it first appears.
fn print_lines(watched: &mut dyn Watch, args: &Args) -> anyhow::Result<()> {
    let (mut said, mut looks, mut due) = (HashSet::new(), 0, Instant::now());
    loop {
        let look = watched.look()?;
        if look.is_behind {
            continue;
        }
        let mut out = io::stdout().lock();
        writeln!(out, "{}", look.screen.line)?;
        // Its figures move, and its words stay.
        let words = |finding: &str| {
            finding
                .chars()
                .filter(|it| it.is_alphabetic())
                .take(24)
                .collect::<String>()
        };
        for finding in look
            .screen
            .findings
            .iter()
            .filter(|it| said.insert(words(it)))
        {
            writeln!(out, "  {finding}")?;
        }
        looks += 1;
        if look.has_ended || args.count == Some(looks) {
            return Ok(());
        }
        due = Instant::now().max(due + args.interval);
        thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}
