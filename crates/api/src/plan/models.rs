//! Plans from headers alone: for one model, or a choice among several.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use rayon::prelude::*;
use tokenroof_analysis::plan::{self, Candidate, Subject};
use tokenroof_llama::redact::file_name;
use tokenroof_model::{Model, Reader};

use super::request::Request;
use super::{Observer, Planned, location, plan_one, speeds, warn};
use crate::WrongCall;

/// Reading a remote header is mostly waiting.
const READERS: usize = 8;

struct Listed {
    source: OsString,
    /// It is one of a folder's or a repository's, so the plan can do without it.
    is_one_of_several: bool,
}

pub(super) fn plan(request: &mut Request, observe: Observer) -> anyhow::Result<Planned> {
    if request.options.model.is_some() {
        let message = "--model goes with a trace; for a model alone, leave it out";
        bail!(WrongCall(message.to_owned()));
    }
    let listed = list(request)?;
    let readers = rayon::ThreadPoolBuilder::new()
        .num_threads(READERS.min(listed.len()))
        .build()?;
    let opened: Vec<_> = readers.install(|| listed.par_iter().map(open).collect());
    let mut models = Vec::new();
    for (listed, opened) in listed.iter().zip(opened) {
        match opened {
            Ok((model, subject)) => {
                warn(model.warnings(), observe);
                models.push((listed, model, subject));
            }
            Err(error) if listed.is_one_of_several => {
                warn([format!("left out: {error:#}")], observe)
            }
            Err(error) => return Err(error),
        }
    }
    let tables = models.iter().map(|(_, _, subject)| subject.model());
    let Some(largest) = tables.max_by_key(|table| table.weight_bytes()) else {
        bail!(
            "none of these is a model that llama.cpp can run; give a GGUF model that generates text"
        );
    };
    if let Some(time) = request.options.measure_disk {
        request.speeds = request
            .speeds
            .or(speeds::measured(Some(largest), time, observe)?);
    }
    let speeds_here = speeds::lacking_here(request.speeds, request.command.as_ref(), largest);
    if let ([(only, model, subject)], [_]) = (&models[..], &listed[..]) {
        let mut options = request.for_model(&only.source, model, subject);
        options.speeds_here = speeds_here;
        let planned = plan_one(request, subject, &options, Some(model), observe);
        return planned.with_context(|| location(model));
    }
    let paths = Vec::from_iter(models.iter().map(|(_, model, _)| location(model)));
    let is_optional = Vec::from_iter(models.iter().map(|(listed, ..)| listed.is_one_of_several));
    let candidate = |((listed, model, subject), path): ((&Listed, _, _), &String)| {
        let mut options = request.for_model(&listed.source, &model, &subject);
        options.replaces_model = true;
        let namesakes = paths
            .iter()
            .filter(|other| file_name(other) == file_name(path));
        let own = if namesakes.count() == 1 {
            file_name(path)
        } else {
            path
        };
        let file = options.model_path.as_deref().unwrap_or(own).to_owned();
        Candidate {
            file,
            subject,
            options,
        }
    };
    let candidates = Vec::from_iter(models.into_iter().zip(&paths).map(candidate));
    let mut refused = Vec::new();
    let refuse = |index, error| refused.push((index, error));
    let choice = plan::choose(&candidates, request.speeds.or(speeds_here), refuse);
    for (index, error) in refused {
        let error = anyhow!(error).context(paths[index].clone());
        if !is_optional[index] || choice.rows.is_empty() {
            return Err(error);
        }
        warn([format!("left out: {error:#}")], observe);
    }
    Ok(Planned::Choice(Box::new(choice)))
}

fn list(request: &Request) -> anyhow::Result<Vec<Listed>> {
    let mut listed: Vec<Listed> = Vec::new();
    for input in &request.options.inputs {
        let sources = Reader::new().list(input)?;
        let is_one_of_several = sources.len() > 1;
        for source in sources {
            if listed
                .iter()
                .all(|known| Path::new(&known.source) != source)
            {
                listed.push(Listed {
                    source,
                    is_one_of_several,
                });
            }
        }
    }
    Ok(listed)
}

fn open(listed: &Listed) -> anyhow::Result<(Model, Subject)> {
    let model = Reader::new().all_shards(true).open(&listed.source)?;
    let subject = Subject::of_model(&model).with_context(|| location(&model))?;
    Ok((model, subject))
}
