//! What became of a recording.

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
    Unknown,
}
