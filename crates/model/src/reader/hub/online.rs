//! The hub itself, or a mirror of it.

use std::sync::Arc;

use serde::Deserialize;

use super::{HOSTS, Name, home, is_set};
use crate::diagnostic::Fault;
use crate::place::http::{Client, Remote, Url, url};
use crate::place::{Place, path_setting, setting};
use crate::reader::choice;
use crate::{Error, ErrorKind, Model, Reader};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
/// In llama.cpp's order. Hugging Face's own tools know only the second.
const ENDPOINT_SETTINGS: [&str; 2] = ["MODEL_ENDPOINT", "HF_ENDPOINT"];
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
    if let Some(file) = name.file() {
        let files = || hub.listing(name).unwrap_or_default();
        return reader.read_among(&hub.file(name, file), &|| beside(file, &files()));
    }
    let files = hub.files(name)?;
    let (file, reader) = (name.choose(&files)?, reader.all_shards(true));
    reader.read_among(&hub.file(name, &file), &|| beside(&file, &files))
}

pub(super) fn list(name: &Name) -> Result<Vec<String>, Error> {
    name.models(&Hub::configured()?.files(name)?)
}

/// The repository, folder or file that a page on the hub shows.
pub(crate) fn shown_at(text: &str) -> Option<Name> {
    let (given, endpoint) = (Url::parse(text).ok()?, endpoint().ok()?);
    let address = given.path_below(&endpoint).or(given.path_on(&HOSTS))?;
    let (route, name) = Name::of_address(address)?;
    matches!(route, None | Some("tree" | "blob" | "raw" | "blame")).then_some(name)
}

/// The URL of a file. One of the public hub's is asked of the endpoint, which has the token.
pub(crate) fn open_url(reader: Reader, text: &str) -> Result<Model, Error> {
    let mut url = Url::parse(text).map_err(|fault| fault.at("the URL"))?;
    let hub = Hub::configured()?;
    if url.path_below(&hub.endpoint).is_none()
        && let Some(address) = url.path_on(&HOSTS)
    {
        url = hub.endpoint.below(address);
    }
    let neighbours = || {
        let (_, name) = Name::of_address(url.path_below(&hub.endpoint)?)?;
        Some(beside(name.file()?, &hub.listing(&name).ok()?))
    };
    reader.read_among(&hub.place(url.clone()), &|| {
        neighbours().unwrap_or_default()
    })
}

/// The names of those `files` that are in the folder of `file`, from that folder.
fn beside(file: &str, files: &[String]) -> Vec<String> {
    let (folder, _) = choice::split_folder(file);
    let inside = files.iter().filter_map(|file| file.strip_prefix(folder));
    inside.map(str::to_owned).collect()
}

fn endpoint() -> Result<Url, Error> {
    let mut settings = ENDPOINT_SETTINGS.into_iter();
    let set = settings.find_map(|variable| Some((variable, setting(variable)?)));
    let (variable, text) = set.unwrap_or(("the hub", DEFAULT_ENDPOINT.to_owned()));
    Url::parse(&text).map_err(|fault| fault.at(variable))
}

impl Hub {
    fn configured() -> Result<Self, Error> {
        let endpoint = endpoint()?;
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
        let [repository, file] = [name.id(), file].map(url::encode_path);
        let revision = url::encode_part(name.revision());
        let path = format!("{repository}/resolve/{revision}/{file}");
        self.place(self.endpoint.below(&path))
    }

    /// Some mirrors serve files but no listing, and then a file with a usual name stands for all.
    fn files(&self, name: &Name) -> Result<Vec<String>, Error> {
        let failure = match self.listing(name) {
            Ok(files) => return Ok(files),
            Err(fault) => fault.at(name),
        };
        let is_refused = failure.is_not_found() || failure.kind() == ErrorKind::Denied;
        if is_refused && name.is_whole_repository() {
            for file in choice::USUAL_NAMES {
                let place = self.file(name, file);
                match place.open().map_err(|fault| fault.at(place.location())) {
                    Err(error) if error.is_not_found() || error.kind() == failure.kind() => {}
                    outcome => return outcome.map(|_| vec![file.to_owned()]),
                }
            }
        }
        Err(failure)
    }

    fn listing(&self, name: &Name) -> Result<Vec<String>, Fault> {
        let repository = url::encode_path(name.id());
        let revision = url::encode_part(name.revision());
        let path = format!("api/models/{repository}/revision/{revision}");
        let place = self.place(self.endpoint.below(&path));
        let text = place.text(MAX_LISTING_BYTES)?;
        let listing: Listing = serde_json::from_str(&text).map_err(|_| {
            let message = "the server's answer is no list of files; check HF_ENDPOINT, \
                           MODEL_ENDPOINT and your proxy, or name a file, as in \
                           hf:OWNER/REPO/FILE";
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
