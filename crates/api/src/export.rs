//! `tokenroof export`.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use tokenroof_analysis::notices;
use tokenroof_analysis::requests::{Dated, Rebuilder};
use tokenroof_report::export::{Coverage, Encoding, Exporter, Rows, TraceTable};
use tokenroof_report::trace::notice;
use tokenroof_trace::{Info, Phase, Source, Window};

use crate::output::{Content, Output, Sink};
use crate::traces::Opener;
use crate::{Answer, Period, Warn, WrongCall};

/// Extensions that promise something other than plain CSV.
const OTHER_FORMATS: [&str; 15] = [
    "json", "jsonl", "ndjson", "tsv", "xlsx", "html", "arrow", "feather", "sqlite", "db", "gz",
    "zst", "xz", "bz2", "zip",
];

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub traces: Vec<PathBuf>,
    /// For the fork's traces, which name no model.
    pub model: Option<PathBuf>,
    pub table: Option<TraceTable>,
    /// By the file's extension if `None`, else CSV.
    pub encoding: Option<Encoding>,
    pub steps: Option<RangeInclusive<u64>>,
    pub period: Period,
    pub warmup: bool,
    /// The file to write, in place of the caller's sink.
    pub output: Option<PathBuf>,
    pub sink_is_terminal: bool,
}

pub fn export(options: &Options, sink: Sink, warn: Warn) -> anyhow::Result<Answer<()>> {
    let output = options.output.as_deref();
    let encoding = options.encoding.map_or_else(|| encoding_of(output), Ok)?;
    let terminal = output.is_none() && options.sink_is_terminal;
    ensure!(
        encoding != Encoding::Perfetto || options.table.is_none(),
        WrongCall("a Perfetto timeline is not a table; leave out --table".into())
    );
    ensure!(
        encoding == Encoding::Csv || !terminal,
        WrongCall("this format is not text; name a file with -o".into())
    );
    let content = match encoding {
        Encoding::Csv => Content::Csv,
        Encoding::Parquet => Content::Parquet,
        Encoding::Perfetto => Content::Timeline,
    };
    let inputs = options.traces.iter().chain(&options.model);
    let file = output.map(|file| Output::claim(file, content, inputs));
    let file = file.transpose()?;
    // A wrong path should stop the command before it writes anything.
    let sources = open(options, warn)?;
    let mut warnings = Vec::new();
    let fill = |out: Sink| {
        let exporter = Exporter::new(encoding, options.table.unwrap_or_default(), terminal, out)?;
        warnings = feed_all(options, sources, exporter)?;
        Ok(())
    };
    match file {
        Some(file) => file.write(fill)?,
        None => fill(sink)?,
    }
    Ok(Answer::new(()).warn(warnings))
}

/// Hands the table to `rows`, in place of any file or encoding.
pub fn tabulate(
    options: &Options,
    rows: Box<dyn Rows + '_>,
    warn: Warn,
) -> anyhow::Result<Answer<()>> {
    let exporter = Exporter::of_rows(options.table.unwrap_or_default(), rows);
    Ok(Answer::new(()).warn(feed_all(options, open(options, warn)?, exporter)?))
}

type Sources = Vec<(Window, Box<dyn Source>)>;

fn open(options: &Options, warn: Warn) -> anyhow::Result<Sources> {
    ensure!(
        options.table != Some(TraceTable::Requests) || options.steps.is_none(),
        WrongCall(
            "a request spans many steps; choose requests with --from and --to, not --steps".into()
        )
    );
    let mut opener = Opener::new(options.model.as_deref(), warn);
    let open = |path: &PathBuf| {
        Ok((
            options.period.window(&mut opener, path)?,
            opener.open(path)?,
        ))
    };
    let sources = options
        .traces
        .iter()
        .map(open)
        .collect::<anyhow::Result<_>>()?;
    opener.warn_of_unused_model();
    Ok(sources)
}

/// Gives the warnings.
fn feed_all(
    options: &Options,
    sources: Sources,
    mut exporter: Exporter,
) -> anyhow::Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (path, (window, mut source)) in options.traces.iter().zip(sources) {
        let path = path.display().to_string();
        let coverage = feed(options, window, &path, &mut *source, &mut exporter)?;
        let gap = coverage.gap(options.table.unwrap_or_default(), options.steps.is_some());
        let notices = notices::of(source.info());
        let notices = notices.iter().map(notice).chain(gap);
        warnings.extend(notices.map(|notice| format!("{path}: {notice}")));
    }
    exporter.finish()?;
    Ok(warnings)
}

fn encoding_of(file: Option<&Path>) -> Result<Encoding, WrongCall> {
    let extension = file.and_then(Path::extension).unwrap_or_default();
    match extension.to_ascii_lowercase().to_str() {
        Some("parquet") => Ok(Encoding::Parquet),
        Some("pftrace" | "perfetto-trace" | "perfetto") => Ok(Encoding::Perfetto),
        Some(other) if OTHER_FORMATS.contains(&other) => Err(WrongCall(format!(
            "export writes no .{other} files; end the name in .csv, .parquet (which is \
             compressed) or .pftrace, or choose with --format"
        ))),
        _ => Ok(Encoding::Csv),
    }
}

fn feed(
    Options {
        steps,
        warmup,
        table,
        ..
    }: &Options,
    window: Window,
    path: &str,
    source: &mut dyn Source,
    exporter: &mut Exporter,
) -> anyhow::Result<Coverage> {
    let mut coverage = Coverage::default();
    coverage.has_window = !window.is_whole();
    let mut rebuilder = (*table == Some(TraceTable::Requests)).then(Rebuilder::default);
    let tell = |news: Dated, exporter: &mut Exporter, info: &Info| {
        news.request_in(window)
            .map_or(Ok(()), |request| exporter.request(&request, info))
    };
    while let Some(step) = source.next_step()? {
        if let Some(rebuilder) = &mut rebuilder {
            let mut news = rebuilder.add(&step, source.info());
            news.try_for_each(|news| tell(news, exporter, source.info()))?;
        }
        let number = coverage.steps;
        coverage.steps += 1;
        if !window.holds(&step) || steps.as_ref().is_some_and(|range| !range.contains(&number)) {
            continue;
        }
        if step.phase == Phase::Warmup && !warmup {
            coverage.skipped_warmup = true;
            continue;
        }
        exporter.step(path, number, &step, source.info())?;
        if step.phase != Phase::Load || steps.is_some() {
            coverage.add_exported(&step);
        }
    }
    for news in rebuilder.map(Rebuilder::end).unwrap_or_default() {
        tell(news, exporter, source.info())?;
    }
    exporter.end_trace(source.info())?;
    Ok(coverage)
}
