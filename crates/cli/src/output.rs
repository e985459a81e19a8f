//! Writes a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, bail};

/// Where a view is written. Parquet's writer needs `Send`.
pub type Sink<'a> = &'a mut (dyn Write + Send);

/// Fills the file at `path`, or stdout if there is none.
pub fn write(
    path: Option<&Path>,
    fill: impl FnOnce(Sink) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    match path.filter(|path| path.as_os_str() != "-") {
        Some(path) => write_file(path, fill),
        None => buffered(io::stdout(), fill),
    }
}

/// Replaces `path` once `fill` has succeeded. A device or a pipe is written in place.
pub fn write_file(
    path: &Path,
    fill: impl FnOnce(Sink) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    replace(path, fill).map_err(|error| {
        if error.is::<io::Error>() {
            error.context(format!("cannot write {}", path.display()))
        } else {
            error
        }
    })
}

/// Refuses an output that would replace one of the command's own inputs.
pub fn refuse_inputs<P: AsRef<Path>>(
    output: &Path,
    inputs: impl IntoIterator<Item = P>,
) -> anyhow::Result<()> {
    let Ok(target) = fs::canonicalize(output) else {
        return Ok(());
    };
    let is_target = |input: P| fs::canonicalize(input).is_ok_and(|input| input == target);
    if target.is_file() && inputs.into_iter().any(is_target) {
        let output = output.display();
        bail!("{output} is also an input, and would be lost; choose another name for the output");
    }
    Ok(())
}

fn replace(path: &Path, fill: impl FnOnce(Sink) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return buffered(File::create(path)?, fill);
    }
    // A link keeps pointing at the file.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().filter(|folder| *folder != Path::new(""));
    // `create_new` gives the usual permissions, where a temporary file would be private.
    let draft = tempfile::Builder::new()
        .prefix(".tokenroof-")
        .make_in(folder.unwrap_or(Path::new(".")), |path| {
            File::create_new(path)
        })
        .map_err(|error| io::Error::from(error.kind()))
        .context("check that its folder exists and can be written")?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    buffered(draft.as_file(), fill)?;
    draft.persist(target).map_err(|failure| failure.error)?;
    Ok(())
}

fn buffered(
    out: impl Write + Send,
    fill: impl FnOnce(Sink) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    fill(&mut out)?;
    Ok(out.flush()?)
}
