//! Traces a command on a thread of its own.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use tokenroof_analysis::live::Monitor;
use tokenroof_machine::memory::Memory;
use tokenroof_report::top::waiting;
use tokenroof_trace::Info;

use super::{Finished, Look, Watch, screen};
use crate::trace::{self, Launched, Progress, launch};

const KEPT_LINES: usize = 20;
const LONGEST_LINE: u64 = 1000;

#[derive(Default)]
struct Seen {
    monitor: Monitor,
    info: Option<Info>,
    last_step: Option<Instant>,
    warnings: Vec<String>,
    lines: VecDeque<String>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Seen>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, progress: Progress) {
        let mut seen = self.lock();
        match progress {
            Progress::Warning(warning) | Progress::Error(warning) => {
                seen.warnings.push(warning.to_owned())
            }
            Progress::Step(step, info) => {
                seen.monitor.add(step, info);
                seen.last_step = Some(Instant::now());
                // A step needs nothing else that can be added to it.
                let counts = |info: &Info| (info.contexts.len(), info.models.len());
                if seen.info.as_ref().map(counts) != Some(counts(info)) {
                    seen.info = Some(info.clone());
                }
            }
        }
    }

    fn keep_last_lines(&self, output: PipeReader) {
        let (mut output, mut line) = (BufReader::new(output), Vec::new());
        while let Ok(1..) = output
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
        {
            let lines = &mut self.lock().lines;
            if lines.len() == KEPT_LINES {
                lines.pop_front();
            }
            lines.push_back(String::from_utf8_lossy(&line).trim_end().to_owned());
            line.clear();
        }
    }
}

pub(super) struct Running {
    program: String,
    shared: Shared,
    thread: JoinHandle<anyhow::Result<Launched>>,
}

impl Running {
    pub(super) fn start(
        options: trace::Options,
        output: Option<PathBuf>,
        stdout: Option<Stdio>,
    ) -> anyhow::Result<Self> {
        let (mut command, shared) = (launch::command(&options.command)?, Shared::default());
        if let Some(stdout) = stdout {
            command.stdout(stdout);
        } else {
            let ((reader, writer), shared) = (io::pipe()?, shared.clone());
            command
                .stdin(Stdio::null())
                .stdout(writer.try_clone()?)
                .stderr(writer);
            thread::spawn(move || shared.keep_last_lines(reader));
        }
        let (program, own) = (command.get_program().display().to_string(), shared.clone());
        let thread = thread::spawn(move || {
            let observe = &mut |progress: Progress| own.take(progress);
            launch::launch(
                command,
                &options,
                output.as_deref(),
                None,
                &Memory::now(),
                observe,
            )
        });
        Ok(Self {
            program,
            shared,
            thread,
        })
    }
}

impl Watch for Running {
    fn look(&mut self) -> anyhow::Result<Look> {
        let (has_ended, seen) = (self.thread.is_finished(), self.shared.lock());
        let mut screen = match &seen.info {
            Some(info) => screen(
                &seen.monitor,
                info,
                seen.last_step.filter(|_| !has_ended).map(|it| it.elapsed()),
            ),
            None => waiting(
                &self.program,
                if has_ended {
                    "ended"
                } else {
                    "waiting for the first step"
                },
            ),
        };
        screen.add_output(&seen.warnings, seen.lines.back().map(String::as_str));
        Ok(Look {
            screen,
            is_behind: false,
            has_ended,
        })
    }

    fn finish(self: Box<Self>) -> anyhow::Result<Option<Finished>> {
        let launched = self
            .thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let mut seen = self.shared.lock();
        Ok(Some(Finished {
            launched,
            warnings: std::mem::take(&mut seen.warnings),
            last_lines: std::mem::take(&mut seen.lines).into(),
        }))
    }
}
