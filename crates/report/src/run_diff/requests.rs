//! How two servers' requests differ.

use tokenroof_analysis::diff::{Felt, Figure, RequestsDifference, Value, Verdict};
use tokenroof_units::{duration, percent};

use crate::trace::serving::speed;

/// More would bury the first.
const MOST_NAMED: usize = 3;
pub(super) const HEADER: [&str; 4] = ["Requests", "A", "B", ""];

fn name(figure: Felt) -> &'static str {
    match figure {
        Felt::ReplyNsPerToken => "a reply's tokens a second",
        Felt::MedianFirstTokenNs => "the median time to the first token",
        Felt::LongestFirstTokenNs => "the longest time to the first token",
        Felt::LongestQueueNs => "the longest time in the queue",
        Felt::LongestGapNs => "the longest stall of a reply",
        Felt::StalledNs => "the time in all stalls",
        Felt::CachedShare => "the share of prompts that was reused",
        Felt::Acceptance => "the share of drafts that was accepted",
    }
}

fn sides(figure: &Figure) -> [String; 2] {
    [figure.a, figure.b].map(|value| match (value, figure.figure) {
        (None, _) => "-".to_owned(),
        (Some(time_ns), Felt::ReplyNsPerToken) => speed(time_ns as u64),
        (Some(share), figure) if figure.is_share() => percent(share),
        (Some(time_ns), _) => duration(time_ns),
    })
}

/// `None` if no figure is beyond noise.
pub(crate) fn verdict(requests: &RequestsDifference) -> Option<String> {
    let strongest = requests.figures.first()?.verdict;
    let lead = match strongest {
        Verdict::Real => "For the server's users,",
        Verdict::Unconfirmed => "Unconfirmed: for the server's users,",
        Verdict::Noise => return None,
    };
    let changed = requests.figures.iter().filter(|it| it.verdict == strongest);
    let parts = changed.take(MOST_NAMED).map(|figure| {
        let [a, b] = sides(figure);
        format!("{} went from {a} to {b}", name(figure.figure))
    });
    let mut text = format!("{lead} {}.", Vec::from_iter(parts).join("; "));
    if let Some(command) = &requests.command {
        for (side, words) in [("A", &command.a), ("B", &command.b)] {
            if let Value::Text(words) = words
                && !words.is_empty()
            {
                text += &format!(" Only {side} has {words}.");
            }
        }
    }
    Some(text)
}

pub(crate) fn rows(requests: &RequestsDifference) -> Vec<Vec<String>> {
    let counts = [requests.a_requests, requests.b_requests].map(|count| format!("{count:.0}"));
    let row = |name: &str, [a, b]: [String; 2], is_real| {
        vec![
            name.to_owned(),
            a,
            b,
            if is_real { "*" } else { "" }.to_owned(),
        ]
    };
    let figures = requests.figures.iter();
    let figures = figures.map(|it| row(name(it.figure), sides(it), it.verdict == Verdict::Real));
    [row("their number", counts, false)]
        .into_iter()
        .chain(figures)
        .collect()
}
