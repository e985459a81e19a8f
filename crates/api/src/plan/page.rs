//! The pages of plans. A page is read in another folder, so its commands get whole paths, which name no home.

use std::env;
use std::path::{self, Path};

use tokenroof_analysis::plan::Outcome;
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

#[cfg(target_os = "linux")]
pub(super) fn of_trial(trial: &tokenroof_analysis::plan::trial::Trial) -> String {
    let mut trial = trial.clone();
    for entrant in &mut trial.candidates {
        entrant.command.iter_mut().for_each(anchor);
    }
    html::trial(&trial)
}

fn anchor_advice(Outcome { advice, .. }: &mut Outcome) {
    advice.command.iter_mut().for_each(anchor);
    // Only a shell knows `~`, and this one goes into a Modelfile or Python.
    let typed = advice.model.clone();
    anchor(&mut advice.model);
    if advice.model.starts_with('~') {
        advice.model = typed;
    }
}

/// Any other bare word that happens to name a file may be a setting, or a program on `PATH`.
fn anchor(word: &mut String) {
    let is_path = word.contains(path::is_separator) || word.ends_with(".gguf");
    if is_path
        && Path::new(word).is_file()
        && let Ok(whole) = path::absolute(&*word)
    {
        let in_home = env::home_dir().and_then(|home| whole.strip_prefix(home).ok());
        let whole = in_home.map_or(whole.clone(), |rest| Path::new("~").join(rest));
        *word = whole.to_str().unwrap_or(word).to_owned();
    }
}
