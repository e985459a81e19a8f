//! One line of a result file. The keys are a stored format: add to them, never rename.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tokenroof_ops::case::Work;
use tokenroof_ops::check::{Check, Status};
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::params::Arguments;

pub const FORMAT_VERSION: u32 = 1;
/// Among [`Machine::versions`], it names one of several builds that ran together.
pub const BUILD_KEY: &str = "build";
/// The form of a product whose weights ggml holds in a layout of its own.
pub const REPACKED_FORM: &str = "repacked";

/// One case on one provider. The first five keys are xpu-perf's, so its tools read ours.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The device's name.
    pub sku_name: String,
    pub op_name: String,
    /// Whose implementation ran, such as `tokenroof` or `eager`.
    pub provider: String,
    pub arguments: Arguments,
    /// Absent when the case failed its check or could not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Targets>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// 0 in files that other tools wrote.
    #[serde(default)]
    pub format_version: u32,
    #[serde(default)]
    pub backend: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clocks: Option<Clocks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roofline: Option<Roofline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<Machine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<Rank>,
    /// The steps of a model or a trace that run the case.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<InStep>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InStep {
    pub step: String,
    pub tokens: u64,
    pub calls: u64,
    /// All the step's calls, of every case, which tells whether any is missing.
    pub of_calls: u64,
}

/// One of the processes of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rank {
    pub number: usize,
    pub world_size: usize,
    /// Its number among the ranks of its host.
    pub local: usize,
    pub host: String,
}

/// The median time, and rates from the least work that the operator can do.
/// Counts are floats because xpu-perf writes some as `40996.0`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Targets {
    #[serde(rename = "latency(us)")]
    pub latency_us: f64,
    #[serde(rename = "read_bytes(B)", default, serialize_with = "whole")]
    pub read_bytes: f64,
    #[serde(rename = "write_bytes(B)", default, serialize_with = "whole")]
    pub write_bytes: f64,
    #[serde(rename = "io_bytes(B)", default, serialize_with = "whole")]
    pub io_bytes: f64,
    #[serde(rename = "mem_bw(GB/s)", default)]
    pub gb_per_s: f64,
    #[serde(default, serialize_with = "whole")]
    pub calc_flops: f64,
    #[serde(rename = "calc_flops_power(tflops)", default)]
    pub tera_ops_per_s: f64,
    #[serde(default)]
    pub calc_mem_ratio: f64,
    #[serde(flatten)]
    pub traffic: Option<Traffic>,
    /// Only xpu-perf writes it, for a collective.
    #[serde(
        rename = "latency_list(us)",
        default,
        skip_serializing_if = "Vec::is_empty"
    )]
    pub rank_latencies_us: Vec<f64>,
}

/// A collective's sizes and rates, as nccl-tests defines them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    #[serde(rename = "algo_size(B)", serialize_with = "whole")]
    pub algorithm_bytes: f64,
    #[serde(rename = "bus_size(B)", serialize_with = "whole")]
    pub bus_bytes: f64,
    #[serde(rename = "algo_bw(GB/s)")]
    pub algorithm_gb_per_s: f64,
    #[serde(rename = "bus_bw(GB/s)")]
    pub bus_gb_per_s: f64,
}

fn whole<S: serde::Serializer>(count: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(*count as u64)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub samples: usize,
    #[serde(rename = "min(us)")]
    pub min_us: f64,
    /// The 95 % confidence interval of the median.
    #[serde(rename = "median_low(us)")]
    pub median_low_us: f64,
    #[serde(rename = "median_high(us)")]
    pub median_high_us: f64,
    /// False when the time cap came before the median settled.
    pub stable: bool,
    /// The samples in the order of their turns, while the run that took them lasts.
    #[serde(skip)]
    pub by_turn_us: Vec<f64>,
}

/// An NVIDIA GPU's, as medians over the samples that count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clocks {
    #[serde(rename = "core(MHz)")]
    pub core_mhz: f64,
    #[serde(rename = "memory(MHz)")]
    pub memory_mhz: f64,
    /// Those that ended while power or heat held the clocks down.
    pub throttled_samples: usize,
    /// They are left out, unless there were too few others.
    pub includes_throttled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roofline {
    /// The least time that the limits allow.
    #[serde(rename = "latency(us)")]
    pub latency_us: f64,
    /// That time over the measured one.
    pub fraction: f64,
    pub bound: Bound,
    pub limits: Limits,
}

/// The limit that sets a case's roofline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    Copy,
    Read,
    /// The matrix peak.
    Compute,
    /// The vector peak.
    Arithmetic,
}

/// What the device reached in loops of their own, between this case's samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Counts bytes read plus bytes written.
    #[serde(rename = "copy_bw(GB/s)")]
    pub copy_gb_per_s: f64,
    #[serde(rename = "read_bw(GB/s)")]
    pub read_gb_per_s: f64,
    /// Measured only beside matrix products. A multiply-add is two operations.
    #[serde(rename = "matrix_peak(TOP/s)", skip_serializing_if = "Option::is_none")]
    pub matrix_tera_ops_per_s: Option<f64>,
    /// The operands' type in that peak, unless it is int8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matrix_dtype: Option<Dtype>,
    /// Of float32 multiply-adds, each two operations. Measured only on the host, beside a case that it can bound.
    #[serde(rename = "vector_peak(TOP/s)", skip_serializing_if = "Option::is_none")]
    pub vector_tera_ops_per_s: Option<f64>,
}

impl Limits {
    /// The higher of each limit.
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        let peak =
            |of: fn(Self) -> Option<f64>| [self, other].into_iter().filter_map(of).reduce(f64::max);
        Self {
            copy_gb_per_s: self.copy_gb_per_s.max(other.copy_gb_per_s),
            read_gb_per_s: self.read_gb_per_s.max(other.read_gb_per_s),
            matrix_tera_ops_per_s: peak(|limits| limits.matrix_tera_ops_per_s),
            vector_tera_ops_per_s: peak(|limits| limits.vector_tera_ops_per_s),
            matrix_dtype: self.matrix_dtype.or(other.matrix_dtype),
        }
    }

    /// The least time in microseconds that these limits allow for `work`, and the one that sets it.
    pub fn roofline(&self, work: Work) -> (f64, Bound) {
        let copy_us = (work.read_bytes + work.write_bytes) / self.copy_gb_per_s / 1e3;
        let read_us = work.read_bytes / self.read_gb_per_s / 1e3;
        let compute_us = self
            .matrix_tera_ops_per_s
            .map_or(0.0, |peak| work.operations / peak / 1e6);
        let arithmetic_us = self
            .vector_tera_ops_per_s
            .map_or(0.0, |peak| 2.0 * work.multiplications / peak / 1e6);
        [
            (read_us, Bound::Read),
            (compute_us, Bound::Compute),
            (arithmetic_us, Bound::Arithmetic),
        ]
        .into_iter()
        .fold((copy_us, Bound::Copy), |slowest, next| {
            if next.0 > slowest.0 { next } else { slowest }
        })
    }
}

impl Machine {
    /// Whether `device` names this machine's own processor.
    pub fn is_host(&self, device: &str) -> bool {
        self.cpu == device
    }
}

impl Targets {
    pub fn work(&self) -> Work {
        Work {
            read_bytes: self.read_bytes,
            write_bytes: self.write_bytes,
            operations: self.calc_flops,
            ..Work::default()
        }
    }
}

/// How a provider ran and was timed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Method {
    /// The clock and how it was synchronised, such as `host clock` or `CUDA events`.
    pub timer: String,
    /// How the code was executed, such as `native`, `eager`, `compiled` or `lazy`.
    pub mode: String,
    /// The lower precision that the provider computes in. Shown wherever its time is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reduced_precision: Option<String>,
    /// Which of the provider's ways of writing the operator ran, where it has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub form: Option<String>,
}

impl Method {
    /// Whether the calls could not go in a CUDA graph, so that the host's gaps between them count.
    pub fn lacks_graph(&self) -> bool {
        self.timer == "CUDA events"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub os: String,
    pub arch: String,
    pub cpu: String,
    pub threads: usize,
    /// The vector instructions, or the GPU architecture, that the back end used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isa: Option<String>,
    /// Of tokenroof and of whatever else the back end runs on.
    pub versions: BTreeMap<String, String>,
}

/// What a back end's records say about it.
#[derive(Clone, Debug)]
pub struct Description {
    /// As `--backend` takes it.
    pub name: String,
    /// The device's own name.
    pub device: String,
    pub machine: Machine,
}

impl Record {
    pub fn reduced_precision(&self) -> Option<&str> {
        self.method.as_ref()?.reduced_precision.as_deref()
    }

    pub fn build(&self) -> Option<&str> {
        Some(self.machine.as_ref()?.versions.get(BUILD_KEY)?)
    }

    /// The back end, and which build of it.
    pub fn runner(&self) -> String {
        let words = [self.backend.as_str()].into_iter().chain(self.build());
        Vec::from_iter(words).join(" ")
    }

    /// Whether its output failed the check.
    pub fn is_wrong(&self) -> bool {
        matches!(&self.check, Some(check) if check.status == Status::Fail)
    }

    /// As one line of JSON, with its line break.
    pub fn line(&self) -> String {
        serde_json::to_string(self).expect("a record has only string keys") + "\n"
    }
}
