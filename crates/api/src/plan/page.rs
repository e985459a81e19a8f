//! The pages of plans. A page is read in another folder, so its commands get whole paths.

use std::path::{self, Path};

use tokenroof_analysis::plan::Outcome;
use tokenroof_analysis::plan::trial::Trial;
use tokenroof_report::html;

use super::Planned;

pub(super) fn of_plan(planned: &Planned) -> String {
    match planned {
        Planned::One(plan) => {
            let mut plan = plan.clone();
            let gains = plan.gains.iter_mut().map(|gain| &mut gain.outcome);
            gains.for_each(anchor_advice);
            anchor_advice(&mut plan.outcome);
            html::plan(&plan)
        }
        Planned::Choice(choice) => {
            let mut choice = choice.clone();
            for row in &mut choice.rows {
                anchor_advice(&mut row.outcome);
            }
            html::choice(&choice)
        }
    }
}

pub(super) fn of_trial(trial: &Trial) -> String {
    let mut trial = trial.clone();
    for entrant in &mut trial.candidates {
        entrant.command.iter_mut().for_each(anchor);
    }
    html::trial(&trial)
}

fn anchor_advice(Outcome { advice, .. }: &mut Outcome) {
    advice.command.iter_mut().for_each(anchor);
    anchor(&mut advice.model);
}

/// Any other bare word that happens to name a file may be a setting, or a program on `PATH`.
fn anchor(word: &mut String) {
    let is_path = word.contains(path::is_separator) || word.ends_with(".gguf");
    if is_path
        && Path::new(word).is_file()
        && let Some(whole) = path::absolute(&*word)
            .ok()
            .as_deref()
            .and_then(Path::to_str)
    {
        whole.clone_into(word);
    }
}
