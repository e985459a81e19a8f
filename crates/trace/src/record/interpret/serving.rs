//! Turns a server's calls into events of its requests.
//!
//! The server cuts a sequence back before each part of a prompt, and after it has checked a draft.
//! Only in the second case does it go on to take tokens.

use std::collections::{HashMap, HashSet};

use tokenroof_probe::records::Entry;

use super::repeats::Repeats;
use crate::{Checked, Event, Happening, Prompted};

/// Requests can arrive while the server runs no step at all.
const MOST_EVENTS: usize = 4096;

/// Of the server's main context.
#[derive(Default)]
pub(super) struct Serving {
    /// The sequences whose last tokens held a draft.
    unchecked: HashSet<u32>,
    /// The sequences that were cut for a prompt, with what they kept, and when.
    cut: HashMap<u32, (u32, u64)>,
    last_cut: Option<Cut>,
    /// The position at which each unfinished prompt goes on.
    prompts: HashMap<u32, u32>,
    has_cuts: bool,
    awaits_token: bool,
    repeats: Repeats,
}

#[derive(Clone, Copy)]
enum Cut {
    ForPrompt { sequence: u32 },
    AfterDraft,
}

pub(super) fn note(events: &mut Vec<Event>, time_ns: u64, what: Happening) {
    if events.len() < MOST_EVENTS {
        events.push(Event { time_ns, what });
    }
}

impl Serving {
    /// With every sequence empty.
    pub(super) fn cleared(self) -> Self {
        Self {
            repeats: self.repeats,
            ..Self::default()
        }
    }

    pub(super) fn cut(
        &mut self,
        context: u32,
        sequence: u32,
        kept: u32,
        time_ns: u64,
    ) -> Option<Happening> {
        self.has_cuts = true;
        if self.unchecked.remove(&sequence) {
            self.last_cut = Some(Cut::AfterDraft);
            return Some(Happening::Checked(Checked {
                context,
                sequence,
                kept,
                delivered: 0,
            }));
        }
        self.cut.insert(sequence, (kept, time_ns));
        self.last_cut = Some(Cut::ForPrompt { sequence });
        None
    }

    pub(super) fn took_token(&mut self, time_ns: u64, events: &mut Vec<Event>) {
        match self.last_cut {
            // Old builds check an empty draft too. A slot that was emptied gets a copy of a prompt.
            Some(Cut::ForPrompt { sequence }) => {
                self.cut
                    .retain(|&other, (kept, _)| other != sequence || *kept == 0);
            }
            Some(Cut::AfterDraft) => {
                let checked = events
                    .iter_mut()
                    .rev()
                    .find_map(|event| match &mut event.what {
                        Happening::Checked(checked) => Some(checked),
                        _ => None,
                    });
                checked
                    .into_iter()
                    .for_each(|checked| checked.delivered += 1);
            }
            None => {}
        }
        if std::mem::take(&mut self.awaits_token) {
            note(events, time_ns, Happening::Sampled);
        }
    }

    /// A draft's context has been called, and what is taken from it is not delivered.
    pub(super) fn draft_called(&mut self) {
        self.last_cut = None;
    }

    /// Gives an event and its time for each sequence that has part of a prompt in `batch`. `None` if the build
    /// shows no cuts.
    pub(super) fn called(&mut self, context: u32, batch: &[Entry]) -> Option<Vec<(u64, Prompted)>> {
        (self.last_cut, self.awaits_token) = (None, true);
        let mut prompted = Vec::new();
        for run in batch.chunk_by(|one, next| one.sequence == next.sequence) {
            let (first, last) = (run[0], run[run.len() - 1]);
            let (sequence, kept) = (first.sequence, self.cut.remove(&first.sequence));
            let goes_on = self
                .prompts
                .remove(&sequence)
                .is_some_and(|at| first.position >= Some(at));
            if kept.is_some() && !goes_on {
                self.repeats.begin_request(sequence);
            }
            let repeats = self
                .repeats
                .add(sequence, run.iter().copied(), kept.is_some());
            self.prompts.extend(
                last.position
                    .filter(|_| !last.output)
                    .map(|at| (sequence, at)),
            );
            self.unchecked.remove(&sequence);
            match kept {
                Some((kept, time_ns)) => prompted.push((
                    time_ns,
                    Prompted {
                        context,
                        sequence,
                        kept,
                        repeated_in_place: repeats.in_place,
                        repeated: repeats.anywhere,
                    },
                )),
                None if run.len() > 1 && first.output => drop(self.unchecked.insert(sequence)),
                None => {}
            }
        }
        self.has_cuts.then_some(prompted)
    }
}
