//! PyTorch on any of its devices, in a worker process whose source is in `python/`.

mod device;
mod group;
mod limits;
mod loaded;
mod process;
mod settings;
mod worker;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tokenroof_machine::host;
use tokenroof_machine::limits::buffer_bytes;
use tokenroof_ops::case::Case;
use tokenroof_ops::operators;
use tokenroof_ops::tensor::{Data, Spec};
use tokenroof_results::record::Description;

use self::device::{Identity, KINDS, type_of};
pub use self::group::Group;
use self::limits::OwnLoops;
use self::loaded::LoadedCase;
pub use self::settings::{Provider, Settings};
use self::worker::Worker;
use super::{Backend, Failure, Family, Found, Loading, Options, Rotation, Target};

pub(super) const FAMILY: Family = Family {
    kinds: KINDS,
    survey,
    open: |target, options| match TorchBackend::open(target, options) {
        Ok(backend) => Ok(Box::new(backend)),
        Err(failure) => Err(Failure(format!("{target}: {failure}"))),
    },
};

/// What torch.compile and the C++ compiler under it take.
const COMPILER_BYTES: f64 = 1e9;

/// Whether the device is one of PyTorch's.
pub fn drives(target: Target) -> bool {
    KINDS.contains(target.kind)
}

fn survey(options: &Options) -> Vec<Found> {
    let kinds: Vec<_> = KINDS.iter().map(type_of).collect();
    let request = json!({ "command": "survey", "kinds": kinds, "threads": 1 });
    match Worker::start::<[Result<_, String>; KINDS.len()]>(&options.torch, request) {
        Ok((_, found)) => found.map(|names| names.map_err(Failure)).into(),
        Err(failure) => vec![Err(failure); KINDS.len()],
    }
}

/// What a worker says of itself once its device is open.
#[derive(Deserialize)]
struct Facts {
    device: Identity,
    timer: String,
    cache_bytes: usize,
    /// Each with its operators.
    providers: Vec<(String, Vec<String>)>,
    /// By operator, in multiples of the tensors' size.
    temporaries: BTreeMap<String, f64>,
}

struct TorchBackend {
    description: Description,
    target: Target,
    settings: Settings,
    /// The request that a worker starts with.
    opening: Value,
    facts: Facts,
    worker: Worker,
    /// On the host.
    own_loops: Option<OwnLoops>,
}

impl TorchBackend {
    fn open(target: Target, options: &Options) -> Result<Self, Failure> {
        let (settings, cpu) = (options.torch.clone(), options.cpu()?);
        let request = json!({
            "command": "open",
            "operators": operators::ALL.iter().map(|it| it.name).collect::<Vec<_>>(),
            "built_in": settings.built_in(),
            "files": settings.files()?,
            "buffer_bytes": target.is_host().then(buffer_bytes),
        });
        let opening = device::opening(target, options, request);
        let (mut worker, mut facts) = Worker::start::<Facts>(&settings, opening.clone())?;
        let description = facts.device.describe(target);
        let mut own_loops = None;
        if target.is_host() {
            facts.cache_bytes = host::cache_bytes();
            own_loops = Some(OwnLoops::race(cpu, &mut worker)?);
        }
        Ok(Self {
            description,
            own_loops,
            target,
            settings,
            opening,
            facts,
            worker,
        })
    }

    fn restart(&mut self) -> Result<(), Failure> {
        (self.worker, _) = Worker::start::<Facts>(&self.settings, self.opening.clone())?;
        Ok(())
    }

    fn rotation(&self, case: &Case) -> Rotation {
        if type_of(self.target.kind) == "cuda" {
            Rotation::on_gpu(case, self.facts.cache_bytes)
        } else {
            Rotation::new(case, self.facts.cache_bytes)
        }
    }
}

impl Backend for TorchBackend {
    fn description(&self) -> &Description {
        &self.description
    }

    fn gpu_uuid(&self) -> Option<&str> {
        self.facts.device.uuid.as_deref()
    }

    fn providers(&self, case: &Case) -> Vec<String> {
        let offers = self.facts.providers.iter();
        offers
            .filter(|(_, operators)| operators.iter().any(|name| name == case.operator.name))
            .map(|(provider, _)| provider.clone())
            .collect()
    }

    fn host_bytes(&self, case: &Case) -> f64 {
        let compiles = self.providers(case).iter().any(|name| name == "compile");
        let compiler = if compiles { COMPILER_BYTES } else { 0.0 };
        // Apple's GPU shares the host's memory.
        let resident = if self.target.is_host() || type_of(self.target.kind) == "mps" {
            let temporaries = self.facts.temporaries.get(case.operator.name);
            self.rotation(case).bytes(case) * (1.0 + temporaries.unwrap_or(&0.0))
        } else {
            0.0
        };
        // Inputs pass through the host one at a time, and outputs all together.
        let staged = if self.target.is_host() {
            0.0
        } else {
            let inputs = case.inputs().iter().map(Spec::bytes);
            inputs.fold(case.output_bytes(), f64::max)
        };
        compiler + resident + staged
    }

    fn load<'a>(&'a mut self, case: &'a Case, data: &'a Data) -> Loading<'a> {
        Ok(Box::new(LoadedCase::new(self, case, data)?))
    }
}
