//! Reads a remote file from its start, range by range, and picks up where a failure left off.

use std::io::{self, Read};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ureq::BodyReader;

use super::client::Target;
use super::failure::Failure;
use super::{Client, Url, header};
use crate::diagnostic::Fault;

/// Enough for any shard but the first, which has the vocabulary.
const FIRST_RANGE_BYTES: u64 = 256 << 10;
const LEAST_RANGE_BYTES: u64 = 512 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// Even if each brings a few bytes.
const MAX_FAILURES: u32 = 100;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    /// An unknown length at the start of a large file.
    Header,
    Whole,
}

pub(crate) struct Download {
    client: Arc<Client>,
    target: Target,
    extent: Extent,
    position: u64,
    /// What the first reply said of the file: its length and its tag.
    version: Option<(Option<u64>, Option<String>)>,
    reply: Option<Reply>,
    ended: bool,
    failures: u32,
    failures_in_a_row: u32,
}

struct Reply {
    body: BodyReader<'static>,
    /// The position at which the body should end, if the server said.
    end: Option<u64>,
}

impl Download {
    pub(super) fn start(client: Arc<Client>, url: Url, extent: Extent) -> Result<Self, Fault> {
        let mut download = Self {
            target: client.target(url),
            client,
            extent,
            position: 0,
            version: None,
            reply: None,
            ended: false,
            failures: 0,
            failures_in_a_row: 0,
        };
        download.persist(Self::request)?;
        Ok(download)
    }

    pub(crate) fn len(&self) -> Option<u64> {
        self.version.as_ref()?.0
    }

    fn persist<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Fault> {
        loop {
            let failure = match attempt(self) {
                Ok(outcome) => return Ok(outcome),
                Err(failure) => failure,
            };
            self.reply = None;
            self.failures += 1;
            self.failures_in_a_row += 1;
            if self.failures_in_a_row >= failure.tries || self.failures == MAX_FAILURES {
                return Err(failure.fault);
            }
            let pause = FIRST_PAUSE * (1 << (self.failures_in_a_row - 1));
            thread::sleep(failure.wait.unwrap_or(pause));
        }
    }

    /// Each range is less than what came before, so the waste is less than the header.
    fn next_range(&self) -> String {
        let bytes = match self.position {
            0 => FIRST_RANGE_BYTES,
            read => (read / 4 * 3).max(LEAST_RANGE_BYTES),
        };
        let end = (self.position + bytes).min(self.len().unwrap_or(u64::MAX));
        format!("bytes={}-{}", self.position, end - 1)
    }

    fn request(&mut self) -> Result<(), Failure> {
        let range = (self.extent == Extent::Header).then(|| self.next_range());
        let reply = self.client.get(&mut self.target, range.as_deref())?;
        if header(&reply, "content-encoding").is_some_and(|coding| coding != "identity") {
            return Err(Failure::unusable("compresses the file though asked not to"));
        }
        let body_len = reply.body().content_length();
        let (start, end, len) = match reply.status().as_u16() {
            200 => (0, body_len, body_len),
            206 => header(&reply, "content-range")
                .and_then(content_range)
                .filter(|&(start, end, _)| start <= self.position && end > Some(self.position))
                .ok_or_else(|| Failure::unusable("sends other bytes than were asked for"))?,
            _ if self.len().is_some() => return Err(Failure::changed()),
            _ => {
                self.ended = true;
                return Ok(());
            }
        };
        let tag = header(&reply, "etag").map(str::to_owned);
        let (first_len, first_tag) = self.version.get_or_insert((len, tag.clone()));
        let tags = first_tag.as_ref().zip(tag.as_ref());
        if first_len.zip(len).is_some_and(|(a, b)| a != b) || tags.is_some_and(|(a, b)| a != b) {
            return Err(Failure::changed());
        }
        // A server that ignores ranges starts over. It is hung up on once the header is read.
        let mut body = reply.into_body().into_reader();
        let seen = self.position - start;
        let skipped = io::copy(&mut body.by_ref().take(seen), &mut io::sink());
        if skipped.map_err(|error| self.broken(error))? < seen {
            return Err(Failure::dropped(&self.target.url));
        }
        self.reply = Some(Reply { body, end });
        Ok(())
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Result<usize, Failure> {
        while !self.ended && self.len().is_none_or(|len| self.position < len) {
            let Some(reply) = &mut self.reply else {
                self.request()?;
                continue;
            };
            match (reply.body.read(buffer), reply.end) {
                (Ok(0), None) => self.ended = true,
                (Ok(0), Some(end)) if self.position >= end => self.reply = None,
                (Ok(0), Some(_)) => return Err(Failure::dropped(&self.target.url)),
                (Ok(bytes), _) => {
                    self.position += bytes as u64;
                    self.failures_in_a_row = 0;
                    return Ok(bytes);
                }
                (Err(error), _) => return Err(self.broken(error)),
            }
        }
        Ok(0)
    }

    fn broken(&self, error: io::Error) -> Failure {
        Failure::of_transport(error.into(), &self.target.url)
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        self.persist(|download| download.receive(buffer))
            .map_err(io::Error::other)
    }
}

/// The start, the end and the file's length in `bytes FIRST-LAST/LENGTH`.
fn content_range(text: &str) -> Option<(u64, Option<u64>, Option<u64>)> {
    let (range, len) = text.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    let end = last.parse::<u64>().ok()?.checked_add(1);
    Some((first.parse().ok()?, end, len.parse().ok()))
}
