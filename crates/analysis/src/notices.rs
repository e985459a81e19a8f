//! What a trace says against its own figures.

use tokenroof_trace::Info;

const NO_END: &str = "the recording was cut off, so its last steps may be missing";

/// `info` is that of a trace that has been read to its last byte.
pub fn of(info: &Info) -> Vec<String> {
    let cut_off = info.end.is_none().then(|| NO_END.to_owned());
    info.notices.iter().cloned().chain(cut_off).collect()
}
