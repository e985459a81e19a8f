//! What a page calls its files: their names, with only those folders that tell them apart.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use tokenroof_llama::redact::{file_name, without_folders};

/// Each location with its name.
pub(super) struct Names<'a>(Vec<(&'a str, String)>);

impl<'a> FromIterator<&'a str> for Names<'a> {
    fn from_iter<T: IntoIterator<Item = &'a str>>(locations: T) -> Self {
        let locations = BTreeSet::from_iter(locations);
        let name = |location: &str| {
            let own = name_of(location);
            let twins = locations.iter().filter(|other| name_of(other) == own);
            let own_folders = folders(location);
            let first_difference = |other: &&str| {
                let other = folders(other);
                (0..own_folders.len()).find(|&depth| other.get(depth) != own_folders.get(depth))
            };
            let depths = BTreeSet::from_iter(twins.filter_map(first_difference));
            let telling = depths.into_iter().map(|depth| own_folders[depth]);
            telling.fold(own, |name, folder| format!("{folder}/{name}"))
        };
        let mut names = Vec::from_iter(locations.iter().map(|&it| (it, name(it))));
        // One location may be the end of another.
        names.sort_by_key(|(location, _)| Reverse(location.len()));
        Self(names)
    }
}

impl Names<'_> {
    pub(super) fn of(&self, location: &str) -> String {
        let known = self.0.iter().find(|(known, _)| *known == location);
        known.map_or_else(|| name_of(location), |(_, name)| name.clone())
    }

    /// `text` with these names for their locations, and without any other folder.
    pub(super) fn within(&self, text: &str) -> String {
        let named = self
            .0
            .iter()
            .fold(text.to_owned(), |text, (location, name)| {
                text.replace(location, name)
            });
        without_folders(&named, [].into_iter())
    }
}

/// Every model in safetensors has the same file names, so there the folder is the name.
pub(super) fn name_of(location: &str) -> String {
    let file = file_name(location);
    let is_usual = file.starts_with("model.safetensors")
        || file.starts_with("model-0") && file.ends_with(".safetensors");
    match folders(location)[..] {
        // Hugging Face and its cache put a revision between the two.
        [_, "resolve" | "snapshots", model, ..] | [model, ..] if is_usual => {
            format!("{model}/{file}")
        }
        _ => file.to_owned(),
    }
}

/// The nearest first, and never a URL's server or the name of a user's home.
fn folders(location: &str) -> Vec<&str> {
    let path = match location.split_once("://") {
        Some((_, rest)) => {
            let address = rest.split('?').next().unwrap_or_default();
            address.split_once('/').unwrap_or_default().1
        }
        None => location,
    };
    let parts = path.rsplit(['/', '\\']);
    let mut folders = Vec::from_iter(parts.filter(|part| !matches!(*part, "" | ".")).skip(1));
    for at in 1..folders.len() {
        if ["home", "users"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(folders[at]))
        {
            folders[at - 1] = "~";
        }
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named<const N: usize>(locations: [&str; N]) -> [String; N] {
        let names = Names::from_iter(locations);
        locations.map(|location| names.of(location))
    }

    #[test]
    fn only_a_folder_that_tells_files_apart_is_named() {
        assert_eq!(
            named(["/me/old/out/a.trace", "/me/new/out/a.trace", "/me/b.trace"]),
            ["old/a.trace", "new/a.trace", "b.trace"]
        );
        assert_eq!(named(["/me/a.trace"; 2]), ["a.trace"; 2]);
        assert_eq!(named(["a.trace", "x/a.trace"]), ["a.trace", "x/a.trace"]);
        assert_eq!(
            named(["https://one/m.gguf?k=a/b", "https://other/m.gguf"]),
            ["m.gguf"; 2]
        );
    }

    #[test]
    fn a_model_in_safetensors_is_named_after_its_folder() {
        for location in [
            "/me/Qwen/model.safetensors",
            "https://host/owner/Qwen/resolve/main/model.safetensors",
        ] {
            assert_eq!(name_of(location), "Qwen/model.safetensors");
        }
        assert_eq!(name_of("/me/lora.safetensors"), "lora.safetensors");
    }

    #[test]
    fn no_user_is_named() {
        assert_eq!(named(["/home/me/t", "/tmp/t"]), ["~/t", "tmp/t"]);
        assert_eq!(
            name_of(r"C:\Users\me\model.safetensors"),
            "~/model.safetensors"
        );
    }

    #[test]
    fn a_sentence_gets_the_same_names() {
        let names = Names::from_iter(["runs/a/t", "runs/b/t"]);
        assert_eq!(names.within("runs/a/t has /me/m.gguf"), "a/t has m.gguf");
    }
}
