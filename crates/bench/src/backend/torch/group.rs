//! A worker that has joined the other ranks' workers. Every rank must make the same requests.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokenroof_ops::tensor::{Data, Tensors};
use tokenroof_results::record::{Description, Rank};

use super::device::{self, Identity};
use super::worker::Worker;
use crate::backend::{Failure, Options, Target};

#[derive(Deserialize)]
struct Facts {
    device: Identity,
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
    pub(crate) fn join(
        target: Target,
        options: &Options,
        rank: &Rank,
        (host, port): &(String, String),
    ) -> Result<Self, Failure> {
        let request = json!({
            "command": "join",
            "files": [],
            "rank": rank.number,
            "world_size": rank.world_size,
            "host": host,
            "port": port,
            "timeout": options.torch.timeout.as_secs_f64(),
        });
        let opening = device::opening(target, options, request);
        let (worker, facts) = Worker::start::<Facts>(&options.torch, opening).map_err(|cause| {
            Failure(format!(
                "{target} could not join the other ranks at {host}:{port}: {cause}"
            ))
        })?;
        Ok(Self {
            description: facts.device.describe(target),
            library: facts.library,
            rank: rank.number,
            on_host: target.is_host(),
            worker,
        })
    }

    /// The highest `value` that any rank gives. If this fails, the group is broken.
    pub(crate) fn highest(&mut self, value: f64) -> Result<f64, Failure> {
        let request = json!({ "command": "highest", "value": value });
        self.worker.ask(request)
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
        let tensors = data.map(|data| vec![&data.inputs["src"], &data.outputs["dst"]]);
        let tensors = tensors.unwrap_or_default();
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
        let request = json!({ "command": "outputs" });
        self.worker.exchange(request, &[], &mut results.0)
    }

    /// The mean time of `calls` calls, which all ranks start together.
    pub(crate) fn sample(&mut self, calls: usize) -> Result<Duration, Failure> {
        let request = json!({ "command": "sample", "calls": calls });
        let seconds = self.worker.ask(request)?;
        Duration::try_from_secs_f64(seconds)
            .map_err(|_| Failure(format!("the clock read {seconds} s")))
    }

    pub(crate) fn unload(&mut self) -> Result<(), Failure> {
        self.worker.ask(json!({ "command": "unload" }))
    }
}
