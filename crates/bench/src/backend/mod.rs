//! Where cases run. A back end only loads a case, runs it by its own clock and hands back the
//! outputs. Inputs, checking, timing policy and statistics are the same for all.

pub(crate) mod clocks;
pub mod cpu;
mod cuda;
pub mod ggml;
mod limit;
mod rotation;
mod target;
pub mod torch;
mod watchdog;

use std::time::Duration;

use tokenroof_kernels::{Cpu, Isa};
use tokenroof_machine::{host, limits};
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::tensor::{Data, Tensors};
use tokenroof_results::record::{Bound, Description};

use self::rotation::Rotation;
pub use self::target::Target;

/// Every back end, in the order in which they are listed.
const FAMILIES: &[&Family] = &[&cpu::FAMILY, &cuda::FAMILY, &torch::FAMILY, &ggml::FAMILY];

/// The provider of our own kernels.
const PROVIDER: &str = "tokenroof";

/// A back end before it is opened on a device.
#[derive(Debug)]
struct Family {
    kinds: &'static [DeviceKind],
    /// For each of `kinds`. The host's name is filled in by the caller.
    survey: fn(&Options) -> Vec<Found>,
    open: fn(Target, &Options) -> Opened,
}

/// The names of the devices of one kind, or why there is none.
type Found = Result<Vec<String>, Failure>;
type Opened = Result<Box<dyn Backend>, Failure>;
pub type Loading<'a> = Result<Box<dyn Loaded + 'a>, Failure>;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct DeviceKind {
    /// As `--backend` takes it, in lower case.
    pub(crate) name: &'static str,
    is_host: bool,
    numbering: Numbering,
    /// The variables with which a scheduler shows a task only its own devices.
    pub(crate) visibility: &'static [&'static str],
}

/// Whether a device's name ends in its number.
#[derive(Debug, PartialEq, Eq)]
enum Numbering {
    Never,
    IfGiven,
    Always,
    /// It may end in a name instead.
    Named,
}

const GPU_VISIBILITY: &[&str] = &[
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
];

/// Each device as `--backend` takes it, with its own name or why there is none.
pub fn survey(options: &Options) -> Vec<(String, Result<String, Failure>)> {
    let found = FAMILIES.iter().flat_map(|family| (family.survey)(options));
    let mut devices = Vec::new();
    for (Target { kind, .. }, found) in Target::all().zip(found) {
        let name = kind.name.to_owned();
        match found.as_deref() {
            Err(why) => devices.push((name, Err(why.clone()))),
            Ok(_) if kind.is_host => devices.push((name, Ok(host::cpu_name()))),
            Ok([only]) => devices.push((name, Ok(only.clone()))),
            Ok(several) => {
                let numbered = several.iter().enumerate();
                devices.extend(numbered.map(|(at, it)| (format!("{name}:{at}"), Ok(it.clone()))));
            }
        }
    }
    devices
}

/// Why something could not run, with the fix where there is one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

impl From<tokenroof_kernels::Error> for Failure {
    fn from(error: tokenroof_kernels::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<limits::Error> for Failure {
    fn from(error: limits::Error) -> Self {
        Self(error.to_string())
    }
}

impl Failure {
    pub(crate) fn no_memory(error: std::io::Error) -> Self {
        Self(format!(
            "could not allocate the tensors ({error}); choose a smaller shape with --set"
        ))
    }
}

pub trait Backend {
    fn description(&self) -> &Description;

    /// That of its NVIDIA GPU, by which the clocks are read.
    fn gpu_uuid(&self) -> Option<&str> {
        None
    }

    /// The providers that implement the case's operator, if any. Each gets a record, whatever happens.
    fn providers(&self, case: &Case) -> Vec<String>;

    /// The host memory that `load` and the runs will take.
    fn host_bytes(&self, case: &Case) -> f64;

    /// Puts the tensors on the device, as many copies as a lap has, every page touched.
    fn load<'a>(&'a mut self, case: &'a Case, data: &'a Data) -> Loading<'a>;
}

/// One way in which a provider writes an operator. The fastest stands for the provider.
#[derive(Clone, Debug)]
pub struct Form {
    pub provider: String,
    /// Tells a provider's forms apart.
    pub name: Option<String>,
    /// The type that it computes in, which sets its tolerance: `Float32` unless it is reduced.
    pub precision: Dtype,
    /// See [`Method`](tokenroof_results::record::Method).
    pub timer: String,
    pub mode: String,
}

/// A case on a device. Between calls it must leave every core idle.
pub trait Loaded {
    /// The other methods take a place in this list. A form's timer may change at its first sample.
    fn forms(&self) -> Vec<Form>;

    /// Runs a form once, on outputs reset to the data's, and returns them. Compiles if need be.
    fn outputs(&mut self, form: usize) -> Result<Tensors, Failure>;

    /// Makes one lap over the copies, and returns the mean time of its timed runs.
    fn sample(&mut self, form: usize) -> Result<Duration, Failure>;

    /// One reading of a limit of the device, in bytes or operations a second, from a loop of its
    /// own, or 0 if it has none. `Read` comes before every sample, and must push the case out of the caches.
    fn probe(&mut self, limit: Bound) -> Result<f64, Failure>;
}

/// The flags that concern back ends.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// All cores if `None`.
    pub threads: Option<usize>,
    /// The fastest if `None`.
    pub isa: Option<Isa>,
    pub torch: torch::Settings,
    pub ggml: Vec<ggml::builds::Build>,
}

impl Options {
    /// The threads and instruction set that they ask for.
    fn cpu(&self) -> Result<Cpu, Failure> {
        let cpu = self.threads.map_or_else(Cpu::new, Cpu::with_threads)?;
        let isa = self.isa.unwrap_or(cpu.isa());
        Ok(cpu.with_isa(isa)?)
    }
}
