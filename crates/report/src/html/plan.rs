//! The pages of `plan` and `plan --try`. Their commands are for pasting, so they keep their paths.

use serde_json::Value;
use tokenroof_analysis::plan::trial::{Failure, Trial};
use tokenroof_analysis::plan::{Caveat, Choice, Outcome, Plan};
use tokenroof_llama::redact;

use super::document::document;
use super::names::{Names, name_of};
use crate::plan as view;

pub fn plan(plan: &Plan) -> String {
    let mut plan = plan.clone();
    let gains = plan.gains.iter_mut().map(|gain| &mut gain.outcome);
    gains.chain([&mut plan.outcome]).for_each(redact_command);
    for caveat in &mut plan.caveats {
        // llama.cpp may quote any of its arguments.
        if let Caveat::Unanswered {
            complaint: Some(complaint),
        } = caveat
        {
            redact::BLANK.clone_into(complaint);
        }
    }
    let mut data = view::document(&plan);
    let policies = plan.curves.iter().chain(&plan.at_budget);
    data["policy_names"] = policies
        .map(|curve| (curve.policy.name(), view::policy_name(curve.policy)))
        .collect();
    let traces = plan.caveats.iter().filter_map(|caveat| match caveat {
        Caveat::OtherSetup { trace } | Caveat::Repeated { trace } => Some(trace.as_str()),
        _ => None,
    });
    let names = Names::from_iter(traces);
    let budgets = plan.curves.first().into_iter().flat_map(|it| &it.points);
    let commands = budgets.map(|it| view::command_at(&plan, it.ram_bytes).filter(|_| it.can_run));
    data["commands"] = Value::from_iter(commands);
    let notes = view::notes(&plan).into_iter();
    data["notes"] = Value::from_iter(notes.map(|note| names.within(&note)));
    data["model_path"].take();
    data["caveats"].take();
    data["advice"]["command"].take();

    let file = plan.model_path.as_deref().map(name_of);
    let subject = super::model::subject(plan.model_name.as_deref(), file.as_deref());
    document("plan", "plan", &subject, &data)
}

pub fn choice(choice: &Choice) -> String {
    let names: Names = choice.rows.iter().map(|row| row.file.as_str()).collect();
    let mut choice = choice.clone();
    for row in &mut choice.rows {
        row.file = names.of(&row.file);
        redact_command(&mut row.outcome);
    }
    document(
        "choice",
        "plan",
        "Files, ranked",
        &view::choice::document(&choice),
    )
}

fn redact_command(outcome: &mut Outcome) {
    outcome.advice.command = redact::command(&outcome.advice.command, false);
}

pub fn trial(trial: &Trial) -> String {
    let mut trial = trial.clone();
    for entrant in &mut trial.candidates {
        entrant.command = redact::command(&entrant.command, false);
        // llama.cpp may quote any of its arguments.
        if let Some(Failure::EndedSaying(status, _)) = &entrant.failure {
            entrant.failure = Some(Failure::Ended(status.clone()));
        }
        if let Some(Failure::Refused(why)) = &mut entrant.failure {
            redact::BLANK.clone_into(why);
        }
    }
    let mut data = view::trial::document(&trial);
    let named = |entry: &mut Value, entrant| {
        entry["name"] = view::trial::name(entrant).into();
        entry["command"].take();
    };
    data["scope"] = view::trial::scope(&trial).into();
    named(&mut data["baseline"], &trial.baseline);
    for (index, entrant) in trial.candidates.iter().enumerate() {
        named(&mut data["candidates"][index], entrant);
    }
    document("trial", "plan --try", "Settings, timed in turns", &data)
}
