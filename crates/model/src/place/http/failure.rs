//! Why a request failed, and whether to try again. No text of the server's is repeated, since it
//! could hold the token.

use std::io;
use std::time::Duration;

use ureq::Body;
use ureq::http::Response;

use super::{Url, header};
use crate::ErrorKind;
use crate::diagnostic::Fault;

/// Tries in all at a busy or flaky server, and at one that is absent or silent.
const MANY_TRIES: u32 = 6;
const FEW_TRIES: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Failure {
    pub(super) fault: Fault,
    /// How many such failures in a row end the download.
    pub(super) tries: u32,
    /// The pause that the server asked for.
    pub(super) wait: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Credentials {
    Sent,
    Lacking,
    NotForThisHost,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self {
            fault,
            tries: 1,
            wait: None,
        }
    }
}

impl Failure {
    fn network(tries: u32, message: impl Into<String>) -> Self {
        let once = Self::from(Fault::new(ErrorKind::Network, message));
        Self { tries, ..once }
    }

    pub(super) fn unusable(deed: &str) -> Self {
        let advice = "check the address, or download the file and name that";
        Self::network(1, format!("the server {deed}; {advice}"))
    }

    pub(super) fn changed() -> Self {
        let message = "the file changed on the server while it was being read; try again";
        Self::network(1, message)
    }

    pub(super) fn dropped(url: &Url) -> Self {
        let advice = "keeps dropping the connection; check the network and try again";
        Self::network(MANY_TRIES, format!("{} {advice}", url.host()))
    }

    pub(super) fn of_transport(error: ureq::Error, url: &Url) -> Self {
        use io::ErrorKind::*;

        let host = url.host();
        let silent = || {
            let advice = "check the network, or set TOKENROOF_HTTP_TIMEOUT to more seconds";
            Self::network(FEW_TRIES, format!("{host} timed out; {advice}"))
        };
        let insecure = |cause: String| {
            let message = format!(
                "no secure connection to {host} ({cause}); if its certificate is your own, add it \
                 to the system's or name it in SSL_CERT_FILE"
            );
            Self::network(1, message)
        };
        let unreachable = |cause: &str| {
            let message = format!(
                "cannot connect to {host} ({cause}); check the address, the network and any proxy"
            );
            Self::network(FEW_TRIES, message)
        };
        let is_tls = |cause: &io::Error| cause.get_ref().is_some_and(|it| it.is::<rustls::Error>());
        match error {
            ureq::Error::Timeout(_) => silent(),
            ureq::Error::Rustls(cause) => insecure(cause.to_string()),
            ureq::Error::Io(cause) if is_tls(&cause) => insecure(cause.to_string()),
            ureq::Error::Io(cause) => match cause.kind() {
                TimedOut => silent(),
                BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => {
                    Self::dropped(url)
                }
                _ => unreachable(&cause.to_string()),
            },
            ureq::Error::HostNotFound => unreachable("no such host"),
            ureq::Error::ConnectionFailed => unreachable("no address answers"),
            ureq::Error::ConnectProxyFailed(_) => unreachable("the proxy refuses"),
            _ => Self::unusable("sent an answer that is not HTTP"),
        }
    }

    pub(super) fn of_status(reply: &Response<Body>, credentials: Credentials) -> Self {
        let status = reply.status();
        let log_in = match credentials {
            Credentials::Sent => "check that the token in HF_TOKEN is valid and may read it",
            _ => "set HF_TOKEN to a token that may read it",
        };
        let denied = |message: String| Fault::new(ErrorKind::Denied, message).into();
        let absent = |message: String| Fault::not_found(message).into();
        let code =
            header(reply, "x-error-code").filter(|_| credentials != Credentials::NotForThisHost);
        match (status.as_u16(), code) {
            (400..=404, Some("GatedRepo")) => denied(format!(
                "the model is gated (HTTP {status}); accept its terms on its page on Hugging Face, and {log_in}"
            )),
            (400..=404, Some("RevisionNotFound")) => absent(
                "the repository has no such revision; check the branch, tag or commit after the @".to_owned(),
            ),
            (400..=404, Some("EntryNotFound")) => absent(
                "the repository has no such file; check the name, or give hf:OWNER/REPO alone to see its models"
                    .to_owned(),
            ),
            (400..=404, Some("RepoNotFound")) => absent(format!(
                "no such repository (HTTP {status}); check the name, and if it is private, {log_in}"
            )),
            (401 | 403, _) if credentials == Credentials::NotForThisHost => denied(format!(
                "access is denied (HTTP {status}); check that the link is public and has not expired"
            )),
            // The hub answers alike for a repository that is private and one that does not exist.
            (401 | 403, _) => denied(format!(
                "access is denied (HTTP {status}); check the name, and if the model is private or \
                 gated, accept any terms on its page and {log_in}"
            )),
            (404 | 410, _) => absent(format!("not found (HTTP {status}); check the name")),
            (408 | 429 | 500 | 502..=504, _) => Self::busy(reply, credentials),
            _ => Self::unusable(&format!("answers HTTP {status}")),
        }
    }

    fn busy(reply: &Response<Body>, credentials: Credentials) -> Self {
        let status = reply.status();
        let limit = header(reply, "ratelimit").filter(|_| status == 429);
        let asked = || header(reply, "retry-after")?.trim().parse().ok();
        let wait = limit.and_then(until_reset).or_else(asked);
        let wait = wait.map(Duration::from_secs);
        let too_long = wait.filter(|&wait| wait > LONGEST_WAIT);
        let (tries, when) = match too_long {
            Some(wait) => (1, format!("in {} s", wait.as_secs())),
            None => (MANY_TRIES, "later".to_owned()),
        };
        let or_log_in = match credentials {
            Credentials::Lacking if status == 429 => ", or set HF_TOKEN for a higher limit",
            _ => "",
        };
        let message =
            format!("the server is busy or failing (HTTP {status}); try again {when}{or_log_in}");
        Self {
            wait,
            ..Self::network(tries, message)
        }
    }
}

/// The seconds until every used-up quota of a `RateLimit` header, such as `"api";r=0;t=55`, is
/// renewed. One is added, since the header rounds down.
fn until_reset(quotas: &str) -> Option<u64> {
    let wait = |quota: &str| {
        let number = |name: &str| {
            let mut settings = quota.split(';').filter_map(|it| it.split_once('='));
            let (_, value) = settings.find(|(key, _)| key.trim() == name)?;
            value.trim().parse::<u64>().ok()
        };
        number("t").filter(|_| number("r") == Some(0))
    };
    quotas.split(',').filter_map(wait).max()?.checked_add(1)
}
