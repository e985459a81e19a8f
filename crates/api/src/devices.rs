//! `tokenroof devices`.

use tokenroof_bench::backend::{self, torch};
use tokenroof_report::devices::Device;

use crate::Answer;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub torch: torch::Settings,
}

pub fn devices(options: &Options) -> anyhow::Result<Answer<Vec<Device>>> {
    let found = backend::survey(&backend::Options {
        torch: options.torch.clone(),
        ..backend::Options::default()
    });
    let devices = found.into_iter().map(|(backend, name)| Device {
        backend,
        name: name.map_err(|why| why.0),
    });
    Ok(Answer::new(devices.collect()))
}
