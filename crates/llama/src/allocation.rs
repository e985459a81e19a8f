//! Asks the user's llama.cpp what it would allocate.
//!
//! Before it loads a model, its `--fit` makes a context on weights that have no data, and logs the
//! sizes. The program is started for that alone, and ended once they are out.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use tokenroof_model::Model;

use crate::architecture::Quirk;
use crate::command::CommandLine;
use crate::flags::Knob;
use crate::kv_type::KvTypes;
use crate::program::Role;
use crate::session::Session;
use crate::settings::Settings;

const MIB: f64 = (1 << 20) as f64;
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The flags that are passed on. Any other might write a file, download or listen.
const SIZING: [Knob; 21] = [
    Knob::Context,
    Knob::Batch,
    Knob::MicroBatch,
    Knob::KeyType,
    Knob::ValueType,
    Knob::FlashAttention,
    Knob::Slots,
    Knob::UnifiedCache,
    Knob::SplitCache,
    Knob::SwaFull,
    Knob::Embeddings,
    Knob::GpuLayers,
    Knob::CpuMoe,
    Knob::AllCpuMoe,
    Knob::OverrideTensor,
    Knob::TensorSplit,
    Knob::SplitMode,
    Knob::Devices,
    Knob::NoOpOffload,
    Knob::NoKvOffload,
    Knob::NoRepack,
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allocations {
    /// The KV caches and recurrent states, wherever they are.
    pub cache_bytes: u64,
    /// How far the log's rounding may have moved that.
    pub cache_rounding_bytes: u64,
    /// A compressor's state is not in that sum, since it is logged as empty.
    pub omits_state: bool,
    pub host_compute_bytes: u64,
    pub gpus: Vec<OnGpu>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OnGpu {
    /// Rounded down to a MiB, like `cache_bytes`.
    pub weight_bytes: u64,
    pub cache_bytes: u64,
    pub compute_bytes: u64,
}

/// Why there is no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unanswered {
    /// The program is not here, or is not one that can be asked.
    NotAsked,
    /// It ended or took too long, after this complaint if it had one.
    Failed(Option<String>),
}

/// `command` gives the program and its settings. Its own model is ignored.
pub fn ask(command: &CommandLine, model: &Model) -> Result<Allocations, Unanswered> {
    let path = Path::new(&model.files()[0].location);
    let mut found = dry_run(command, path)?;
    let session = Session::of(command, command.context().unwrap_or(0), KvTypes::default());
    if session.cache.slots > 1
        && Settings::of(model)
            .quirks
            .contains(&Quirk::ReservesForOneSlot)
    {
        let context = session.slot_context().max(session.cache.micro_batch);
        let one_slot = [
            command.setting(Knob::Slots, 1),
            command.setting(Knob::Context, context),
        ];
        let alone = dry_run(
            &command.changed(&Vec::from_iter(one_slot.into_iter().flatten())),
            path,
        )?;
        found.host_compute_bytes = found.host_compute_bytes.max(alone.host_compute_bytes);
        for (gpu, alone) in found.gpus.iter_mut().zip(alone.gpus) {
            gpu.compute_bytes = gpu.compute_bytes.max(alone.compute_bytes);
        }
    }
    Ok(found)
}

/// The instructions that the command's build uses, as ggml spells them. Only its server tells
/// them before it loads the weights.
pub fn cpu_features(command: &CommandLine, model: &Model) -> Option<Vec<String>> {
    let own = command
        .only(&[])
        .into_iter()
        .next()
        .filter(|_| command.flags.is_some())?;
    let server = Path::new(&own).with_file_name("llama-server");
    let server = CommandLine::new(&[server.to_str()?.to_owned()], command.flags.as_ref());
    let path = Path::new(&model.files()[0].location);
    start(&server, path, read_features).ok()
}

fn read_features(log: Log) -> Result<Vec<String>, Unanswered> {
    let mut before_sizing = log.take_while(|line| !line.contains("constructing llama_context"));
    let line = before_sizing.find(|line| line.contains("system_info:"));
    let listed = line.as_deref().and_then(|line| line.split_once("CPU : "));
    let features = listed.ok_or(Unanswered::Failed(None))?.1.split('|');
    let used = features.filter_map(|feature| feature.trim().strip_suffix(" = 1"));
    Ok(used.map(str::to_owned).collect())
}

fn dry_run(command: &CommandLine, model: &Path) -> Result<Allocations, Unanswered> {
    start(command, model, read_log)
}

type Log = Box<dyn Iterator<Item = String> + Send>;

/// Runs the program until `read` has seen enough of its log.
fn start<T: Send + 'static>(
    command: &CommandLine,
    model: &Path,
    read: fn(Log) -> Result<T, Unanswered>,
) -> Result<T, Unanswered> {
    let role = command.role().filter(|&role| role != Role::Bench);
    let is_here = model.is_file();
    if !is_here || role.is_none() || command.flags.is_none() || !command.accepts(Knob::Fit) {
        return Err(Unanswered::NotAsked);
    }
    let words = command.only(&SIZING);
    let mut process = Command::new(&words[0]);
    process.args(&words[1..]).arg("-m").arg(model);
    process.args(["--fit", "on", "--verbose"]);
    process.args(command.switch(Knob::Offline).map(|setting| setting.flag));
    // A server listens before it loads, and must take nobody's port.
    let folder = tempfile::tempdir().or(Err(Unanswered::NotAsked))?;
    if role == Some(Role::Server) {
        process.arg("--host").arg(folder.path().join("s.sock"));
    }
    let is_setting = |name: &OsString| name.to_string_lossy().starts_with("LLAMA_");
    for name in env::vars_os().map(|(name, _)| name).filter(is_setting) {
        process.env_remove(name);
    }
    process.stdin(Stdio::null()).stdout(Stdio::null());
    let mut child = process
        .stderr(Stdio::piped())
        .spawn()
        .or(Err(Unanswered::NotAsked))?;
    let log = BufReader::new(child.stderr.take().expect("it was piped"));
    let lines = log.split(b'\n').map_while(Result::ok);
    let lines = lines.map(|line| String::from_utf8_lossy(&line).into_owned());
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(read(Box::new(lines))));
    let answer = receiver.recv_timeout(TIME_LIMIT);
    let _ = child.kill().and_then(|()| child.wait());
    answer.unwrap_or(Err(Unanswered::Failed(None)))
}

/// Reads up to the end of the first table of memory.
fn read_log(lines: impl Iterator<Item = String>) -> Result<Allocations, Unanswered> {
    let (mut found, mut compute) = (Allocations::default(), BTreeMap::new());
    let (mut has_context, mut complaint) = (false, None);
    for line in lines {
        if let Some((_, row)) = line.split_once("breakdown_print: |   - ") {
            let (name, figures) = row.split_once('|').unwrap_or_default();
            let name = name.split(' ').next().unwrap_or_default();
            let compute_bytes = compute.remove(name).unwrap_or(0);
            match parts(figures).filter(|_| name != "Host") {
                Some([weight_bytes, cache_bytes]) => found.gpus.push(OnGpu {
                    weight_bytes,
                    cache_bytes,
                    compute_bytes,
                }),
                None => {
                    found.host_compute_bytes = compute.values().sum();
                    return Ok(found);
                }
            }
        } else if line.contains("constructing llama_context") {
            has_context = true;
        } else if let Some((before, bytes)) = size_in(&line).filter(|_| has_context) {
            if let Some(buffer) = before.strip_suffix(" compute buffer") {
                let name = buffer.rsplit(' ').next().unwrap_or_default();
                // BLAS and the CPU share one buffer, and each reports it.
                compute.insert(name.to_owned(), bytes);
            } else if !before.ends_with("buffer") {
                // A cache's buffers are empty, so only its own sum tells.
                found.cache_bytes += bytes;
                found.omits_state |= bytes == 0 && before.contains("comp_state");
                found.cache_rounding_bytes += (0.005 * MIB).ceil() as u64;
            }
        } else if line.contains("fitting params to free memory took") {
            return Err(Unanswered::Failed(complaint));
        } else if let Some(at) = COMPLAINTS.iter().find_map(|words| line.find(words)) {
            complaint.get_or_insert(line[at..].trim().to_owned());
        }
    }
    // Its log is written by another thread, and may lack the last lines.
    let complaint = complaint.unwrap_or("it ended without giving a reason".to_owned());
    Err(Unanswered::Failed(Some(complaint)))
}

const COMPLAINTS: [&str; 6] = [
    "GGML_ASSERT",
    "fatal error",
    "error loading model",
    "failed to initialize the context",
    "llama_init_from_model:",
    "error while handling argument",
];

/// From `… size = 6.00 MiB …`: what comes before, and the bytes.
fn size_in(line: &str) -> Option<(&str, u64)> {
    let (before, after) = line.split_once(" size = ")?;
    let (mebibytes, _) = after.split_once(" MiB")?;
    Some((
        before,
        (mebibytes.trim().parse::<f64>().ok()? * MIB).ceil() as u64,
    ))
}

/// The weights and the cache, from `total = free + (self = weights + cache + compute) + rest`.
fn parts(figures: &str) -> Option<[u64; 2]> {
    let (_, sum) = figures.split_once('(')?.1.split_once('=')?;
    let mut terms = sum.split('+').map(|term| term.trim().parse::<u32>().ok());
    Some([terms.next()??, terms.next()??].map(|mebibytes| u64::from(mebibytes) << 20))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(log: &str) -> Result<Allocations, Unanswered> {
        read_log(log.lines().map(String::from))
    }

    #[test]
    fn each_device_gets_its_own_buffers_and_the_host_the_rest() {
        let log = "load: token to piece cache size = 0.25 MB
            llama_context: constructing llama_context
            llama_kv_cache_iswa: creating SWA KV cache, size = 768 cells
            llama_kv_cache:    CUDA0 KV buffer size =     0.00 MiB
            llama_kv_cache: size =    6.00 MiB (  4096 cells), K (f16):    3.00 MiB
            llama_memory_recurrent: size =    1.50 MiB (     1 cells)
            sched_reserve:      CUDA1 compute buffer size =     9.25 MiB
            sched_reserve:        CPU compute buffer size =     0.75 MiB
            sched_reserve:        CPU compute buffer size =     0.75 MiB
            sched_reserve:  CUDA_Host compute buffer size =    12.50 MiB
            common_memory_breakdown_print: |   - CUDA0 (A (b)) | 90 = 80 + (  0 =  0 + 0 + 0) + 10 |
            common_memory_breakdown_print: |   - CUDA1 (A (b)) | 90 = 70 + ( 14 =  1 + 4 + 9) +  6 |
            common_memory_breakdown_print: |   - Host          |              18 =  3 + 2 + 13     |
            llama_kv_cache: size =    6.00 MiB (  4096 cells)";
        let found = read(log).unwrap();
        assert_eq!(
            (found.cache_bytes, found.host_compute_bytes),
            (30 << 18, 53 << 18)
        );
        let second = OnGpu {
            weight_bytes: 1 << 20,
            cache_bytes: 4 << 20,
            compute_bytes: 37 << 18,
        };
        assert_eq!(found.gpus, [OnGpu::default(), second]);
    }

    #[test]
    fn a_failed_sizing_is_not_followed_into_the_real_load() {
        let log = "E llama_model_load: error loading model: unknown model architecture: 'new'
            I common_fit_params: fitting params to free memory took 0.01 seconds
            common_memory_breakdown_print: |   - Host | 18 =  3 + 2 + 13 |";
        let complaint = "error loading model: unknown model architecture: 'new'";
        assert_eq!(
            read(log),
            Err(Unanswered::Failed(Some(complaint.to_owned())))
        );
    }
}
