//! `tokenroof plan --try`, as text and JSON.

use serde_json::{Value, json};
use tokenroof_analysis::plan::trial::{Entrant, Load, Standing, Trial};
use tokenroof_llama::command::Setting;
use tokenroof_units::{counted, duration, factor, significant};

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

pub fn replaying(load: &Load) -> String {
    format!(
        "Each run starts the server and sends it {} with made-up text, which took {} in the trace. The first is not timed.",
        counted(load.orders.len() as u64, "request"),
        duration(load.duration_ns as f64)
    )
}

pub(crate) fn scope(trial: &Trial) -> &'static str {
    match trial.requests {
        None => {
            "A speed-up is for the command's own prompt and generation together, without loading."
        }
        Some(_) => {
            "Times are means over the requests, as their clients saw them. A speed-up is the geometric \
             mean of two: in a request's whole time, and in its longest wait for a token, the first included."
        }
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
        None => match trial.requests {
            None => {
                "Change nothing: no candidate that keeps the model's precision was reliably faster."
            }
            Some(_) => "Change nothing: no candidate is known to serve this load better.",
        }
        .to_owned(),
    };
    for entrant in &trial.candidates {
        if entrant.changes_text && entrant.standing == Standing::Faster {
            text += &format!(
                " {} measured {} as fast, but it changes the text, so that choice is yours.",
                name(entrant),
                speed_up(entrant)
            );
        } else if entrant.rests_on_text && entrant.standing == Standing::Faster {
            text += &format!(
                " {} measured {} as fast, but drafting fares otherwise on made-up text, so trace it with real requests first.",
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
        let mut row = vec![
            name(entrant),
            standing.to_owned(),
            entrant.samples.len().to_string(),
        ];
        if trial.requests.is_some() {
            let waits = entrant.waits.map(|it| {
                [
                    it.first_token_seconds,
                    it.longest_gap_seconds,
                    it.whole_seconds,
                ]
            });
            row.extend(
                waits
                    .map(|all| all.map(|seconds| duration(seconds * 1e9)))
                    .unwrap_or_default(),
            );
        } else {
            row.extend([entrant.prompt_tokens_per_second, entrant.tokens_per_second].map(speed));
        }
        row.extend([
            entrant.speed_up.map(factor).unwrap_or_default(),
            rounds(entrant),
        ]);
        row
    };
    let figures = match trial.requests {
        Some(_) => &["First token", "Longest gap", "Whole"][..],
        None => &["Prompt tokens/s", "Tokens/s"],
    };
    let header = [
        &["Settings", "Result", "Runs"],
        figures,
        &["Speed-up", "By round"],
    ]
    .concat();
    let failures = entrants().filter_map(|entrant| {
        let (name, failure) = (name(entrant), entrant.failure.as_ref()?);
        Some(paragraph(&format!("{name} failed: {failure}")))
    });
    let sections = [
        paragraph(&recommendation(trial)) + &lines(trial).text(),
        table::render(&header, &Vec::from_iter(entrants().map(row)), 2),
        failures.collect::<String>() + &paragraph(scope(trial)),
    ];
    sections.join("\n")
}
