//! How much can be read for a guess before the next certain reads will want the disk.

/// What an old measurement still counts for after each new one.
const MEMORY: f64 = 0.75;

#[derive(Default)]
pub(super) struct Lull {
    /// When the disk last began to work, and the bytes that it has been asked for since.
    spell: (u64, usize),
    busy_ns: f64,
    busy_bytes: f64,
    /// When the certain reads were first found to have ended.
    began_ns: Option<u64>,
    usual_ns: f64,
}

impl Lull {
    pub(super) fn asked(&mut self, bytes: usize, was_idle: bool, now_ns: u64) {
        if was_idle {
            self.spell = (now_ns, 0);
        }
        self.spell.1 += bytes;
    }

    pub(super) fn fell_idle(&mut self, now_ns: u64) {
        self.busy_ns = self.busy_ns * MEMORY + (now_ns - self.spell.0) as f64;
        self.busy_bytes = self.busy_bytes * MEMORY + self.spell.1 as f64;
    }

    /// The disk is idle, and nothing certain is waiting.
    pub(super) fn bytes_left(&mut self, now_ns: u64) -> usize {
        let passed_ns = now_ns - *self.began_ns.get_or_insert(now_ns);
        let left_ns = self.usual_ns - passed_ns as f64;
        (left_ns * self.busy_bytes / self.busy_ns) as usize
    }

    /// A router has chosen.
    pub(super) fn end(&mut self, now_ns: u64) {
        if let Some(began_ns) = self.began_ns.take() {
            self.usual_ns = self.usual_ns * MEMORY + (now_ns - began_ns) as f64 * (1.0 - MEMORY);
        }
    }
}
