//! The hub itself, or a mirror of it.

use std::sync::Arc;

use serde::Deserialize;

use super::{Name, home, is_set};
use crate::diagnostic::Fault;
use crate::place::http::{Client, Remote, Url, url};
use crate::place::{Place, path_setting, setting};
use crate::reader::choice;
use crate::{Error, ErrorKind, Model, Reader};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const MAX_LISTING_BYTES: u64 = 64 << 20;
const MAX_TOKEN_BYTES: u64 = 64 << 10;

#[derive(Deserialize)]
struct Listing {
    siblings: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    rfilename: String,
}

struct Hub {
    endpoint: Url,
    client: Arc<Client>,
}

pub(super) fn open(reader: Reader, name: &Name) -> Result<Model, Error> {
    let hub = Hub::configured()?;
    if name.is_file() {
        return reader.read(&hub.file(name, name.path));
    }
    let reader = reader.all_shards(true);
    let failure = match hub.files(name) {
        Ok(files) => return reader.read(&hub.file(name, &name.choose(&files)?)),
        Err(fault) => fault.at(name),
    };
    // Some mirrors serve files but no listing.
    let refused = |error: &Error| error.is_not_found() || error.kind() == ErrorKind::Denied;
    if refused(&failure) && name.is_whole_repository() {
        for file in choice::USUAL_NAMES {
            match reader.read(&hub.file(name, file)) {
                Err(error) if error.is_not_found() || error.kind() == failure.kind() => {}
                outcome => return outcome,
            }
        }
    }
    Err(failure)
}

/// Any URL. One of a page on the hub stands for the repository or the file that the page shows.
pub(crate) fn open_url(reader: Reader, text: &str) -> Result<Model, Error> {
    let given = Url::parse(text).map_err(|fault| fault.at("the URL"))?;
    let hub = Hub::configured()?;
    if let Some(path) = given.path_below(&hub.endpoint) {
        let parts: Vec<_> = path.trim_end_matches('/').splitn(5, '/').collect();
        let name = match parts[..] {
            [owner, name] if !choice::is_model_file(name) => Some(format!("{owner}/{name}")),
            [owner, name, "tree", revision] => Some(format!("{owner}/{name}@{revision}")),
            [owner, name, "tree" | "blob", revision, path] => {
                Some(format!("{owner}/{name}/{path}@{revision}"))
            }
            _ => None,
        };
        if let Some(name) = name {
            return super::open(reader, &url::decode(&name));
        }
    }
    reader.read(&hub.place(given))
}

impl Hub {
    fn configured() -> Result<Self, Error> {
        let endpoint = setting("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned());
        let endpoint = Url::parse(&endpoint).map_err(|fault| fault.at("HF_ENDPOINT"))?;
        let token = token();
        let is_graphic = |token: &String| token.bytes().all(|byte| byte.is_ascii_graphic());
        if !token.iter().all(is_graphic) {
            let message =
                "the token has spaces or other characters that no token has; copy it again";
            return Err(Fault::invalid(message).at("HF_TOKEN"));
        }
        let client = Arc::new(Client::new(endpoint.clone(), token)?);
        Ok(Self { endpoint, client })
    }

    fn place(&self, url: Url) -> Place {
        let client = self.client.clone();
        Place::Remote(Remote { client, url })
    }

    fn file(&self, name: &Name, file: &str) -> Place {
        let [repository, file] = [name.repository, file].map(url::encode_path);
        let revision = url::encode_part(name.revision);
        let path = format!("{repository}/resolve/{revision}/{file}");
        self.place(self.endpoint.below(&path))
    }

    fn files(&self, name: &Name) -> Result<Vec<String>, Fault> {
        let repository = url::encode_path(name.repository);
        let revision = url::encode_part(name.revision);
        let path = format!("api/models/{repository}/revision/{revision}");
        let place = self.place(self.endpoint.below(&path));
        let text = place.text(MAX_LISTING_BYTES)?;
        let listing: Listing = serde_json::from_str(&text).map_err(|_| {
            let message = "the server's answer is no list of files; check HF_ENDPOINT and your \
                           proxy, or name a file, as in hf:OWNER/REPO/FILE";
            Fault::new(ErrorKind::Network, message)
        })?;
        let files = listing.siblings.into_iter();
        Ok(files.map(|file| file.rfilename).collect())
    }
}

fn token() -> Option<String> {
    if is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return None;
    }
    setting("HF_TOKEN")
        .or_else(|| setting("HUGGING_FACE_HUB_TOKEN"))
        .or_else(|| {
            let file = path_setting("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?;
            let text = Place::Path(file).text(MAX_TOKEN_BYTES).ok()?;
            Some(text.trim().to_owned()).filter(|token| !token.is_empty())
        })
}
