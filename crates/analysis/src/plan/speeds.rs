//! The speeds of the machine that a plan is for.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Speeds {
    pub memory_bytes_per_second: Option<f64>,
    /// For scattered reads of an expert's size.
    pub disk_bytes_per_second: Option<f64>,
    pub disk_latency_seconds: Option<f64>,
    /// Of every GPU, in place of its own.
    pub gpu_bytes_per_second: Option<f64>,
    /// Of the loop that [`tokenroof_llama::cpu_cost`] counts in.
    pub cpu_products_per_second: Option<f64>,
    /// The bytes of weights that the same loop takes from memory.
    pub cpu_bytes_per_second: Option<f64>,
}

impl From<&tokenroof_trace::Speeds> for Speeds {
    fn from(speeds: &tokenroof_trace::Speeds) -> Self {
        let real = |speed: Option<f64>| speed.filter(|speed| (1.0..1e18).contains(speed));
        let disk = real(speeds.disk_scattered_bytes_per_second);
        Self {
            memory_bytes_per_second: real(speeds.memory_bytes_per_second),
            disk_bytes_per_second: disk.or(real(speeds.disk_bytes_per_second)),
            disk_latency_seconds: real(speeds.disk_latency_ns).map(|time| time / 1e9),
            ..Self::default()
        }
    }
}

impl Speeds {
    fn from_each(figure: impl Fn(fn(&Self) -> Option<f64>) -> Option<f64>) -> Self {
        Self {
            memory_bytes_per_second: figure(|speeds| speeds.memory_bytes_per_second),
            disk_bytes_per_second: figure(|speeds| speeds.disk_bytes_per_second),
            disk_latency_seconds: figure(|speeds| speeds.disk_latency_seconds),
            gpu_bytes_per_second: figure(|speeds| speeds.gpu_bytes_per_second),
            cpu_products_per_second: figure(|speeds| speeds.cpu_products_per_second),
            cpu_bytes_per_second: figure(|speeds| speeds.cpu_bytes_per_second),
        }
    }

    /// A trace's reading is brief, so several of one machine are better than any one.
    pub(super) fn mean(readings: &[Self]) -> Self {
        Self::from_each(|field| tokenroof_stats::mean(readings.iter().filter_map(field)))
    }

    /// Each of these, or else that of `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self::from_each(|field| field(&self).or(field(&other)))
    }
}
