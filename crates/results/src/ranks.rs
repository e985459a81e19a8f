//! How the ranks of a job divide a case, and name their files.

use std::path::{Path, PathBuf};

use tokenroof_ops::params::Arguments;

/// Adds `by` to `rank`, modulo `ep_size`. Returns whether the case has them.
pub fn shift_share(arguments: &mut Arguments, by: i128) -> bool {
    let count = |name| Some(i128::from(arguments.get(name)?.as_u64()?));
    let (Some(rank), Some(ranks @ 1..)) = (count("rank"), count("ep_size")) else {
        return false;
    };
    arguments["rank"] = ((rank + by).rem_euclid(ranks) as u64).into();
    true
}

/// The path that a rank made this one from, if it did.
pub fn shared_file(path: &Path) -> Option<PathBuf> {
    let (stem, rest) = path.file_name()?.to_str()?.rsplit_once(".rank")?;
    let extension = rest.trim_start_matches(|digit: char| digit.is_ascii_digit());
    (extension.len() < rest.len() && (extension.is_empty() || extension.starts_with('.')))
        .then(|| path.with_file_name(format!("{stem}{extension}")))
}
