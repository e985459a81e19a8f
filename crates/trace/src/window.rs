//! A stretch of a trace's time.

use serde::Serialize;

use crate::Step;

/// The default is the whole trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Window {
    pub from_ns: u64,
    pub to_ns: Option<u64>,
}

impl Window {
    pub fn is_whole(self) -> bool {
        self == Self::default()
    }

    pub fn holds_time(self, time_ns: u64) -> bool {
        self.from_ns <= time_ns && self.to_ns.is_none_or(|end| time_ns < end)
    }

    /// A step belongs to the moment at which it starts.
    pub fn holds(self, step: &Step) -> bool {
        self.holds_time(step.time_ns)
    }
}
