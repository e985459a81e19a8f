//! Joins the files that a job's ranks wrote into one run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Problem, ReadError, ResultSet, read};
use crate::ranks::shared_file;

/// A run for each path, but one for all the rank files of a job. The name that `-o` was given
/// stands for those files.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<ResultSet>, ReadError> {
    let mut runs: Vec<ResultSet> = Vec::new();
    // Of the last run.
    let mut job: Option<Ranks> = None;
    let mut empty = Vec::new();
    for path in paths.iter().flat_map(|path| files_of(path)) {
        let mut run = match read(&path) {
            // The rank ended in its first case.
            Err(error)
                if matches!(error.problem, Problem::NoResults) && shared_file(&path).is_some() =>
            {
                empty.push(error);
                continue;
            }
            run => run?,
        };
        match (&mut job, Ranks::of(&run), runs.last_mut()) {
            (Some(earlier), Some(ranks), Some(last)) if earlier.go_with(&ranks) => {
                earlier.numbers.extend(ranks.numbers);
                last.add(run);
            }
            (_, ranks, _) => {
                if let Some(name) = ranks.as_ref().and_then(|ranks| ranks.name.clone()) {
                    run.path = name;
                }
                job = ranks;
                runs.push(run);
            }
        }
    }
    for error in empty {
        let of_its_job =
            |run: &&mut ResultSet| Some(&run.path) == shared_file(&error.path).as_ref();
        match runs.iter_mut().find(of_its_job) {
            Some(run) => run.add_empty(&error.path),
            None => return Err(error),
        }
    }
    Ok(runs)
}

fn files_of(path: &Path) -> Vec<PathBuf> {
    if path.exists() {
        return vec![path.to_owned()];
    }
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    let beside = folder.read_dir().into_iter().flatten().flatten();
    let mut files = Vec::from_iter(beside.map(|entry| path.with_file_name(entry.file_name())));
    files.retain(|file| shared_file(file).as_deref() == Some(path));
    files.sort();
    if files.is_empty() {
        files.push(path.to_owned());
    }
    files
}

struct Ranks {
    name: Option<PathBuf>,
    world_size: usize,
    numbers: HashSet<usize>,
}

impl Ranks {
    /// `None` unless every result has a rank.
    fn of(run: &ResultSet) -> Option<Self> {
        let ranks = run.entries.iter().map(|entry| entry.record.rank.as_ref());
        Some(Self {
            name: shared_file(&run.path),
            world_size: ranks.clone().next()??.world_size,
            numbers: ranks
                .map(|rank| Some(rank?.number))
                .collect::<Option<_>>()?,
        })
    }

    /// Files from several machines may lie in a folder each.
    fn go_with(&self, other: &Self) -> bool {
        let [own_name, other_name] = [self, other].map(|ranks| ranks.name.as_ref()?.file_name());
        own_name == other_name
            && self.world_size == other.world_size
            && self.numbers.is_disjoint(&other.numbers)
    }
}
