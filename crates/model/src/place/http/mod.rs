//! Files on a web server.

mod client;
mod download;
mod failure;
pub(crate) mod url;

use std::sync::Arc;

use ureq::Body;
use ureq::http::Response;

use crate::diagnostic::Fault;
pub(crate) use client::Client;
use download::Download;
pub(crate) use download::Extent;
pub(crate) use url::Url;

pub(crate) struct Remote {
    pub(crate) client: Arc<Client>,
    pub(crate) url: Url,
}

impl Remote {
    pub(crate) fn sibling(&self, name: &str) -> Self {
        let (client, url) = (self.client.clone(), self.url.sibling(name));
        Self { client, url }
    }

    pub(crate) fn download(&self, extent: Extent) -> Result<Download, Fault> {
        Download::start(self.client.clone(), self.url.clone(), extent)
    }
}

fn header<'a>(reply: &'a Response<Body>, name: &str) -> Option<&'a str> {
    str::from_utf8(reply.headers().get(name)?.as_bytes()).ok()
}
