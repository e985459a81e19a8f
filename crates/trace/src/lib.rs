//! Internal to tokenroof, with no stable API: recording llama.cpp, and the trace file.
//!
//! A trace is a stream of [`Step`]s, and the [`Info`] that they refer to. Times are nanoseconds
//! since the traced command was started.
#![doc(hidden)]

mod access;
mod error;
mod event;
pub mod fork;
mod format;
mod graph;
mod info;
mod outcome;
#[cfg(target_os = "linux")]
pub mod record;
mod step;
mod window;

pub use access::Access;
pub use error::{Error, Fault};
pub use event::{Checked, Cores, Event, Happening, Paged, Prompted};
pub use format::{Reader, Writer, is_trace};
pub use graph::{Extent, Graph, Node, Operand, Place, Role, Weight};
pub use info::{
    Context, Device, End, Fact, Info, Invocation, Load, Machine, ModelFile, ModelTable, Process,
    Speeds, TensorRow, ThreadSpeeds,
};
pub use outcome::{Ending, GpuTimer, Obstacle, Outcome, Urgency};
pub use step::{Miss, Phase, Routing, Rows, Step, Stop, Timer, Timing, Token};
pub use window::Window;

/// Anything that yields steps in the order in which they were stored: a trace file or an import.
pub trait Source {
    /// The next step. Every index in it is valid in [`Source::info`], and no sum of its sizes or
    /// times overflows.
    fn next_step(&mut self) -> Result<Option<Step>, Error>;

    /// What is known so far. It is complete once the steps have run out.
    fn info(&self) -> &Info;
}
