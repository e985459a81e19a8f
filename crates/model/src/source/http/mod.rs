//! Files on a web server.

mod client;
mod download;
mod failure;
pub(super) mod url;

use std::sync::Arc;

use crate::diagnostic::Fault;
pub(super) use client::Client;
use download::Download;
pub(super) use download::Extent;
pub(super) use url::Url;

pub(crate) struct Remote {
    client: Arc<Client>,
    url: Url,
}

impl Remote {
    pub(super) fn new(client: Arc<Client>, url: Url) -> Self {
        Self { client, url }
    }

    pub(super) fn location(&self) -> String {
        self.url.to_string()
    }

    pub(super) fn sibling(&self, name: &str) -> Self {
        Self::new(self.client.clone(), self.url.sibling(name))
    }

    pub(super) fn download(&self, extent: Extent) -> Result<Download, Fault> {
        Download::start(self.client.clone(), self.url.clone(), extent)
    }
}
