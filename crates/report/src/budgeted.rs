//! What `run` says of its budget, and of how the command fared within it.

use tokenroof_analysis::pace::{Bound, Generation, Limit, Pace};
use tokenroof_units::{bytes, listed, percent, significant, size};

pub const BUS_ERROR: &str = "the command ended with a bus error, as it does when a mapped model is cut short or cannot be read. Check the file and its disk, and start the command again";

pub fn lowered_budget(budget: u64) -> String {
    let budget = size(budget);
    format!("The memory that is free here leaves the weights only {budget}, so that is the budget.")
}

pub fn dropped_words(words: &[String]) -> String {
    let words = words.join(" ");
    format!("Leaving out `{words}`: a budget needs a mapped model.")
}

pub fn copied_weights(bytes: u64) -> String {
    format!(
        "llama.cpp holds {} of weights in memory of its own, which come on top of the budget",
        size(bytes)
    )
}

/// The last lines.
pub fn pace(pace: &Pace) -> Vec<String> {
    let Some(generation) = pace.generation else {
        return Vec::new();
    };
    // A step may check drafted tokens that are then thrown away, or serve several requests.
    let unit = match generation.steps == generation.tokens {
        true => "token",
        false => "step",
    };
    let lines = [
        Some(speed(generation, unit)),
        pace.limit.map(limit),
        with_more(&pace.with_more, unit),
    ];
    lines.into_iter().flatten().collect()
}

fn speed(generation: Generation, unit: &str) -> String {
    let memory = match generation.budget {
        Some(budget) => format!("with a budget of {}", size(budget)),
        None => "with a model that fits, and so was left to llama.cpp".to_owned(),
    };
    let route = match generation.hides_waits {
        true => ", through the page cache",
        false => "",
    };
    format!(
        "Generation {memory}: {:.2} {unit}s a second, and {} from disk a {unit}{route}.",
        generation.steps as f64 * 1e9 / generation.time_ns as f64,
        size(generation.disk_bytes / generation.steps),
    )
}

fn limit(Limit { bound, share }: Limit) -> String {
    let (waited, share) = (share < 1.0, percent(share));
    let at = |speed| format!("{share} of the speed that its {}/s allow", bytes(speed));
    let unhindered =
        format!("{share} of the speed that it would have without waiting for the disk");
    match bound {
        Bound::Disk { bytes_per_second } => {
            format!(
                "The disk bound the run, which reached {}.",
                at(bytes_per_second)
            )
        }
        Bound::Memory { bytes_per_second } => {
            format!(
                "Memory bound the run, which reached {}.",
                at(bytes_per_second)
            )
        }
        Bound::Arithmetic if !waited => {
            "Arithmetic bound the run, or other work on its cores, and not the speed of memory."
                .to_owned()
        }
        Bound::Computing if !waited => "Computing on the CPU and the GPU bound the run.".to_owned(),
        Bound::Arithmetic => format!("Arithmetic bound the run, which reached {unhindered}."),
        Bound::Computing => {
            format!("Computing on the CPU and the GPU bound the run, which reached {unhindered}.")
        }
        Bound::Untold { bytes_per_second } => format!(
            "Against the disk, the run reached {}. Page faults hide whether the disk or the cores bound it.",
            at(bytes_per_second)
        ),
    }
}

fn with_more(budgets: &[(u64, f64)], unit: &str) -> Option<String> {
    let (&(all, fastest), larger) = budgets.split_last()?;
    let each =
        |&(budget, speed): &(u64, f64)| format!("{} with {}", significant(speed), size(budget));
    let mut speeds: Vec<_> = larger.iter().map(each).collect();
    speeds.push(format!(
        "{} or more with all {}",
        significant(fastest),
        size(all)
    ));
    Some(format!(
        "More memory would give about these {unit}s a second: {}.",
        listed(&speeds)
    ))
}
