//! What a trace says against its own figures.

use tokenroof_trace::Info;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notice {
    /// In the words of whatever made the trace.
    Stored(String),
    CutOff,
    /// The recorder kept only the steps from this time on.
    DroppedUntil(u64),
}

/// `info` is that of a trace that has been read to its last byte.
pub fn of(info: &Info) -> Vec<Notice> {
    let stored = info.notices.iter().cloned().map(Notice::Stored);
    let cut_off = info.end.is_none().then_some(Notice::CutOff);
    let dropped = info.run.dropped_until_ns.map(Notice::DroppedUntil);
    stored.chain(cut_off).chain(dropped).collect()
}
