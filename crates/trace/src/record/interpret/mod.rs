//! Turns one process's raw records into facts and steps.

mod graphs;
mod held;
mod loads;
mod output;
mod pages;
mod phases;
mod repeats;
mod samples;
mod serving;
mod steps;
mod tables;
mod timings;
mod troubles;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tokenroof_llama::program::{self, Role};
use tokenroof_llama::{flags, redact};
use tokenroof_probe::records::{self as raw, Address, Record};
use tokenroof_probe::wire::Name;

use self::graphs::Joined;
use self::held::Held;
use self::loads::Loads;
pub(super) use self::output::Output;
use self::pages::Residency;
use self::phases::{Batch, History};
use self::samples::Samples;
use self::serving::{Serving, note};
use crate::{Device, Fact, Happening, Phase, Process, Prompted};

#[derive(Default)]
pub(super) struct Interpreter {
    process: Process,
    executable: PathBuf,
    /// The process's place in the trace, from its first step on.
    number: Option<u32>,
    is_bench: bool,
    /// Whether a second context is for drafting, as in llama.cpp's own programs.
    may_draft: bool,
    /// `Some` in `llama-server`, and in the `llama-cli` that is built on it.
    serving: Option<Serving>,
    /// `llama-bench` warms each context up with a whole test, and does not say so.
    warms_up_silently: bool,
    loads: Loads,
    residency: Residency,
    /// By scheduler and slot.
    graphs: HashMap<(Address, u32), Slot>,
    /// Those that have run a step.
    contexts: HashMap<Address, Context>,
    /// Those that were seen being made, until they are freed.
    made: HashMap<Address, Made>,
    warming_up: HashSet<Address>,
    /// By thread.
    calls: HashMap<Address, Decoding>,
    last_context: HashMap<Address, Address>,
    last_step_read_disk: bool,
    held: Held,
    samples: Samples,
}

/// A graph is joined at its first step, which tells its back ends.
enum Slot {
    Raw(raw::Graph),
    Joined(Rc<Joined>),
}

struct Context {
    number: u32,
    load: Option<usize>,
    history: History,
    /// The tokens that it has run, warm-ups aside.
    tokens: u64,
    was_cleared: bool,
}

struct Made {
    raw: raw::Made,
    is_draft: bool,
}

struct Decoding {
    context: Address,
    context_length: Option<u32>,
    batch: Batch,
    /// The call's time up to here has been given to steps.
    counted_ns: u64,
    has_steps: bool,
}

impl Interpreter {
    pub(super) fn has_steps(&self) -> bool {
        self.number.is_some()
    }

    pub(super) fn pid(&self) -> u32 {
        self.process.pid
    }

    pub(super) fn program(&self) -> Option<(u32, &Path)> {
        Some((self.number?, &self.executable))
    }

    pub(super) fn take(&mut self, record: Record, output: &mut Output) {
        match record {
            Record::Process(process) => self.begin(&process, output),
            Record::Build(build) if output.is_traced => self.describe_build(&build),
            Record::Build(_) => {}
            Record::Opened(opened) => self.loads.opened(opened, &mut self.residency),
            Record::Header(header) => self.loads.header(&header, output),
            Record::Trouble(it) if it.is_fatal() => output.fail(troubles::sentence(&it)),
            Record::Trouble(trouble) => output.alert(troubles::sentence(&trouble)),
            Record::Renamed(renamed) => self.loads.renamed(renamed),
            Record::Adopted(()) => self
                .loads
                .loads
                .iter_mut()
                .for_each(|it| it.is_written = true),
            Record::Weights(buffer) => self.loads.weights(buffer),
            Record::Loaded(loaded) => self.loads.loaded(&loaded, &mut self.residency, output),
            Record::Made(raw) => {
                let is_draft = self.may_draft && self.made.values().any(|it| !it.is_draft);
                self.made.insert(raw.context, Made { raw, is_draft });
            }
            Record::Cut(cut) => drop(self.cut(&cut, output)),
            Record::Took(time_ns) => {
                if let Some(serving) = &mut self.serving {
                    serving.took_token(output.since_start(time_ns), self.held.events());
                }
            }
            Record::Tokenized((tokens, time_ns)) if self.serving.is_some() => {
                let arrived = Happening::Arrived { tokens };
                note(self.held.events(), output.since_start(time_ns), arrived);
            }
            Record::Tokenized(_) => {}
            Record::Decode(call) => self.call(&call, output),
            Record::Returned((thread, time_ns)) => self.returned(thread, time_ns),
            Record::Graph(graph) => {
                let key = (graph.scheduler, graph.slot);
                self.graphs.insert(key, Slot::Raw(graph));
            }
            Record::Step(step) => self.step(*step, output),
            Record::Cleared(thread) => drop(self.cleared(thread)),
            Record::Warmup((context, true)) => drop(self.warming_up.insert(context)),
            Record::Warmup((context, false)) => drop(self.warming_up.remove(&context)),
            Record::Freed(object) => {
                self.graphs.retain(|&(scheduler, _), _| scheduler != object);
                self.contexts.remove(&object);
                self.made.remove(&object);
                self.warming_up.remove(&object);
                self.loads.owners.remove(&object);
                self.loads.caches.remove(&object);
                self.samples.forget(object);
            }
        }
        self.held.release(0, output);
    }

    /// Writes the steps that have waited long enough. All records up to `now_ns` have been taken.
    pub(super) fn release(&mut self, now_ns: u64, output: &mut Output) {
        self.held.release(now_ns, output);
    }

    /// No more records will come.
    pub(super) fn end(&mut self, output: &mut Output) {
        self.held.release(u64::MAX, output);
        let (number, executable) = (self.number, std::mem::take(&mut self.executable));
        *self = Self {
            number,
            executable,
            ..Self::default()
        };
    }

    fn begin(&mut self, process: &raw::Process, output: &Output) {
        let line = String::from_utf8_lossy(&process.command);
        let folder = Path::new(OsStr::from_bytes(&process.folder));
        let words = line.split_terminator('\0');
        let words: Vec<_> = words.map(|word| from_here(word, folder)).collect();
        self.executable = OsStr::from_bytes(&process.executable).into();
        let arguments = words.get(1..).unwrap_or_default();
        let executable = self.executable.to_string_lossy();
        let role = Role::of(&executable, arguments);
        self.is_bench = role == Some(Role::Bench);
        self.may_draft = program::may_draft(&executable, arguments);
        self.serving = role.is_some_and(Role::serves).then(Serving::default);
        self.warms_up_silently = self.is_bench && !flags::skips_warmup(&words);
        self.process.pid = process.pid;
        self.process.command = redact::command(&words, output.records_tokens);
        self.residency.page_bytes = process.page_bytes;
    }

    fn describe_build(&mut self, build: &raw::Build) {
        let part = |what: String, commit: Option<Name>| match commit {
            Some(commit) if !matches!(commit.bytes(), b"" | b"unknown") => {
                format!("{what} ({commit})")
            }
            _ => what,
        };
        let number = build.llama_number.filter(|&number| number > 0);
        let llama = number.map(|it| part(format!("llama.cpp build {it}"), build.llama_commit));
        let version = build.ggml_version.filter(|it| !it.bytes().is_empty());
        let ggml = version.map(|it| part(format!("ggml {it}"), build.ggml_commit));
        let parts = llama.into_iter().chain(ggml);
        self.process.build = parts.reduce(|llama, ggml| format!("{llama}, {ggml}"));
        self.process.libraries = build
            .libraries
            .iter()
            .filter_map(|it| checksum(it))
            .collect();
        let device = |it: &raw::Device| {
            let (name, memory_bytes) = (shareable(it.description), it.memory_bytes);
            (shareable(it.backend), Device { name, memory_bytes })
        };
        self.process.devices = build.devices.iter().map(device).collect();
        let features = build.cpu_features.as_ref();
        self.process.cpu_features = features.map(|all| all.iter().map(Name::to_string).collect());
    }

    fn process_number(&mut self, output: &mut Output) -> u32 {
        *self.number.get_or_insert_with(|| {
            output.fact(Fact::Process(self.process.clone()));
            output.info.processes.len() as u32 - 1
        })
    }

    /// The number in the trace that a context has, or gets with its first step.
    fn number_of(&self, context: Address, output: &Output) -> u32 {
        let known = self.contexts.get(&context).map(|context| context.number);
        known.unwrap_or(output.info.contexts.len() as u32)
    }

    fn cut(&mut self, cut: &raw::Cut, output: &Output) -> Option<()> {
        let mut made = self.made.values().filter(|made| !made.is_draft);
        let made = made.find(|made| made.raw.cache == Some(cut.cache))?;
        let (context, time_ns) = (
            self.number_of(made.raw.context, output),
            output.since_start(cut.time_ns),
        );
        let checked = self
            .serving
            .as_mut()?
            .cut(context, cut.sequence, cut.position, time_ns)?;
        note(self.held.events(), time_ns, checked);
        Some(())
    }

    fn prompts_in(&mut self, call: &raw::Decode, output: &Output) -> Option<Vec<Prompted>> {
        let context = self.number_of(call.context, output);
        let serving = self.serving.as_mut()?;
        if self.made.get(&call.context)?.is_draft {
            serving.draft_called();
            return None;
        }
        let prompted = serving.called(context, &call.batch)?;
        for &(time_ns, part) in &prompted {
            note(self.held.events(), time_ns, Happening::Prompted(part));
        }
        Some(prompted.into_iter().map(|(_, part)| part).collect())
    }

    fn call(&mut self, call: &raw::Decode, output: &Output) {
        let prompted = self.prompts_in(call, output);
        self.held.settle(call.thread);
        let history = self.contexts.get(&call.context).map(|it| &it.history);
        let begun = Decoding {
            context: call.context,
            context_length: call.context_length,
            batch: Batch::new(
                &call.batch,
                history.unwrap_or(&History::default()),
                prompted.as_deref(),
            ),
            counted_ns: call.time_ns,
            has_steps: false,
        };
        self.calls.insert(call.thread, begun);
    }

    fn returned(&mut self, thread: Address, time_ns: u64) {
        let call = self.calls.remove(&thread).filter(|call| call.has_steps);
        if let Some((call, step)) = call.zip(self.held.steps(thread).next_back()) {
            *step.overhead_ns.get_or_insert(0) += time_ns.saturating_sub(call.counted_ns);
            step.ends_call = Some(true);
        }
    }

    /// A context's first tokens were a trial if they are few and its cache is cleared right after.
    fn cleared(&mut self, thread: Address) -> Option<()> {
        let context = self.contexts.get_mut(&self.last_context.remove(&thread)?)?;
        (context.was_cleared, context.history) = (true, History::default());
        self.serving = self.serving.take().map(Serving::cleared);
        if context.tokens <= program::WARM_UP_TOKENS.into() && !self.is_bench {
            context.tokens = 0;
            self.held
                .steps(thread)
                .for_each(|step| step.phase = Phase::Warmup);
        }
        self.held.settle(thread);
        Some(())
    }
}

/// A library's name without its version, and what tells its contents from another's.
fn checksum(path: &[u8]) -> Option<(String, String)> {
    let path = Path::new(OsStr::from_bytes(path));
    let name = path.file_name()?.to_str()?.split(".so").next()?;
    let (mut file, mut hasher) = (
        BufReader::new(File::open(path).ok()?),
        crc32fast::Hasher::new(),
    );
    while let bytes @ [_, ..] = file.fill_buf().ok()? {
        hasher.update(bytes);
        let len = bytes.len();
        file.consume(len);
    }
    Some((name.to_owned(), format!("{:08x}", hasher.finalize())))
}

/// A remote back end has its server's address in its own name, its buffers' and its tensors'.
fn shareable(name: Name) -> String {
    redact::addresses(&name.text()).into_owned()
}

/// Behind a wrapper that changed folder, the path of a program or a model would lead nowhere.
fn from_here(word: &str, folder: &Path) -> String {
    let path = folder.join(word);
    let has_moved = std::env::current_dir().is_ok_and(|own| own != folder);
    let may_be_path = word.contains('/') || word.ends_with(".gguf");
    match has_moved && may_be_path && path.is_file() {
        true => path.display().to_string(),
        false => word.to_owned(),
    }
}
