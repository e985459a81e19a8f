//! A clock that is cheap enough to read before every node.
//!
//! The system's clock waits for earlier instructions and touches several cold pages. Where an
//! x86 kernel itself trusts the processor's counter, that is read instead, and scaled after each step.

use std::sync::LazyLock;

use crate::host::system;

const CLOCK_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";

pub(super) struct Stopwatch {
    reads_counter: bool,
    start: Reading,
}

/// Both clocks at one moment.
#[derive(Clone, Copy, Default)]
struct Reading {
    ticks: u64,
    time_ns: u64,
}

impl Stopwatch {
    pub(super) fn start() -> Self {
        static TRUSTED: LazyLock<bool> =
            LazyLock::new(|| std::fs::read(CLOCK_SOURCE).is_ok_and(|name| name == b"tsc\n"));
        Self::start_with(*TRUSTED)
    }

    fn start_with(reads_counter: bool) -> Self {
        let start = Reading::default();
        let mut stopwatch = Self {
            reads_counter,
            start,
        };
        stopwatch.start = stopwatch.reading();
        stopwatch
    }

    #[inline]
    pub(super) fn ticks(&self) -> u64 {
        if self.reads_counter {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: the kernel's own clock runs this instruction in every process.
            return unsafe { std::arch::x86_64::_rdtsc() };
        }
        system::now_ns()
    }

    /// The tightest of a few tries, since the thread may be interrupted between the clocks.
    fn reading(&self) -> Reading {
        let read = || {
            let (before, time_ns) = (self.ticks(), system::now_ns());
            let gap = self.ticks().wrapping_sub(before);
            let ticks = before.wrapping_add(gap / 2);
            (gap, Reading { ticks, time_ns })
        };

        std::cmp::min_by_key(read(), read(), |(gap, _)| *gap).1
    }

    /// Gives the monotonic clock's time for any ticks read since the start.
    pub(super) fn stop(&self) -> impl Fn(u64) -> u64 + use<> {
        let (start, end) = (self.start, self.reading());
        let length = end.ticks.saturating_sub(start.ticks).max(1);
        let scale = (u128::from(end.time_ns - start.time_ns) << 32) / u128::from(length);
        move |ticks| {
            let elapsed = ticks.saturating_sub(start.ticks).min(length);
            start.time_ns + ((u128::from(elapsed) * scale) >> 32) as u64
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn ticks_become_times_between_the_readings_around_them() {
        for stopwatch in [Stopwatch::start(), Stopwatch::start_with(false)] {
            let pause = || std::thread::sleep(Duration::from_millis(2));
            let moments = [(); 5].map(|()| {
                let before = system::now_ns();
                pause();
                let ticks = stopwatch.ticks();
                pause();
                (before..system::now_ns(), ticks)
            });
            let time_of = stopwatch.stop();
            for (around, ticks) in moments {
                assert!(around.contains(&time_of(ticks)));
            }
        }
    }
}
