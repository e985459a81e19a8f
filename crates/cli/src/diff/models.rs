//! `tokenroof diff` of two models.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use tokenroof_analysis::model::diff;
use tokenroof_api::output::PageFile;
use tokenroof_model::Reader;
use tokenroof_report::{html, model_diff as view};

use super::{Args, Format};
use crate::console::{self, WrongCall};

pub(super) fn run(args: &Args, page: PageFile) -> anyhow::Result<ExitCode> {
    if args.a.as_os_str() == "-" && args.b.as_os_str() == "-" {
        return Err(WrongCall("only one model can come from standard input".to_owned()).into());
    }
    let reader = Reader::new().all_shards(true).whole_metadata(true);
    let (a, b) = (reader.open(&args.a)?, reader.open(&args.b)?);
    let difference = diff([&a, &b]);
    page.write(|| html::model_diff(&difference))?;
    let mut out = io::stdout().lock();
    let written = match args.format {
        Format::Text => out.write_all(view::text(&difference).as_bytes()),
        Format::Json => view::write_json(&difference, out),
    };
    a.warnings()
        .iter()
        .chain(b.warnings())
        .for_each(console::warn);
    written.context("cannot write to stdout")?;
    Ok(ExitCode::SUCCESS)
}
