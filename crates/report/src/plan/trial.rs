//! `tokenroof plan --try`, as text and JSON.

use serde_json::{Value, json};
use tokenroof_analysis::plan::trial::{Entrant, Standing, Trial};
use tokenroof_llama::command::Setting;
use tokenroof_units::{factor, significant};

use super::lines::Lines;
use crate::figures::paragraph;
use crate::{shell, table};

/// The flags that set an entrant apart.
pub fn name(entrant: &Entrant) -> String {
    match entrant.standing {
        Standing::Unchanged => "unchanged".to_owned(),
        _ => shell::line(entrant.settings.iter().flat_map(Setting::words)),
    }
}

fn winner(trial: &Trial) -> Option<&Entrant> {
    trial.winner.map(|index| &trial.candidates[index])
}

fn rounds(entrant: &Entrant) -> String {
    let speed_ups = || entrant.speed_ups.iter().copied();
    match (speed_ups().reduce(f64::min), speed_ups().reduce(f64::max)) {
        (Some(low), Some(high)) if low < high => format!("{} to {}", factor(low), factor(high)),
        _ => String::new(),
    }
}

fn recommendation(trial: &Trial) -> String {
    let speed_up = |entrant: &Entrant| factor(entrant.speed_up.unwrap_or(1.0));
    let mut text = match winner(trial) {
        Some(winner) => format!(
            "Use {}. It measured {} as fast, and won each of {} rounds.",
            name(winner),
            speed_up(winner),
            trial.rounds
        ),
        None => {
            "Change nothing: no candidate that keeps the model's precision was reliably faster."
                .to_owned()
        }
    };
    for entrant in &trial.candidates {
        if entrant.changes_text && entrant.standing == Standing::Faster {
            text += &format!(
                " {} measured {} as fast, but it changes the text, so that choice is yours.",
                name(entrant),
                speed_up(entrant)
            );
        }
    }
    text
}

fn lines(trial: &Trial) -> Lines {
    winner(trial).map_or_else(Lines::default, |it| Lines::of(&it.command, &it.settings))
}

pub fn document(trial: &Trial) -> Value {
    let mut document = json!(trial);
    document["kind"] = "trial".into();
    lines(trial).add_to(&mut document["advice"], recommendation(trial));
    document
}

pub fn text(trial: &Trial) -> String {
    let entrants = || [&trial.baseline].into_iter().chain(&trial.candidates);
    let row = |entrant: &Entrant| {
        let standing = match entrant.standing {
            Standing::Unchanged => "",
            Standing::Failed => "failed",
            Standing::NotFaster => "not faster",
            Standing::NotConfirmed => "not confirmed",
            Standing::Faster => "faster",
        };
        let speed = |speed: Option<f64>| speed.map(significant).unwrap_or_default();
        vec![
            name(entrant),
            standing.to_owned(),
            entrant.samples.len().to_string(),
            speed(entrant.prompt_tokens_per_second),
            speed(entrant.tokens_per_second),
            entrant.speed_up.map(factor).unwrap_or_default(),
            rounds(entrant),
        ]
    };
    let header = [
        "Settings",
        "Result",
        "Runs",
        "Prompt tokens/s",
        "Tokens/s",
        "Speed-up",
        "By round",
    ];
    let failures = entrants().filter_map(|entrant| {
        let (name, failure) = (name(entrant), entrant.failure.as_ref()?);
        Some(paragraph(&format!("{name} failed: {failure}")))
    });
    let scope =
        "A speed-up is for the command's own prompt and generation together, without loading.";
    let sections = [
        paragraph(&recommendation(trial)) + &lines(trial).text(),
        table::render(&header, &Vec::from_iter(entrants().map(row)), 2),
        failures.collect::<String>() + &paragraph(scope),
    ];
    sections.join("\n")
}
