//! Counts the tokens of a prompt that a server has computed before. Only the counts are stored.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use tokenroof_probe::records::Entry;

/// The probe gives seven bits of a token, and this many tokens in a row tell texts apart.
const PHRASE: usize = 12;
/// A phrase is remembered in its place at every position, and by itself at every so many.
const STRIDE: u32 = 8;
/// Enough to go back behind a rejected draft.
const KEPT_TOKENS: usize = 160;
/// In each of two generations, so that the last 200,000 tokens or more are known.
const MOST_PHRASES: usize = 229_000;

#[derive(Default)]
pub(super) struct Repeats {
    keys: RandomState,
    /// The request that first had each phrase, the newer generation first.
    phrases: [HashMap<u64, u32>; 2],
    texts: HashMap<u32, Text>,
    requests: u32,
}

/// The end of what a request has computed.
#[derive(Default)]
struct Text {
    request: u32,
    tokens: VecDeque<u32>,
    next_position: u32,
    /// The tokens since the last phrase that was known in its place. `None` once one was not.
    unbroken: Option<u32>,
    /// The tokens since the last phrase that was known anywhere.
    uncounted: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Counts {
    pub(super) in_place: u32,
    pub(super) anywhere: u32,
}

impl Repeats {
    pub(super) fn begin_request(&mut self, sequence: u32) {
        self.requests = self.requests.wrapping_add(1);
        let text = Text {
            request: self.requests,
            unbroken: Some(0),
            ..Text::default()
        };
        self.texts.insert(sequence, text);
    }

    /// Takes the next tokens of one sequence.
    pub(super) fn add(
        &mut self,
        sequence: u32,
        entries: impl Iterator<Item = Entry>,
        is_prompt: bool,
    ) -> Counts {
        let (mut text, mut counts) = (
            self.texts.remove(&sequence).unwrap_or_default(),
            Counts::default(),
        );
        for (token, position) in entries.filter_map(|entry| entry.token.zip(entry.position)) {
            let Some(phrase) = text.push(token, position).map(|it| self.keys.hash_one(it)) else {
                continue;
            };
            if self
                .owner(phrase)
                .is_some_and(|owner| owner != text.request)
            {
                counts.anywhere += std::mem::take(&mut text.uncounted).min(PHRASE as u32);
            }
            let placed = self.keys.hash_one((phrase, position));
            let is_known = self.owner(placed).is_some();
            counts.in_place += text.unbroken.filter(|_| is_known).unwrap_or(0);
            text.unbroken = text.unbroken.filter(|_| is_known).map(|_| 0);
            self.remember(placed, text.request);
            // A template moves a reply as it drops the thinking before it, and no client can help that.
            if is_prompt && position % STRIDE == 0 {
                self.remember(phrase, text.request);
            }
        }
        self.texts.insert(sequence, text);
        counts
    }

    fn owner(&self, phrase: u64) -> Option<u32> {
        self.phrases
            .iter()
            .find_map(|known| known.get(&phrase).copied())
    }

    fn remember(&mut self, phrase: u64, request: u32) {
        let owner = self.owner(phrase).unwrap_or(request);
        if self.phrases[0].len() == MOST_PHRASES {
            self.phrases.swap(0, 1);
            self.phrases[0].clear();
        }
        self.phrases[0].insert(phrase, owner);
    }
}

impl Text {
    /// Gives the phrase that ends in this token, if there is a whole one.
    fn push(&mut self, token: u32, position: u32) -> Option<[u32; PHRASE]> {
        let rejected = self.next_position.checked_sub(position);
        let kept = rejected.and_then(|count| self.tokens.len().checked_sub(count as usize));
        self.tokens.truncate(kept.unwrap_or(0));
        if self.tokens.len() == KEPT_TOKENS {
            self.tokens.pop_front();
        }
        self.tokens.push_back(token);
        self.next_position = position.saturating_add(1);
        self.uncounted = self.uncounted.saturating_add(1);
        self.unbroken = self.unbroken.map(|count| count.saturating_add(1));
        let first = self.tokens.len().checked_sub(PHRASE)?;
        Some(std::array::from_fn(|index| self.tokens[first + index]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(repeats: &mut Repeats, tokens: impl IntoIterator<Item = u32>) -> (u32, u32) {
        repeats.begin_request(0);
        let entries = (0..).zip(tokens).map(|(position, token)| Entry {
            token: Some(token),
            sequence: 0,
            position: Some(position),
            output: false,
        });
        let counts = repeats.add(0, entries, true);
        (counts.in_place, counts.anywhere)
    }

    #[test]
    fn a_repeated_beginning_is_told_from_text_that_has_moved_and_from_new_text() {
        let repeats = &mut Repeats::default();
        assert_eq!(request(repeats, 0..201), (0, 0));
        assert_eq!(request(repeats, (0..105).chain(500..600)), (105, 100));
        assert_eq!(
            request(repeats, [900, 901, 902].into_iter().chain(0..201)),
            (0, 196)
        );
        assert_eq!(request(repeats, 1000..1200), (0, 0));
        assert_eq!(request(repeats, [999].into_iter().chain(1..201)).0, 0);
    }

    #[test]
    fn a_prompt_that_repeats_itself_repeats_nothing() {
        assert_eq!(
            request(&mut Repeats::default(), [1, 2, 3].repeat(100)),
            (0, 0)
        );
    }
}
