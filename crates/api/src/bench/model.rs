//! `tokenroof bench --model`.

use std::ffi::OsStr;

use anyhow::Context as _;
use tokenroof_analysis::model_cases::{ModelCases, usual_dtype};
use tokenroof_analysis::step_cost::step_costs;
use tokenroof_model::Reader;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::selection::{Setting, select};
use tokenroof_report::model_notes;
use tokenroof_results::record::Record;

use super::{Benched, Context, session};
use crate::WrongCall;
use crate::output::Output;

const TOKENS: u32 = 512;

pub(super) fn run(
    context: &mut Context,
    source: &OsStr,
    output: Option<Output>,
) -> anyhow::Result<Benched> {
    if context.job.is_some() {
        let advice = "--model times one device; run it without torchrun or srun";
        anyhow::bail!(WrongCall(advice.to_owned()));
    }
    let chosen_dtype = chosen_dtype(&context.options.settings)?;
    let model = Reader::new().all_shards(true).open(source)?;
    context.warn_once(model.warnings());
    let only_on_host = context.targets.iter().all(|target| target.is_host());
    let is_gguf = matches!(
        model.files()[0].format,
        tokenroof_model::Format::Gguf { .. }
    );
    let keeps_types = is_gguf && context.is_all_ggml();
    let dtype = chosen_dtype.or((!keeps_types).then(|| usual_dtype(&model, only_on_host)));
    let tokens = context.options.tokens.unwrap_or(TOKENS).into();
    let cases = ModelCases::new(&model, tokens, dtype).context(source.display().to_string())?;
    time(context, cases, output)
}

pub(super) fn time(
    context: &mut Context,
    cases: ModelCases,
    output: Option<Output>,
) -> anyhow::Result<Benched> {
    if context.options.lists {
        context.warn_once(model_notes::omissions(&cases.omissions));
        return Ok(Benched::ModelListed(cases));
    }
    let results = session::run(context, &cases.cases, &cases.uses(), output)?;
    let mut backends = Vec::new();
    for target in context.targets.iter().map(ToString::to_string) {
        let own = results.iter().flatten().filter(|it| it.backend == target);
        let next = own
            .map(Record::runner)
            .find(|runner| !backends.contains(runner));
        backends.push(next.unwrap_or(target));
    }
    let costs = step_costs(&cases, &results, &backends);
    Ok(Benched::ModelTimed(cases, results, costs))
}

fn chosen_dtype(settings: &[Setting]) -> Result<Option<Dtype>, WrongCall> {
    if settings.is_empty() {
        return Ok(None);
    }
    if settings.iter().all(|setting| setting.key == "dtype") {
        let any = select(&["add".to_owned()], settings).map_err(|error| WrongCall(error.0))?;
        if let [case] = &any.cases[..] {
            return Ok(Some(case.args().dtype("dtype")));
        }
    }
    let advice =
        "with --model, --set takes one dtype, such as dtype=bfloat16; the model gives the rest";
    Err(WrongCall(advice.to_owned()))
}
