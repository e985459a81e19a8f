//! A case's copies on the GPU, and the laps over them.

use std::collections::hash_map::{Entry, HashMap};
use std::time::Duration;

use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::tensor::{Data, Tensor, Tensors};
use tokenroof_results::record::Bound;
use tokenroof_units::size;

use super::driver::{BoundKernel, TimedGraph};
use super::gpu::{Buffers, Gpu};
use super::limits::DeviceLimits;
use super::plans::LaunchPlan;
use crate::backend::{Failure, Form, Loaded, PROVIDER, Rotation};

pub(super) struct LoadedCase<'a> {
    gpu: &'a mut Gpu,
    limits: &'a mut DeviceLimits,
    data: &'a Data,
    plan: LaunchPlan,
    rotation: Rotation,
    /// The tensors and the scratch of each copy.
    copies: Vec<Buffers>,
    /// By form.
    laps: HashMap<usize, TimedGraph>,
}

impl<'a> LoadedCase<'a> {
    pub(super) fn new(
        gpu: &'a mut Gpu,
        limits: &'a mut DeviceLimits,
        case: &Case,
        data: &'a Data,
        plan: LaunchPlan,
    ) -> Result<Self, Failure> {
        let rotation = Rotation::on_gpu(case, gpu.device.l2_bytes);
        let scratch_bytes: usize = plan.scratch.iter().map(|scratch| scratch.1).sum();
        let needed = rotation.bytes(case) as u64 + (rotation.copies * scratch_bytes) as u64;
        let free = gpu.context.free_bytes()? as u64;
        if needed > free {
            return Err(Failure(format!(
                "needs {} of GPU memory, and {} is free; choose a smaller shape with --set",
                size(needed),
                size(free)
            )));
        }
        let copies = (0..rotation.copies)
            .map(|_| load_copy(gpu, data, &plan))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            gpu,
            limits,
            data,
            plan,
            rotation,
            copies,
            laps: HashMap::new(),
        })
    }
}

fn load_copy(gpu: &mut Gpu, data: &Data, plan: &LaunchPlan) -> Result<Buffers, Failure> {
    let mut buffers = Buffers::new();
    for tensor in data.inputs.0.iter().chain(&data.outputs.0) {
        let buffer = gpu.allocate(tensor.bytes().len(), 0)?;
        buffer.upload(tensor.bytes())?;
        buffers.insert(tensor.name, buffer);
    }
    for &(name, bytes) in &plan.scratch {
        buffers.insert(name, gpu.allocate(bytes, 0)?);
    }
    gpu.calls(&plan.setup, &buffers)?
        .iter()
        .try_for_each(BoundKernel::run)?;
    Ok(buffers)
}

impl Loaded for LoadedCase<'_> {
    fn forms(&self) -> Vec<Form> {
        let forms = self.plan.variants.iter().map(|variant| Form {
            provider: PROVIDER.to_owned(),
            name: Some(variant.name.clone()),
            precision: Dtype::Float32,
            timer: "CUDA events in a graph".to_owned(),
            mode: "graph".to_owned(),
        });
        forms.collect()
    }

    fn outputs(&mut self, form: usize) -> Result<Tensors, Failure> {
        let (buffers, outputs) = (&self.copies[0], &self.data.outputs.0);
        for output in outputs {
            buffers[output.name].upload(output.bytes())?;
        }
        let launches = &self.plan.variants[form].launches;
        let calls = self.gpu.calls(launches, buffers)?;
        calls.iter().try_for_each(BoundKernel::run)?;
        let download = |output: &Tensor| {
            let mut result = output.blank().map_err(Failure::no_memory)?;
            buffers[output.name].download(result.bytes_mut())?;
            Ok(result)
        };
        let results: Result<_, _> = outputs.iter().map(download).collect();
        results.map(Tensors)
    }

    fn sample(&mut self, form: usize) -> Result<Duration, Failure> {
        let lap = match self.laps.entry(form) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let launches = &self.plan.variants[form].launches;
                let mut calls = Vec::new();
                for buffers in &self.copies {
                    calls.extend(self.gpu.calls(launches, buffers)?);
                }
                let (lead_in, timed) = calls.split_at(self.rotation.lead_in * launches.len());
                place.insert(TimedGraph::record(&self.gpu.context, lead_in, timed)?)
            }
        };
        // Keeps the GPU busy while the host submits the lap, which it then finds waiting. A copy
        // leaves lines to write back, so a run with no lead-in pays for as many as it leaves.
        self.limits.probe(self.gpu, Bound::Copy)?.graph.start()?;
        Ok(lap.time()? / self.rotation.timed_runs() as u32)
    }

    fn probe(&mut self, limit: Bound) -> Result<f64, Failure> {
        self.limits.probe(self.gpu, limit)?.rate()
    }
}
