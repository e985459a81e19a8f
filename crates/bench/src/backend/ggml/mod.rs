//! The ggml of an unmodified llama.cpp, through its public functions, in a worker process.

mod builder;
pub mod builds;
mod loaded;
mod own_ops;
mod process;
mod protocol;
mod standard_ops;
mod worker;

use std::cell::RefCell;
use std::ffi::OsString;
use std::sync::OnceLock;

use tokenroof_kernels::Cpu;
use tokenroof_machine::host;
use tokenroof_machine::limits::HostLimits;
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::tensor::Data;
use tokenroof_results::record::{BUILD_KEY, Description, REPACKED_FORM};

use self::builder::Builder;
use self::process::Worker;
use self::protocol::{Lap, Request};
pub use self::worker::serve;
use super::{
    Backend, DeviceKind, Failure, Family, Form, Loading, Numbering, Opened, Options, Rotation,
    Target,
};

/// The hidden command of our own program that calls [`serve`].
pub const WORKER_COMMAND: &str = "ggml-worker";
/// What starts this program again, if the process's executable does not, as in Python.
pub static OWN_COMMAND: OnceLock<Vec<OsString>> = OnceLock::new();
/// A lap on the CPU needs no more arithmetic than this, since the caches are swept before it.
const OPERATIONS_A_LAP: f64 = 4e9;
/// ggml does not tell the size of a GPU's cache, and none has more.
const DEVICE_CACHE_BYTES: usize = 128 << 20;

pub(super) const FAMILY: Family = Family {
    kinds: &[DeviceKind {
        name: "ggml",
        is_host: true,
        numbering: Numbering::Named,
        visibility: &[],
    }],
    survey: |_| vec![builds::find(&[]).map(|_| Vec::new())],
    open,
};

pub fn drives(target: Target) -> bool {
    target.kind == &FAMILY.kinds[0]
}

struct GgmlBackend {
    description: Description,
    label: Option<String>,
    worker: RefCell<Worker>,
    /// Our own loops, if the device works in the host's memory.
    host: Option<(Cpu, HostLimits)>,
    has_loops: bool,
}

/// One way to run a case.
struct Variant<'a> {
    form: Form,
    builder: Builder<'a>,
}

fn open(target: Target, options: &Options) -> Opened {
    let (cpu, build) = (options.cpu()?, &options.ggml[target.build]);
    let device = target.device.map(str::to_owned);
    let of_build = |cause| Failure(format!("{}: {cause}", build.libraries.display()));
    let (worker, mut opened) = Worker::start(
        build.libraries.clone(),
        device,
        cpu.threads(),
        options.torch.timeout,
    )
    .map_err(of_build)?;
    (opened.versions).extend(
        build
            .label
            .clone()
            .map(|label| (BUILD_KEY.to_owned(), label)),
    );
    let description = target.describe(&opened.description, cpu.threads(), None, opened.versions);
    let limits = opened.is_host.then(|| HostLimits::new(&cpu)).transpose()?;
    Ok(Box::new(GgmlBackend {
        description,
        label: build.label.clone(),
        worker: RefCell::new(worker),
        host: limits.map(|limits| (cpu, limits)),
        has_loops: false,
    }))
}

impl GgmlBackend {
    /// Those that the build and the device have. One that crashes the worker counts, to be reported.
    fn variants<'a>(&self, case: &'a Case) -> Vec<Variant<'a>> {
        let offered =
            |repacks: bool, name: Option<&str>, write: fn(&mut Builder<'a>) -> Option<()>| {
                let mut builder = Builder::new(case);
                builder.program.repacks = repacks;
                write(&mut builder)?;
                let request = Request::Offers(builder.program.clone());
                self.worker
                    .borrow_mut()
                    .ask(&request, &[])
                    .unwrap_or(true)
                    .then_some(())?;
                let build = self.label.as_deref().unwrap_or("ggml");
                // Where only one layout runs, it stands for its build.
                let is_second = repacks && !case.args().is("layout", "usual");
                let form = Form {
                    provider: if is_second {
                        format!("{build} {REPACKED_FORM}")
                    } else {
                        build.to_owned()
                    },
                    name: name.map(str::to_owned),
                    precision: self.precision(case),
                    timer: "host clock".to_owned(),
                    mode: "native".to_owned(),
                };
                Some(Variant { form, builder })
            };
        let args = case.args();
        let may_repack = case.operator.has("layout") && !args.is("layout", "plain");
        let repacked = may_repack
            .then(|| offered(true, Some(REPACKED_FORM), Builder::own_op))
            .flatten();
        let wants_plain = repacked.is_none() || !args.is("layout", "usual");
        let plain = wants_plain
            .then(|| offered(false, None, Builder::own_op))
            .flatten();
        let native = offered(false, Some("in its own type"), Builder::native_op);
        let is_same = native.is_some() && args.is("dtype", "float32");
        let widened = offered(false, Some("in float32"), Builder::standard_op).filter(|_| !is_same);
        [plain, repacked, native, widened]
            .into_iter()
            .flatten()
            .collect()
    }

    fn precision(&self, case: &Case) -> Dtype {
        match case.operator.name {
            // ggml finds its angles by repeated multiplication, which at late positions is as coarse.
            "rotary_embedding" => Dtype::Bfloat16,
            _ if self.host.is_none() && case.is_matrix_product() => Dtype::Float16,
            _ => Dtype::Float32,
        }
    }

    fn rotation(&self, case: &Case) -> Option<Rotation> {
        let work = Some(case.work()).filter(|work| work.read_bytes > 0.0)?;
        Some(match self.host {
            Some(_) => Rotation::new(case, host::cache_bytes())
                .at_most((OPERATIONS_A_LAP / work.operations) as usize),
            None => Rotation::new(case, DEVICE_CACHE_BYTES),
        })
    }
}

impl Backend for GgmlBackend {
    fn description(&self) -> &Description {
        &self.description
    }

    fn providers(&self, case: &Case) -> Vec<String> {
        let mut names = Vec::from_iter(self.variants(case).into_iter().map(|it| it.form.provider));
        names.dedup();
        names
    }

    fn host_bytes(&self, case: &Case) -> f64 {
        // Casts to `float32` and back, in each of two forms, take the most.
        let each = if case.operator.has("layout") {
            2.0
        } else {
            5.0
        };
        let once = case.input_bytes() + case.output_bytes();
        let copies = self.rotation(case).filter(|_| self.host.is_some());
        2.0 * once + each * copies.map_or(once, |rotation| rotation.bytes(case))
    }

    fn load<'a>(&'a mut self, case: &'a Case, data: &'a Data) -> Loading<'a> {
        let lap = self
            .rotation(case)
            .map_or(Lap::Warm, |Rotation { copies, lead_in }| Lap::Cold {
                copies,
                lead_in,
            });
        Ok(Box::new(loaded::LoadedCase {
            variants: self.variants(case),
            backend: self,
            case,
            data,
            lap,
            loaded: Vec::new(),
        }))
    }
}
