//! What became of a recording.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Nothing(Obstacle),
    /// The probe was at work, and no file was asked for.
    Observed,
    Unwritten,
    /// The file holds only the first steps.
    CutShort,
    /// Loads and warm-ups are not counted.
    Written {
        steps: u64,
        tokens: u64,
    },
}

/// Why a command left nothing to record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// One of the recording's notices says why.
    Noticed,
    RanNoModel,
    FailedBeforeModel,
    FailedBeforeGgml,
    Container,
    OllamaClient,
    Sudo,
    StaticGgml,
    StaticDiffusion,
    Llamafile,
    /// It has a shared ggml, but was started without the probe.
    ProbeRemoved,
    Unknown,
}

/// How the operators of a GPU are timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GpuTimer {
    /// By its timestamps where they can be had, and otherwise in segments.
    #[default]
    Best,
    Segments,
    Off,
}

/// Lets another thread end a command that is being recorded.
#[derive(Clone, Debug, Default)]
pub struct Ending(Arc<AtomicU8>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Ask = 1,
    Force = 2,
}

impl Ending {
    pub fn request(&self, urgency: Urgency) {
        self.0.fetch_max(urgency as u8, Ordering::Relaxed);
    }

    /// Gives each request once.
    pub fn take(&self) -> Option<Urgency> {
        let requested = self.0.swap(0, Ordering::Relaxed);
        [Urgency::Ask, Urgency::Force]
            .into_iter()
            .find(|&it| it as u8 == requested)
    }
}
