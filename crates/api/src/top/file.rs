//! Follows a trace as it is written.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use same_file::Handle;
use tokenroof_analysis::live::Monitor;
use tokenroof_report::top::waiting;
use tokenroof_trace::{Reader, Source};

use super::{Look, Watch, screen};
use crate::output::is_claimed;

/// Reading what is there already stops after this long, so that the caller can answer keys.
const TURN: Duration = Duration::from_millis(250);
/// A trace that has no end and no known writer is taken for cut off after this long without growing.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Follower {
    path: PathBuf,
    /// `None` until the recorder has a first step, and gives the file its name.
    open: Option<(Reader<BufReader<File>>, Handle)>,
    monitor: Monitor,
    last_step_ns: Option<u64>,
    /// In a file that was shortened, the steps up to this time have been seen.
    seen_until_ns: Option<u64>,
}

impl Follower {
    pub(super) fn open(path: PathBuf) -> anyhow::Result<Self> {
        anyhow::ensure!(
            path.is_file() || !path.exists() && path.as_os_str() != "-",
            "{}: `top` follows a plain file; give the one that `tokenroof trace -o` writes",
            path.display()
        );
        let port = path
            .to_str()
            .and_then(|text| text.rsplit_once(':')?.1.parse::<u16>().ok());
        anyhow::ensure!(
            path.exists() || port.is_none(),
            "{}: there is no such trace; for a server, put http:// before it",
            path.display()
        );
        let mut follower = Self {
            path,
            open: None,
            monitor: Monitor::default(),
            last_step_ns: None,
            seen_until_ns: None,
        };
        if follower.path.exists() || !is_claimed(&follower.path) {
            follower.reopen()?;
        }
        Ok(follower)
    }

    fn reopen(&mut self) -> anyhow::Result<()> {
        let (reader, handle) = (Reader::open(&self.path)?, Handle::from_path(&self.path)?);
        let former = self.open.replace((reader, handle));
        if former.is_some_and(|(former, _)| former.info().end.is_some()) {
            (self.monitor, self.last_step_ns) = Default::default();
        }
        self.seen_until_ns = self.last_step_ns;
        Ok(())
    }

    /// Gives whether it got to the end of what there is.
    fn read(&mut self) -> anyhow::Result<bool> {
        let start = Instant::now();
        let Some((reader, _)) = &mut self.open else {
            return Ok(true);
        };
        while let Some(step) = reader.next_step()? {
            // A file that lacks nothing is another recording.
            if reader.info().run.dropped_until_ns.is_none() && self.seen_until_ns.take().is_some() {
                self.monitor = Monitor::default();
            }
            if Some(step.time_ns) > self.seen_until_ns {
                self.monitor.add(&step, reader.info());
                self.last_step_ns = Some(step.time_ns);
            }
            if start.elapsed() > TURN {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Watch for Follower {
    fn look(&mut self) -> anyhow::Result<Look> {
        // Asked first, so that all that a writer wrote before it left is read.
        let is_written = is_claimed(&self.path);
        let named = Handle::from_path(&self.path).ok();
        let is_replaced = named.is_some() && named.as_ref() != self.open.as_ref().map(|it| &it.1);
        let mut is_behind = !self.read()?;
        if !is_behind && (is_replaced || self.open.is_none() && !is_written) {
            self.reopen()?;
            is_behind = true;
        }
        let location = self.path.display().to_string();
        let Some((reader, handle)) = self.open.as_ref().filter(|_| !is_behind) else {
            let state = if is_behind {
                "reading the trace"
            } else {
                "waiting for the first step"
            };
            return Ok(Look {
                screen: waiting(&location, state),
                is_behind,
                has_ended: false,
            });
        };
        let still = handle
            .as_file()
            .metadata()?
            .modified()?
            .elapsed()
            .unwrap_or_default();
        let has_ended = !is_written && (reader.info().end.is_some() || still > PATIENCE);
        let is_running = !has_ended && reader.info().end.is_none();
        let screen = screen(&self.monitor, reader.info(), is_running.then_some(still));
        Ok(Look {
            screen,
            is_behind,
            has_ended,
        })
    }
}
