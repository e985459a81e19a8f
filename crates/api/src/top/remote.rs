//! Asks a running server about itself, on a thread of its own, since it answers only between calls.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use tokenroof_analysis::polled::{Polled, Reading};
use tokenroof_llama::server::{self, KEY_VARIABLE, METRICS_PATH, PROPERTIES_PATH, SLOTS_PATH};
use tokenroof_report::top as view;
use url::Url;

use super::{Look, Watch};
use crate::WrongCall;
use crate::server::{Client, Error};

/// A server that computes a long prompt on a CPU answers nothing for minutes.
const PATIENCE: Duration = Duration::from_secs(600);
/// How long a look waits for its answer. The first has nothing else to show.
const WAIT: Duration = Duration::from_millis(400);
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LOADING: u16 = 503;

pub(super) struct Poller {
    address: String,
    asks: Sender<()>,
    /// When the question that is still open was asked.
    asked: Option<Instant>,
    readings: Receiver<anyhow::Result<Reply>>,
    latest: Option<Polled>,
    trouble: Option<String>,
}

enum Reply {
    Read(Reading),
    Loading,
    Asleep,
}

fn read(client: &Client, start: Instant) -> anyhow::Result<Reply> {
    if client
        .get(PROPERTIES_PATH)
        .is_ok_and(|answer| server::is_sleeping(&answer))
    {
        return Ok(Reply::Asleep);
    }
    let [slots, metrics] = [SLOTS_PATH, METRICS_PATH].map(|path| client.get(path));
    let reading = Reading {
        time: start.elapsed(),
        slots: slots.as_deref().ok().and_then(server::slots),
        metrics: metrics.as_deref().ok().and_then(server::metrics),
    };
    match slots {
        _ if reading.slots.is_some() || reading.metrics.is_some() => Ok(Reply::Read(reading)),
        Err(Error::Refused(LOADING, _)) => Ok(Reply::Loading),
        Err(Error::Refused(401 | 403, _)) => {
            bail!("it wants a key; set {KEY_VARIABLE}, or give --api-key")
        }
        Err(Error::Unreached(error)) => {
            bail!("no answer ({error}); check that llama-server runs there")
        }
        answer => bail!(
            "it gives neither {SLOTS_PATH} nor {METRICS_PATH}{}; give the address of a llama-server \
             with one model, started with --slots or --metrics",
            answer
                .err()
                .map(|error| format!(", but {error}"))
                .unwrap_or_default()
        ),
    }
}

impl Poller {
    pub(super) fn start(address: &str, key: Option<String>) -> anyhow::Result<Self> {
        // The message leaves it out: a URL may hold a password.
        let url = Url::parse(address).ok();
        let url = url.filter(|it| {
            it.username().is_empty() && it.password().is_none() && it.query().is_none()
        });
        let wrong = "give the server's address as http://HOST:PORT, and its key with --api-key";
        let mut url = url.context(WrongCall(wrong.to_owned()))?;
        url.set_fragment(None);
        // The address that clients are given, or a page that was open in the browser.
        let endings = ["/", "/v1", SLOTS_PATH, METRICS_PATH].into_iter();
        let address = endings
            .fold(url.as_str(), |text, ending| text.trim_end_matches(ending))
            .to_owned();
        let key = key.or_else(|| std::env::var(KEY_VARIABLE).ok());
        let is_sendable = |key: &String| key.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(
            key.iter().all(is_sendable),
            WrongCall(
                "the key has spaces or other signs that no key has; copy it again".to_owned()
            )
        );
        let (client, start) = (Client::new(&address, key, PATIENCE), Instant::now());
        let ((asks, asked), (answers, readings)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(
            move || while asked.recv().is_ok() && answers.send(read(&client, start)).is_ok() {},
        );
        Ok(Self {
            address,
            asks,
            asked: None,
            readings,
            latest: None,
            trouble: None,
        })
    }
}

impl Watch for Poller {
    fn look(&mut self) -> anyhow::Result<Look> {
        if self.asked.is_none() {
            self.asks.send(())?;
        }
        let asked = *self.asked.get_or_insert_with(Instant::now);
        let wait = if self.latest.is_some() {
            WAIT
        } else {
            FIRST_WAIT
        };
        if let Ok(outcome) = self
            .readings
            .recv_timeout(wait.saturating_sub(asked.elapsed()))
        {
            (self.asked, self.trouble) = (None, None);
            match outcome {
                Ok(Reply::Read(reading)) => {
                    self.latest = Some(Polled::new(
                        reading,
                        self.latest.as_ref().map(|it| &it.reading),
                    ));
                }
                Ok(Reply::Asleep) => self.trouble = Some("asleep".to_owned()),
                Ok(Reply::Loading) => self.trouble = Some("loading its model".to_owned()),
                Err(error) if self.latest.is_none() => {
                    return Err(error.context(self.address.clone()));
                }
                // It may be restarting.
                Err(_) => self.trouble = Some("not answering".to_owned()),
            }
        } else {
            self.trouble = Some(format!(
                "no answer for {:.1} s",
                asked.elapsed().as_secs_f64()
            ));
        }
        let trouble = self.trouble.as_deref();
        let screen = match &self.latest {
            Some(polled) => view::of_server(&self.address, polled, trouble),
            None => view::waiting(&self.address, trouble.unwrap_or_default()),
        };
        Ok(Look {
            screen,
            is_behind: false,
            has_ended: false,
        })
    }
}
