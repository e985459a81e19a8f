//! One request, with its redirects. This is the only place that sends the token.

use std::sync::Arc;
use std::time::Duration;

use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

use super::failure::{Credentials, Failure};
use super::{Url, header};
use crate::Error;
use crate::diagnostic::Fault;
use crate::place::setting;

const TIMEOUT_SETTING: &str = "TOKENROOF_HTTP_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
/// A body may take this many time-outs in all, so that a trickle cannot go on for ever.
const TIMEOUTS_PER_BODY: u32 = 20;
const MAX_REDIRECTS: usize = 10;

pub(crate) struct Client {
    agent: Agent,
    hub: Url,
    token: Option<String>,
}

/// Where a file is asked for. It moves with redirects, so that later ranges go straight there.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) url: Url,
    /// Whether every hop so far stayed on the hub.
    on_hub: bool,
}

impl Client {
    pub(crate) fn new(hub: Url, token: Option<String>) -> Result<Self, Error> {
        let timeout = Some(timeout()?);
        #[allow(
            deprecated,
            reason = "it lacks post-quantum key exchange, but aws-lc-rs takes minutes to build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("tokenroof/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections_per_host(8)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_send_request(timeout)
            .timeout_recv_response(timeout)
            .timeout_per_read(timeout)
            .timeout_recv_body(timeout.map(|timeout| timeout * TIMEOUTS_PER_BODY));
        let agent = config.build().into();
        Ok(Self { agent, hub, token })
    }

    pub(super) fn target(&self, url: Url) -> Target {
        let on_hub = url.same_origin(&self.hub);
        Target { url, on_hub }
    }

    /// A reply with the status 200, 206 or 416.
    pub(super) fn get(
        &self,
        target: &mut Target,
        range: Option<&str>,
    ) -> Result<Response<Body>, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let request = self.agent.get(target.url.with_secrets());
            let mut request = request.config().proxy(proxy(&target.url)?).build();
            let (credentials, authorization) = match &self.token {
                _ if !target.on_hub => (Credentials::NotForThisHost, target.url.authorization()),
                Some(token) => (Credentials::Sent, Some(format!("Bearer {token}"))),
                None => (Credentials::Lacking, target.url.authorization()),
            };
            if let Some(authorization) = authorization {
                request = request.header("Authorization", authorization);
            }
            if let Some(range) = range {
                request = request.header("Range", range);
            }
            let reply = request
                .call()
                .map_err(|error| Failure::of_transport(error, &target.url))?;
            let next = match (reply.status().as_u16(), header(&reply, "location")) {
                (200 | 206 | 416, _) => return Ok(reply),
                (301 | 302 | 303 | 307 | 308, Some(next)) => target.url.follow(next),
                _ => return Err(Failure::of_status(&reply, credentials)),
            };
            let next = next.map_err(|_| Failure::unusable("redirects to no valid URL"))?;
            if target.url.scheme() == "https" && next.scheme() != "https" {
                return Err(Failure::unusable("redirects from https to plain http"));
            }
            target.on_hub &= next.same_origin(&self.hub);
            target.url = next;
        }
        Err(Failure::unusable("redirects in a circle"))
    }
}

/// As curl chooses it. `ureq` would take whichever variable is set, whatever the scheme.
fn proxy(url: &Url) -> Result<Option<Proxy>, Failure> {
    let names = [url.scheme(), "all"].map(|scheme| format!("{scheme}_proxy"));
    let mut names = names.iter().flat_map(|it| [it.clone(), it.to_uppercase()]);
    let Some((address, name)) = names.find_map(|name| setting(&name).zip(Some(name))) else {
        return Ok(None);
    };
    let exemptions = Proxy::try_from_env().zip(url.with_secrets().parse().ok());
    let advice = format!("{name} names no HTTP proxy; write it as http://HOST:PORT, or unset it");
    match Proxy::new(&address) {
        _ if exemptions.is_some_and(|(proxy, uri)| proxy.is_no_proxy(&uri)) => Ok(None),
        Ok(proxy) if !address.to_lowercase().starts_with("socks") => Ok(Some(proxy)),
        _ => Err(Fault::invalid(advice).into()),
    }
}

fn timeout() -> Result<Duration, Error> {
    match setting(TIMEOUT_SETTING).map(|text| text.parse()) {
        None => Ok(DEFAULT_TIMEOUT),
        Some(Ok(seconds @ 0.001..=MAX_TIMEOUT_SECONDS)) => Ok(Duration::from_secs_f64(seconds)),
        Some(_) => Err(Fault::invalid("give a number of seconds, such as 60").at(TIMEOUT_SETTING)),
    }
}
