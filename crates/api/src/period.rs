//! The stretch of a trace that a command is to look at.

use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use tokenroof_trace::Window;

use crate::WrongCall;
use crate::traces::Opener;

/// Times count from the start of the traced command. The default is the whole trace.
#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    pub from: Option<Duration>,
    pub to: Option<Duration>,
    /// In place of the others: this long before the end of the last step.
    pub last: Option<Duration>,
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Period {
    pub fn is_whole(self) -> bool {
        self.from.or(self.to).or(self.last).is_none()
    }

    pub(crate) fn window(self, opener: &mut Opener, path: &Path) -> anyhow::Result<Window> {
        let (mut from_ns, to_ns) = (self.from.map_or(0, nanoseconds), self.to.map(nanoseconds));
        ensure!(
            to_ns.is_none_or(|to_ns| from_ns < to_ns),
            WrongCall("--to must be later than --from; both count from the command's start".into())
        );
        if let Some(last) = self.last {
            ensure!(
                path.as_os_str() != "-" && (path.is_file() || !path.exists()),
                WrongCall(
                    "--last reads a trace twice, and a pipe cannot be; give a file, or use --from"
                        .into()
                )
            );
            let mut end_ns = 0;
            opener.read(path, |step, _| end_ns = step.end_ns().max(end_ns))?;
            from_ns = end_ns.saturating_sub(nanoseconds(last));
        }
        Ok(Window { from_ns, to_ns })
    }
}
