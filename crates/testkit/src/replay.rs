//! Feeds a trace to an analysis as a command would.

use tokenroof_trace::{Info, Reader, Source, Step};

/// Shows every step to `visit`, and gives what the whole trace says.
pub fn replay(trace: &[u8], mut visit: impl FnMut(&Step, &Info)) -> Info {
    let mut reader = Reader::new("t.trace", trace).unwrap();
    while let Some(step) = reader.next_step().unwrap() {
        visit(&step, reader.info());
    }
    reader.info().clone()
}
