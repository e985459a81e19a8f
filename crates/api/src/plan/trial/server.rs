//! Starts a server with each candidate's settings, and sends it a trace's load.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{bail, ensure};
use tokenroof_analysis::plan::trial::{Entrant, Failure, Load, NoBaseline, Sample, Trial};
use tokenroof_analysis::requests::{Dated, Rebuilder};
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_llama::server::{ACCESS_VARIABLES, HEALTH_PATH, KEY_VARIABLE};
use tokenroof_llama::session::Session;
use tokenroof_trace::record::{self, Options};
use tokenroof_trace::{Info, Step, Urgency};
use tokenroof_units::duration;

use super::{clients, ended};
use crate::plan::{Observer, Progress, TrialOptions};
use crate::server::Client;
use crate::traces::Opener;

/// Each has a thread.
const MOST_REQUESTS: usize = 1000;
const POLL: Duration = Duration::from_millis(50);

pub(super) fn trial(
    trace: &Path,
    options: &TrialOptions,
    observe: Observer,
) -> anyhow::Result<Trial> {
    let load = load(trace, options, observe)?;
    let command = CommandLine::asking(&options.command);
    ensure!(
        command.flags.is_some(),
        "cannot tell which flags {} takes; give the path of llama-server, with its flags as separate words",
        command.program()
    );
    observe(Progress::Replaying(&load));
    serve(&command, &load, options.time_limit)?.map_err(NoBaseline)?;
    let slots = Session::of(&command, 0, KvTypes::default()).cache.slots;
    let mut runs = 0;
    let mut run = |entrant: &Entrant| {
        runs += 1;
        observe(Progress::Running(runs, entrant));
        serve(
            &CommandLine::new(&entrant.command, command.flags.as_ref()),
            &load,
            options.time_limit,
        )
    };
    Trial::run(
        &command,
        load.candidates(&command, slots),
        options.rounds,
        Some(&load),
        &mut run,
    )
}

fn load(trace: &Path, options: &TrialOptions, observe: Observer) -> anyhow::Result<Load> {
    let warn = &mut |warning| observe(Progress::Warning(warning));
    let mut opener = Opener::new(None, warn);
    let window = options.period.window(&mut opener, trace)?;
    let (mut rebuilder, mut requests) = (Rebuilder::default(), Vec::new());
    let mut keep = |news: Dated| {
        let has_room = requests.len() <= MOST_REQUESTS;
        requests.extend(news.request_in(window).filter(|_| has_room));
    };
    opener.read(trace, |step, info| {
        rebuilder.add(step, info).for_each(&mut keep)
    })?;
    rebuilder.end().into_iter().for_each(keep);
    let (trace, choose) = (
        trace.display(),
        "choose a part with --from and --to, or --last",
    );
    ensure!(
        requests.len() <= MOST_REQUESTS,
        "{trace}: a load can have {MOST_REQUESTS} requests, and this has more; {choose}"
    );
    let load = Load::of(requests);
    ensure!(
        !load.orders.is_empty(),
        "{trace}: no request that generated a token is in the trace, or in its window; trace llama-server while it has some"
    );
    ensure!(
        u128::from(load.duration_ns) < options.time_limit.as_nanos(),
        "{trace}: the load takes {}, which is more than --time-limit, and is sent dozens of times; {choose}",
        duration(load.duration_ns as f64)
    );
    Ok(load)
}

/// The inner error is why the server gave no timing.
fn serve(
    command: &CommandLine,
    load: &Load,
    time_limit: Duration,
) -> anyhow::Result<Result<Sample, Failure>> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let place = [
        command.setting(Knob::Host, address.ip()),
        command.setting(Knob::Port, address.port()),
    ];
    let words = command
        .without(&[Knob::Access])
        .changed(&Vec::from_iter(place.into_iter().flatten()))
        .words;
    let (log, mut process) = (tempfile::tempfile()?, Command::new(&words[0]));
    process
        .args(&words[1..])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log.try_clone()?);
    ACCESS_VARIABLES
        .iter()
        .for_each(|variable| _ = process.env_remove(variable));
    // A server may have tools, which other users of the machine must not reach.
    let key = [(); 2]
        .map(|()| format!("{:016x}", RandomState::new().hash_one(0)))
        .concat();
    process.env(KEY_VARIABLE, &key);
    let options = Options {
        time_limit: Some(time_limit),
        ..Options::default()
    };
    let (client, has_ended) = (
        Client::new(&format!("http://{address}"), Some(key), time_limit),
        AtomicBool::new(false),
    );
    let send = || {
        while client.get(HEALTH_PATH).is_err() && !has_ended.load(Ordering::Relaxed) {
            thread::sleep(POLL);
        }
        let outcome = clients::send(&client, load, &has_ended);
        let was_serving = !has_ended.load(Ordering::Relaxed);
        options.ending.request(Urgency::Ask);
        (outcome, was_serving)
    };
    // The recorder is there for its time limit and its care with signals.
    let (recording, sent) = thread::scope(|scope| {
        let sending = scope.spawn(send);
        let recording = record::record(process, &options, &mut |_: &Step, _: &Info| {});
        has_ended.store(true, Ordering::Relaxed);
        (
            recording,
            sending
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    });
    let recording = recording?;
    Ok(match sent {
        _ if recording.interrupted => bail!("interrupted before the trial was complete"),
        (Ok(sample), _) => Ok(sample),
        _ if recording.timed_out => Err(Failure::Unserved(time_limit.as_secs())),
        (Err(why), true) if recording.status.success() => Err(Failure::Refused(why)),
        _ => Err(ended(recording.status, log)?),
    })
}
