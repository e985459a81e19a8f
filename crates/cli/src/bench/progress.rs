//! How far a run is: a bar on a terminal, and a line now and then in a log.

use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokenroof_bench::job::Job;
use tokenroof_bench::runner::Stage;

use crate::console;

const BETWEEN_LINES: Duration = Duration::from_secs(15);

pub(super) struct Progress {
    bar: ProgressBar,
    total: usize,
    /// By the run that this one resumes. They say nothing of the speed.
    done_before: usize,
    done: usize,
    start: Instant,
    last_line: Instant,
    /// The first rank speaks for a job.
    speaks: bool,
}

impl Progress {
    pub(super) fn new(total: usize, done_before: usize, job: Option<&Job>) -> anyhow::Result<Self> {
        let speaks = job.is_none_or(|job| job.rank.number == 0);
        let bar = ProgressBar::new(total as u64)
            .with_style(ProgressStyle::with_template(
                "{bar:20} {pos}/{len} {prefix}{wide_msg}",
            )?)
            .with_position(done_before as u64);
        // Other ranks would write through a bar.
        if job.is_some() {
            bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        if done_before > 0 && speaks {
            console::note(format_args!(
                "resuming: {done_before} of {total} cases are done"
            ));
        }
        Ok(Self {
            bar,
            total,
            done_before,
            done: done_before,
            start: Instant::now(),
            last_line: Instant::now(),
            speaks,
        })
    }

    pub(super) fn show(&self, case: &str, stage: Stage) {
        let doing = match stage {
            Stage::Generating => "making inputs",
            Stage::Checking => "checking",
            Stage::Timing => "timing",
        };
        self.bar.set_message(format!("{case}: {doing}"));
    }

    /// Runs `write` with the bar out of its way.
    pub(super) fn around<T>(&self, write: impl FnOnce() -> T) -> T {
        self.bar.suspend(write)
    }

    pub(super) fn finish_case(&mut self) {
        self.done += 1;
        let left = time_left(
            self.start.elapsed(),
            self.done - self.done_before,
            self.total - self.done,
        );
        let left = format!("about {} left", HumanDuration(left));
        self.bar.set_prefix(format!("({left}) "));
        self.bar.inc(1);
        let is_due = self.last_line.elapsed() >= BETWEEN_LINES && self.done < self.total;
        if self.speaks && self.bar.is_hidden() && is_due {
            console::note(format_args!(
                "{} of {} cases, {left}",
                self.done, self.total
            ));
            self.last_line = Instant::now();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn time_left(elapsed: Duration, ran: usize, to_run: usize) -> Duration {
    elapsed.mul_f64(to_run as f64 / ran as f64)
}
