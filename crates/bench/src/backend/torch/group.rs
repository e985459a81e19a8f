//! A worker that has joined the other ranks' workers. Every rank must make the same requests.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokenroof_ops::tensor::{Data, Tensors};

use super::Target;
use super::worker::Worker;
use crate::backend::cpu::open_cpu;
use crate::backend::{Description, Failure, Options};
use crate::job::Job;

#[derive(Deserialize)]
struct Facts {
    device: String,
    isa: Option<String>,
    versions: BTreeMap<String, String>,
    library: String,
}

pub struct Group {
    pub description: Description,
    /// What carries the data, such as `nccl`.
    pub library: String,
    pub(crate) rank: usize,
    pub(crate) on_host: bool,
    worker: Worker,
}

impl Group {
    /// Returns once every rank has called it.
    pub fn join(target: Target, options: &Options, job: &Job) -> Result<Self, Failure> {
        let (host, port) = job.meeting_point.as_ref().ok_or_else(|| {
            Failure("the launcher names no place for the ranks to meet; set MASTER_ADDR and MASTER_PORT".to_owned())
        })?;
        let threads = open_cpu(options)?.threads();
        let request = json!({
            "command": "join",
            "kind": target.kind,
            "index": target.index,
            "threads": threads,
            "files": [],
            "rank": job.rank.number,
            "world_size": job.rank.world_size,
            "host": host,
            "port": port,
            "timeout": options.torch.timeout.as_secs_f64(),
        });
        let (worker, facts) =
            Worker::start::<Facts>(&options.torch, request).map_err(|failure| {
                Failure(format!(
                    "{target} could not join the other ranks at {host}:{port}: {failure}"
                ))
            })?;
        let mut machine = crate::backend::host_limits::machine(threads);
        machine.isa = facts.isa;
        machine.versions.extend(facts.versions);
        Ok(Self {
            description: Description {
                name: target.to_string(),
                device: if target.is_host() {
                    machine.cpu.clone()
                } else {
                    facts.device
                },
                machine,
            },
            library: facts.library,
            rank: job.rank.number,
            on_host: target.is_host(),
            worker,
        })
    }

    /// The highest `value` that any rank gives. If this fails, the group is broken.
    pub(crate) fn highest(&mut self, value: f64) -> Result<f64, Failure> {
        (self.worker).ask(json!({ "command": "highest", "value": value }))
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.worker.is_alive()
    }

    /// Readies `operator` among the first `ranks` ranks. The others have no data, and stand by.
    pub(crate) fn load(
        &mut self,
        operator: &str,
        ranks: usize,
        data: Option<&Data>,
    ) -> Result<(), Failure> {
        let tensors: Vec<_> = (data.iter())
            .flat_map(|data| [&data.inputs["src"], &data.outputs["dst"]])
            .collect();
        let request = json!({
            "command": "load",
            "operator": operator,
            "ranks": ranks,
            "dtype": tensors.first().map(|tensor| tensor.dtype.name()),
            "lengths": tensors.iter().map(|tensor| tensor.element_count()).collect::<Vec<_>>(),
        });
        self.worker.exchange(request, &tensors, &mut [])
    }

    /// Runs it once, and fills `results`.
    pub(crate) fn outputs(&mut self, results: &mut Tensors) -> Result<(), Failure> {
        (self.worker).exchange(json!({ "command": "outputs" }), &[], &mut results.0)
    }

    /// The mean time of `calls` calls, which all ranks start together.
    pub(crate) fn sample(&mut self, calls: usize) -> Result<Duration, Failure> {
        let seconds = (self.worker).ask(json!({ "command": "sample", "calls": calls }))?;
        Duration::try_from_secs_f64(seconds)
            .map_err(|_| Failure(format!("the clock read {seconds} s")))
    }

    pub(crate) fn unload(&mut self) -> Result<(), Failure> {
        self.worker.ask(json!({ "command": "unload" }))
    }
}
