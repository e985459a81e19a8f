//! How the launcher and the probe find each other.
//!
//! A spool begins with [`HEADER_BYTES`] zeros, which the probe overwrites with its reason if it
//! switches off: that takes no new room on a full disk. Each record follows its length, a `u32`.

/// Names the folder for spools. Without it the probe only passes calls on.
pub const FOLDER_VARIABLE: &str = "TOKENROOF_PROBE_FOLDER";
/// If set, token ids are recorded.
pub const TOKENS_VARIABLE: &str = "TOKENROOF_PROBE_TOKENS";
/// If set, the routers' weights for their choices are recorded.
pub const ROUTER_WEIGHTS_VARIABLE: &str = "TOKENROOF_PROBE_ROUTER_WEIGHTS";
/// If set, each model file is evicted from the page cache before it is first opened.
pub const COLD_VARIABLE: &str = "TOKENROOF_PROBE_COLD";
/// If set to one of the words below, devices are not timed in the best way that they offer.
pub const TIMER_VARIABLE: &str = "TOKENROOF_PROBE_TIMER";
pub const SEGMENTS_TIMER: &str = "segments";
pub const NO_TIMER: &str = "off";

/// A file in the folder, which the launcher keeps locked for as long as it reads spools.
pub const LOCK_FILE: &str = "reading";
/// A link in the folder to the launcher's file of tails, which is in memory and named as the folder.
pub const TAILS_LINK: &str = "tails";
/// A spool with a tail has that one's number as a second extension, before this.
pub const EXTENSION: &str = "spool";
pub const HEADER_BYTES: usize = 256;
