//! PyTorch on any of its devices, in a worker process whose source is in `python/`.

mod group;
mod limits;
mod loaded;
mod process;
mod settings;
mod sources;
mod target;
mod worker;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tokenroof_machine::host;
use tokenroof_ops::case::Case;
use tokenroof_ops::tensor::{Data, Spec};

pub use self::group::Group;
use self::limits::OwnLoops;
use self::loaded::LoadedCase;
pub use self::settings::{Provider, Settings};
pub use self::target::{NAMES, Target};
use self::worker::Worker;
use super::cpu::open_cpu;
use super::{Backend, Description, Failure, Loaded, Options, Rotation, host_limits};

/// What torch.compile and the C++ compiler under it take.
const COMPILER_BYTES: f64 = 1e9;

/// Each kind of device as `--backend` takes it, with its devices' names or why it has none.
pub fn list(settings: &Settings) -> Vec<(String, Result<Vec<String>, Failure>)> {
    let request = json!({ "command": "survey", "kinds": target::kinds(), "threads": 1 });
    let survey = Worker::start::<[Result<Vec<String>, String>; NAMES.len()]>(settings, request)
        .map(|(_, kinds)| kinds);
    let entry = |(at, kind): (usize, _)| {
        let target = Target { kind, index: None };
        let names = survey
            .clone()
            .and_then(|kinds| kinds[at].clone().map_err(Failure));
        let names = names.map(|names| {
            if target.is_host() {
                vec![host::cpu_name()]
            } else {
                names
            }
        });
        (target.to_string(), names)
    };
    target::kinds().into_iter().enumerate().map(entry).collect()
}

/// What a worker says of itself once its device is open.
#[derive(Deserialize)]
struct Facts {
    device: String,
    isa: Option<String>,
    versions: BTreeMap<String, String>,
    timer: String,
    cache_bytes: usize,
    /// Each with its operators.
    providers: Vec<(String, Vec<String>)>,
    /// By operator, in multiples of the tensors' size.
    temporaries: BTreeMap<String, f64>,
}

pub struct TorchBackend {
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
    pub fn open(target: Target, options: &Options) -> Result<Self, Failure> {
        Self::start(target, options).map_err(|failure| Failure(format!("{target}: {failure}")))
    }

    fn start(target: Target, options: &Options) -> Result<Self, Failure> {
        let (settings, cpu) = (options.torch.clone(), open_cpu(options)?);
        let opening = json!({
            "command": "open",
            "kind": target.kind,
            "index": target.index,
            "threads": cpu.threads(),
            "built_in": settings.built_in(),
            "files": settings.files()?,
            "buffer_bytes": target.is_host().then(host_limits::buffer_bytes),
        });
        let (mut worker, mut facts) = Worker::start::<Facts>(&settings, opening.clone())?;
        let mut machine = crate::backend::host_limits::machine(cpu.threads());
        machine.isa = facts.isa.clone();
        machine.versions.extend(facts.versions.clone());
        if target.is_host() {
            (facts.device, facts.cache_bytes) = (machine.cpu.clone(), host::cache_bytes());
        }
        Ok(Self {
            description: Description {
                name: target.to_string(),
                device: facts.device.clone(),
                machine,
            },
            own_loops: target
                .is_host()
                .then(|| OwnLoops::race(cpu, &mut worker))
                .transpose()?,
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
        if self.target.kind == "cuda" {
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
        let resident = if self.target.is_host() || self.target.kind == "mps" {
            let temporaries = self.facts.temporaries.get(case.operator.name);
            self.rotation(case).bytes(case) * (1.0 + temporaries.unwrap_or(&0.0))
        } else {
            0.0
        };
        // Inputs pass through the host one at a time, and outputs all together.
        let staged = if self.target.is_host() {
            0.0
        } else {
            case.problem
                .inputs()
                .iter()
                .map(Spec::bytes)
                .fold(case.output_bytes(), f64::max)
        };
        compiler + resident + staged
    }

    fn load<'a>(
        &'a mut self,
        case: &'a Case,
        data: &'a Data,
    ) -> Result<Box<dyn Loaded + 'a>, Failure> {
        Ok(Box::new(LoadedCase::new(self, case, data)?))
    }
}
