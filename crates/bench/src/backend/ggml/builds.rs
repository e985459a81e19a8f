//! The builds of llama.cpp that `--ggml` names.

use std::env;
use std::path::{Path, PathBuf};

use super::worker::api::library_in;
use crate::backend::Failure;

/// From the folder that was named.
const PLACES: [&str; 6] = [".", "bin", "lib", "../lib", "build/bin", "lib64"];

#[derive(Clone, Debug)]
pub struct Build {
    pub(super) libraries: PathBuf,
    /// Tells it from the others, if there are any.
    pub(super) label: Option<String>,
}

fn libraries_near(folder: &Path) -> Option<PathBuf> {
    let mut places = PLACES.iter().map(|place| folder.join(place));
    let found = places.find(|place| library_in(place, "ggml-base").is_file())?;
    found.canonicalize().ok()
}

/// Without a folder, the build whose `llama-bench` is on PATH.
pub fn find(folders: &[PathBuf]) -> Result<Vec<Build>, Failure> {
    if folders.is_empty() {
        let path = env::var_os("PATH").unwrap_or_default();
        let program = format!("llama-bench{}", env::consts::EXE_SUFFIX);
        let mut programs =
            env::split_paths(&path).filter_map(|it| it.join(&program).canonicalize().ok());
        let libraries = programs.find_map(|program| libraries_near(program.parent()?));
        let lacking = "no llama.cpp with shared libraries is on PATH; name its folder with --ggml";
        let libraries = libraries.ok_or_else(|| Failure(lacking.to_owned()))?;
        return Ok(vec![Build {
            libraries,
            label: None,
        }]);
    }
    let labels = labels(folders);
    let build = |(folder, label): (&PathBuf, String)| {
        let libraries = libraries_near(folder).ok_or_else(|| {
            Failure(format!(
                "{}: there is no {} in it; name the folder of a llama.cpp that was built with -DBUILD_SHARED_LIBS=ON",
                folder.display(),
                library_in(Path::new(""), "ggml-base").display()
            ))
        })?;
        let label = (folders.len() > 1).then_some(label);
        Ok(Build { libraries, label })
    };
    folders.iter().zip(labels).map(build).collect()
}

/// The last part of the paths in which all differ, or else their numbers.
fn labels(folders: &[PathBuf]) -> Vec<String> {
    let are_distinct =
        |names: &Vec<String>| (1..names.len()).all(|at| !names[..at].contains(&names[at]));
    let parts_at = |depth| {
        let part = |folder: &PathBuf| {
            Some(
                folder
                    .iter()
                    .nth_back(depth)?
                    .to_string_lossy()
                    .into_owned(),
            )
        };
        folders.iter().map(part).collect::<Option<Vec<_>>>()
    };
    let numbers = || Vec::from_iter((1..=folders.len()).map(|number| format!("build{number}")));
    (0..)
        .map_while(parts_at)
        .find(are_distinct)
        .unwrap_or_else(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn builds_are_named_by_what_tells_their_folders_apart() {
        let of = |folders: [&str; 2]| labels(&folders.map(PathBuf::from));
        assert_eq!(
            of(["/x/main/build/bin", "/x/patch/build/bin/"]),
            ["main", "patch"]
        );
        assert_eq!(of(["old", "new"]), ["old", "new"]);
        assert_eq!(of(["a/bin", "a/bin"]), ["build1", "build2"]);
    }
}
