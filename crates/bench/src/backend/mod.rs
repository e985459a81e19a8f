//! Where cases run. A back end only loads a case, runs it by its own clock and hands back the
//! outputs. Inputs, checking, timing policy and statistics are the same for all.

pub mod cpu;
pub mod cuda;
pub mod host_limits;
mod rotation;
pub mod torch;

use std::time::Duration;

use tokenroof_kernels::Isa;
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::params::{ParamError, unknown};
use tokenroof_ops::tensor::{Data, Tensors};
use tokenroof_results::record::Bound;
pub use tokenroof_results::record::Description;

pub use self::rotation::Rotation;

/// Why something could not run, with the fix where there is one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

impl From<tokenroof_kernels::Error> for Failure {
    fn from(error: tokenroof_kernels::Error) -> Self {
        Self(error.to_string())
    }
}

impl Failure {
    pub fn no_memory(error: std::io::Error) -> Self {
        Self(format!(
            "could not allocate the tensors ({error}); choose a smaller shape with --set"
        ))
    }
}

pub trait Backend {
    fn description(&self) -> &Description;

    /// The providers that implement the case's operator. Each gets a record, whatever happens.
    fn providers(&self, case: &Case) -> Vec<String>;

    /// The host memory that `load` and the runs will take.
    fn host_bytes(&self, case: &Case) -> f64;

    /// Puts the tensors on the device, as many copies as [`Rotation`] says, every page touched.
    fn load<'a>(
        &'a mut self,
        case: &'a Case,
        data: &'a Data,
    ) -> Result<Box<dyn Loaded + 'a>, Failure>;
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

    /// Makes one lap of the [`Rotation`], and returns the mean time of its timed runs.
    fn sample(&mut self, form: usize) -> Result<Duration, Failure>;

    /// One reading of a limit of the device, in bytes or operations a second, from a loop of its
    /// own. `Read` comes before every sample, and must push the case out of the caches.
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
}

/// A back end that can be named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Cpu,
    /// With the GPU's number.
    Cuda(usize),
    Torch(torch::Target),
}

impl std::str::FromStr for Kind {
    type Err = ParamError;

    fn from_str(name: &str) -> Result<Self, ParamError> {
        if let Some(number) = cuda::parse_name(name) {
            return Ok(Self::Cuda(number));
        }
        match name.to_ascii_lowercase().as_str() {
            "cpu" => Ok(Self::Cpu),
            lower if lower.starts_with("torch") => name.parse().map(Self::Torch),
            _ => Err(unknown(
                "back end",
                name,
                ["cpu", "cuda"].into_iter().chain(torch::NAMES),
            )),
        }
    }
}

impl Kind {
    pub fn open(&self, options: &Options) -> Result<Box<dyn Backend>, Failure> {
        match self {
            Self::Cpu => Ok(Box::new(cpu::CpuBackend::open(options)?)),
            Self::Cuda(number) => Ok(Box::new(cuda::CudaBackend::open(*number, options)?)),
            Self::Torch(target) => Ok(Box::new(torch::TorchBackend::open(*target, options)?)),
        }
    }
}
