//! Takes the terminal over, answers keys, and gives it back as it was.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use tokenroof_api::top::Watch;
use tokenroof_trace::{Ending, Urgency};

use super::Args;
use super::draw::draw;

/// More than any terminal is wide.
const KEPT_SPEEDS: usize = 512;
/// How soon a signal, or the end of a command that was asked to end, is seen.
const BRIEFLY: Duration = Duration::from_millis(250);

/// `command` ends the one that is being watched, if there is one.
pub(super) fn show(
    watched: &mut dyn Watch,
    args: &Args,
    command: Option<&Ending>,
) -> anyhow::Result<()> {
    let is_signalled = Arc::new(AtomicBool::new(false));
    // A command is passed these, and the view ends after it.
    #[cfg(unix)]
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP]
        .into_iter()
        .filter(|_| command.is_none())
    {
        signal_hook::flag::register(signal, Arc::clone(&is_signalled))?;
    }
    let mut terminal = ratatui::try_init()?;
    let outcome = keep_showing(&mut terminal, watched, args, command, &is_signalled);
    // A terminal that has hung up needs no restoring, and dropping it would panic in saying so.
    let _ = ManuallyDrop::new(terminal).show_cursor();
    let _ = ratatui::try_restore();
    outcome
}

fn keep_showing(
    terminal: &mut DefaultTerminal,
    watched: &mut dyn Watch,
    args: &Args,
    command: Option<&Ending>,
    is_signalled: &AtomicBool,
) -> anyhow::Result<()> {
    let events = events();
    let (mut speeds, mut looks, mut is_ending) = (VecDeque::new(), 0, false);
    loop {
        let look = watched.look()?;
        if !look.is_behind && !look.has_ended {
            speeds.truncate(KEPT_SPEEDS - 1);
            speeds.push_front(look.screen.tokens_per_second);
        }
        looks += u64::from(!look.is_behind);
        if command.is_some() && look.has_ended || args.count.is_some_and(|count| looks > count) {
            return Ok(());
        }
        let keys = match (command, is_ending) {
            (None, _) => "q: quit",
            (Some(_), false) => "q: end the command",
            (Some(_), true) => "ending; q: kill it",
        };
        let due = Instant::now()
            + match (look.is_behind, is_ending) {
                (true, _) => Duration::ZERO,
                (_, true) => BRIEFLY,
                _ => args.interval,
            };
        let mut is_drawn = false;
        loop {
            if !std::mem::replace(&mut is_drawn, true) {
                terminal.draw(|frame| draw(frame, &look.screen, &speeds, keys))?;
            }
            let event = match events
                .recv_timeout(BRIEFLY.min(due.saturating_duration_since(Instant::now())))
            {
                Err(RecvTimeoutError::Disconnected) => anyhow::bail!("the terminal has gone"),
                received => received.ok(),
            };
            is_drawn &= !matches!(event, Some(Event::Resize(..)));
            if event.as_ref().is_some_and(is_quit) || is_signalled.load(Ordering::Relaxed) {
                let Some(ending) = command else { return Ok(()) };
                ending.request(if is_ending {
                    Urgency::Force
                } else {
                    Urgency::Ask
                });
                is_ending = true;
                break;
            }
            if Instant::now() >= due {
                break;
            }
        }
    }
}

/// On a thread of their own, since reading them never returns once the terminal has hung up.
fn events() -> Receiver<Event> {
    let (sender, events) = mpsc::channel();
    thread::spawn(move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {});
    events
}

fn is_quit(event: &Event) -> bool {
    event
        .as_key_press_event()
        .is_some_and(|key| match key.code {
            KeyCode::Char('c') => key.modifiers == KeyModifiers::CONTROL,
            code => code == KeyCode::Char('q'),
        })
}
