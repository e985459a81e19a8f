//! Plans from traces of one model.

use std::path::Path;

use anyhow::bail;
use tokenroof_analysis::plan::{Collector, Subject};
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Knob;
use tokenroof_model::{Model, Reader};
use tokenroof_trace::ModelTable;

use super::request::Request;
use super::{Observer, Planned, Progress, is_here, local_model, location, plan_one, speeds};
use crate::traces::Opener;

pub(super) fn plan(request: &mut Request, observe: Observer) -> anyhow::Result<Planned> {
    let (subject, model) = subject(request, observe)?;
    if let Some(time) = request.options.measure_disk {
        let table = model.as_ref().map(ModelTable::from);
        request.speeds = request
            .speeds
            .or(speeds::measured(table.as_ref(), time, observe)?);
    }
    let mut options = request.for_subject(&subject, is_here(&subject, &request.memory));
    let path = model
        .as_ref()
        .map(location)
        .filter(|path| Path::new(path).is_file());
    options.model_path =
        path.and_then(|path| Some(std::path::absolute(path).ok()?.to_str()?.into()));
    plan_one(request, &subject, &options, model.as_ref(), observe)
}

/// With the model's header, if that is at hand.
fn subject(request: &Request, observe: Observer) -> anyhow::Result<(Subject, Option<Model>)> {
    let options = request.options;
    let mut warn_of_model = |warning| observe(Progress::Warning(warning));
    let mut opener = Opener::new(options.model.as_deref(), &mut warn_of_model);
    let mut traces = Vec::new();
    for path in &options.inputs {
        let mut collector = Collector::new(options.max_accesses / options.inputs.len());
        let info = opener.read(path, |step, info| collector.add(step, info))?;
        traces.push(collector.snapshot(&path.display().to_string(), &info)?);
    }
    let mut subject = Subject::of_traces(&traces)?;
    let open_model = |source| Reader::new().all_shards(true).open(source);
    let command = request.command.clone().unwrap_or_default();
    let model = match opener.unused_model().map(open_model).transpose()? {
        Some(model) if !subject.is_of(&model) => bail!(
            "{}: this is not the traced model, since its tensors differ; give that one with \
             --model, or plan for this one without the trace",
            location(&model)
        ),
        given => given.or_else(|| traced_model(&subject, options.model.as_deref(), &command)),
    };
    if let Some(model) = &model {
        subject.learn_header(model);
    }
    Ok((subject, model))
}

/// Looks for its file at `given`, where the trace says, and where the command does.
pub(super) fn traced_model(
    subject: &Subject,
    given: Option<&Path>,
    command: &CommandLine,
) -> Option<Model> {
    let traced = subject.model().files.first().map(|it| Path::new(&it.path));
    let paths = [given, traced, command.value(Knob::Model).map(Path::new)];
    let mut models = paths.into_iter().flatten().filter_map(local_model);
    models.find(|model| subject.is_of(model))
}
