//! Shows a run as it goes: a bar on a terminal, and a line now and then in a log.

use std::io::{self, Write};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokenroof_api::bench::{Keeping, Progress, Stage, Stop};
use tokenroof_report::bench_cases as view;

use super::interrupt;
use crate::console;

const BETWEEN_LINES: Duration = Duration::from_secs(15);

pub(super) struct Screen {
    /// In a job.
    pub(super) rank: Option<usize>,
    has_file: bool,
    /// Whether each result goes to stdout as it comes.
    streams: bool,
    stream_error: Option<io::Error>,
    stop: Stop,
    watcher: Option<JoinHandle<()>>,
    bar: ProgressBar,
    /// By the run that this one resumes. They say nothing of the speed.
    done_before: u64,
    last_line: Instant,
}

impl Screen {
    pub(super) fn new(streams: bool, stop: Stop) -> Self {
        Self {
            rank: None,
            has_file: false,
            streams,
            stream_error: None,
            stop,
            watcher: None,
            bar: ProgressBar::hidden(),
            done_before: 0,
            last_line: Instant::now(),
        }
    }

    pub(super) fn show(&mut self, progress: Progress) {
        match progress {
            Progress::Warning(warning) => self.bar.suspend(|| console::warn(warning)),
            Progress::Opened(keeping) => self.open(keeping),
            Progress::Starting { cases, done } => self.start(cases as u64, done as u64),
            Progress::Busy(case, stage) => {
                let doing = match stage {
                    Stage::Generating => "making inputs",
                    Stage::Checking => "checking",
                    Stage::Timing => "timing",
                };
                let name = view::name(case.operator.name, &case.arguments);
                self.bar.set_message(format!("{name}: {doing}"));
            }
            Progress::Measured(record) | Progress::Resumed(record) => {
                if let Some(failure) = view::failure(record, self.rank) {
                    self.bar.suspend(|| console::error(failure));
                }
                if self.streams && matches!(progress, Progress::Measured(_)) {
                    self.stream(&record.line());
                }
            }
            Progress::CaseDone => self.finish_case(),
        }
    }

    fn open(&mut self, keeping: &Keeping) {
        (self.rank, self.has_file) = (keeping.rank, keeping.file.is_some());
        if let (Some(file), Some(shelf)) = (&keeping.file, &keeping.shelf) {
            console::note(format_args!(
                "{} holds earlier results, which will be kept as {}. --resume would have continued them.",
                file.display(),
                shelf.display()
            ));
        }
        let cause = match self.rank {
            Some(_) => "stopped by a signal, as happens when another rank ends",
            None if self.has_file => "stopped by a signal",
            None => return,
        };
        self.watcher = interrupt::watch(keeping.cut_short(cause).to_string(), self.stop.clone());
    }

    /// The first rank speaks for a job.
    fn note(&self, message: String) {
        if self.rank.unwrap_or(0) == 0 {
            console::note(message);
        }
    }

    fn start(&mut self, cases: u64, done: u64) {
        self.bar.finish_and_clear();
        if done > 0 {
            self.note(format!("resuming: {done} of {cases} cases are done"));
        }
        let style = ProgressStyle::with_template("{bar:20} {pos}/{len} {prefix}{wide_msg}");
        self.bar = ProgressBar::new(cases)
            .with_style(style.expect("the template is valid"))
            .with_position(done);
        // Other ranks would write through a bar.
        if self.rank.is_some() {
            self.bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        (self.done_before, self.last_line) = (done, Instant::now());
    }

    fn stream(&mut self, line: &str) {
        match self.bar.suspend(|| io::stdout().write_all(line.as_bytes())) {
            // The file still wants the other cases.
            Err(error) if console::has_no_reader(&error) && self.has_file => {}
            Err(error) => {
                self.stream_error = Some(error);
                self.stop.request();
            }
            Ok(()) => {}
        }
    }

    fn finish_case(&mut self) {
        let (done, cases) = (self.bar.position() + 1, self.bar.length().unwrap_or(0));
        let still_to_run = (cases - done) as f64 / (done - self.done_before) as f64;
        let left = HumanDuration(self.bar.elapsed().mul_f64(still_to_run));
        self.bar.set_prefix(format!("(about {left} left) "));
        self.bar.inc(1);
        if self.bar.is_hidden() && self.last_line.elapsed() >= BETWEEN_LINES && done < cases {
            self.note(format!("{done} of {cases} cases, about {left} left"));
            self.last_line = Instant::now();
        }
    }

    /// Gives the error for which it stopped the run. If a signal did, the process ends here.
    pub(super) fn close(&mut self) -> io::Result<()> {
        self.bar.finish_and_clear();
        self.stream_error.take().map_or(Ok(()), Err)?;
        if let Some(watcher) = self.watcher.take().filter(|_| self.stop.is_requested()) {
            watcher.thread().unpark();
            let _ = watcher.join();
        }
        Ok(())
    }
}
