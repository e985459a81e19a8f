//! A client of `llama-server`.

use std::sync::Arc;
use std::time::Duration;

use tokenroof_llama::server;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};

#[derive(Clone)]
pub(crate) struct Client {
    agent: Agent,
    /// Without a slash at its end.
    address: String,
    key: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Unreached(#[from] ureq::Error),
    /// With the server's own words.
    #[error("HTTP status {0}{said}", said = .1.as_ref().map(|words| format!(" ({words})")).unwrap_or_default())]
    Refused(u16, Option<String>),
}

impl Client {
    /// It follows no redirect and takes no proxy, so that the key goes to `address` alone.
    pub(crate) fn new(address: &str, key: Option<String>, patience: Duration) -> Self {
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections(0)
            .http_status_as_error(false)
            .timeout_global(Some(patience));
        Self {
            agent: config.build().into(),
            address: address.trim_end_matches('/').to_owned(),
            key,
        }
    }

    fn with_key<Kind>(&self, request: RequestBuilder<Kind>) -> RequestBuilder<Kind> {
        match &self.key {
            Some(key) => request.header("Authorization", format!("Bearer {key}")),
            None => request,
        }
    }

    pub(crate) fn get(&self, path: &str) -> Result<String, Error> {
        let request = self.with_key(self.agent.get(format!("{}{path}", self.address)));
        Ok(accepted(request.call()?)?.read_to_string()?)
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn post(&self, path: &str, json: &str) -> Result<Body, Error> {
        let request = self.with_key(self.agent.post(format!("{}{path}", self.address)));
        accepted(request.content_type("application/json").send(json)?)
    }
}

fn accepted(response: Response<Body>) -> Result<Body, Error> {
    let (status, mut body) = (response.status(), response.into_body());
    match status.is_success() {
        true => Ok(body),
        false => {
            let words = server::complaint(&body.read_to_string().unwrap_or_default());
            Err(Error::Refused(status.as_u16(), words))
        }
    }
}
