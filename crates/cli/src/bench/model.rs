//! `tokenroof bench --model`.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;
use tokenroof_analysis::model::{Call, steps};
use tokenroof_analysis::step_cost::{Line, StepCost};
use tokenroof_api::output::Output;
use tokenroof_bench::backend::Kind;
use tokenroof_bench::job::Job;
use tokenroof_model::{Model, Reader};
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::operators;
use tokenroof_ops::params::Arguments;
use tokenroof_ops::selection::select;
use tokenroof_report::{bench, bench_model as view};

use super::{Args, Format, session};
use crate::console::{self, WrongCall};

const TOKENS: u32 = 512;

pub(super) fn run(args: &Args, source: &OsStr, output: Option<Output>) -> anyhow::Result<ExitCode> {
    if Job::current()?.is_some() {
        anyhow::bail!(WrongCall(
            "--model times one device; run it without torchrun or srun".to_owned()
        ));
    }
    let chosen_dtype = chosen_dtype(args)?;
    let (name, model) = (
        source.to_string_lossy(),
        Reader::new().all_shards(true).open(source)?,
    );
    model.warnings().iter().for_each(console::warn);
    let tokens = u64::from(args.tokens.unwrap_or(TOKENS));
    let derived = steps(&model, tokens).with_context(|| name.to_string())?;
    let kinds = args.kinds(None)?;
    let dtype = chosen_dtype.unwrap_or_else(|| usual_dtype(&model, &kinds));
    let steps = [
        ("prompt", tokens, 0, derived.prompt),
        ("generation", 1, tokens, derived.generation),
    ];

    // Each call's place among the distinct cases.
    let (mut cases, mut places) = (Vec::<Case>::new(), Vec::new());
    for call in steps.iter().flat_map(|step| &step.3) {
        let case = case_of(call, dtype)
            .with_context(|| format!("{name}: {} cannot run", call.parts[0]))?;
        let same = |known: &Case| {
            known.operator.name == case.operator.name && known.arguments == case.arguments
        };
        places.push(cases.iter().position(same).unwrap_or_else(|| {
            cases.push(case);
            cases.len() - 1
        }));
    }
    let mut places = places.into_iter();
    let mut out = io::stdout();
    if args.list {
        derived.notes.iter().for_each(console::warn);
        for (step, _, _, calls) in &steps {
            for (call, place) in calls.iter().zip(&mut places) {
                writeln!(out, "{}", list_line(step, call, &cases[place], args.format))?;
            }
        }
        return Ok(ExitCode::SUCCESS);
    }

    let results = session::run(args, &cases, output)?;
    let mut backends: Vec<String> = kinds.iter().map(backend_name).collect();
    backends.dedup();
    let costs = steps.map(|(step, tokens, cached, calls)| {
        let line = |(call, place): (Call, usize)| {
            Line::new(
                call.parts,
                &cases[place],
                call.count,
                &results[place],
                &backends,
            )
        };
        StepCost::new(
            step,
            tokens,
            cached,
            calls.into_iter().zip(&mut places).map(line).collect(),
            &backends,
        )
    });
    if args.format == Format::Json {
        let summary =
            json!({ "model": name, "dtype": dtype, "steps": costs, "notes": derived.notes });
        writeln!(out, "{summary}")?;
    } else {
        let title = format!(
            "{name}, with weights and activations in {dtype} (--set dtype=... changes that)"
        );
        out.write_all(view::text(&title, &results, &costs, &derived.notes).as_bytes())?;
    }
    let failed = results
        .iter()
        .flatten()
        .any(|record| record.error.is_some());
    Ok(ExitCode::from(u8::from(failed)))
}

fn chosen_dtype(args: &Args) -> Result<Option<Dtype>, WrongCall> {
    if args.settings.is_empty() {
        return Ok(None);
    }
    let only_dtype = || {
        WrongCall(
            "with --model, --set takes one dtype, such as dtype=bfloat16; the model gives the rest"
                .to_owned(),
        )
    };
    if !args.settings.iter().all(|setting| setting.is_of("dtype")) {
        return Err(only_dtype());
    }
    match &select(&["add".to_owned()], &args.settings)
        .map_err(|error| WrongCall(error.0))?
        .cases[..]
    {
        [case] => Ok(Some(case.args().dtype("dtype"))),
        _ => Err(only_dtype()),
    }
}

/// Most processors have no 16-bit products, and every accelerator does.
fn usual_dtype(model: &Model, kinds: &[Kind]) -> Dtype {
    let on_host = |kind: &Kind| matches!(backend_name(kind).as_str(), "cpu" | "torch:cpu");
    let largest = model.tensors().iter().max_by_key(|tensor| tensor.size);
    match largest.and_then(|tensor| Dtype::from_name(&tensor.data_type.to_string())) {
        _ if kinds.iter().all(on_host) => Dtype::Float32,
        Some(Dtype::Float16) => Dtype::Float16,
        _ => Dtype::Bfloat16,
    }
}

/// As its records spell it.
fn backend_name(kind: &Kind) -> String {
    match kind {
        Kind::Cpu => "cpu".to_owned(),
        Kind::Cuda(number) => format!("cuda:{number}"),
        Kind::Torch(target) => target.to_string(),
    }
}

fn case_of(call: &Call, dtype: Dtype) -> anyhow::Result<Case> {
    let operator = operators::find(call.operator).context("the operator is unknown")?;
    let typed: &[&str] = match call.operator {
        "moe_softmax_topk" => &[],
        "store_kv_cache" => &["dtype", "dst_dtype"],
        _ => &["dtype"],
    };
    let types = typed.iter().map(|name| (*name, dtype.to_string()));
    let arguments = call.arguments.iter().cloned().chain(types);
    let arguments: Arguments = arguments
        .map(|(name, value)| (name.to_owned(), value.into()))
        .collect();
    Ok(Case::new(operator, &arguments)?)
}

fn list_line(step: &str, call: &Call, case: &Case, format: Format) -> String {
    let (operator, arguments) = (case.operator.name, &case.arguments);
    match format {
        Format::Text => format!("{step} {} x {}", call.count, bench::list_line(operator, arguments, None)),
        Format::Json => json!({ "op_name": operator, "arguments": arguments, "step": step, "count": call.count, "parts": call.parts }).to_string(),
    }
}
