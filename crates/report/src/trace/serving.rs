//! What a server's users felt, in words.

use tokenroof_analysis::requests::{Stall, StallCause};
use tokenroof_analysis::serving::{Serving, Speculation, Spread};
use tokenroof_units::{counted, duration, factor, number, percent, whole};

use crate::table::Grid;

fn time(nanoseconds: u64) -> String {
    duration(nanoseconds as f64)
}

pub(crate) fn speed(ns_per_token: u64) -> String {
    number(1e9 / ns_per_token.max(1) as f64)
}

pub(crate) fn replies(count: u32) -> String {
    format!("{count} {}", if count == 1 { "reply" } else { "replies" })
}

pub(crate) fn requests(serving: &Serving) -> String {
    let mut text = format!(
        "{} in {}, with {} computed and {} delivered",
        whole(serving.requests),
        counted(serving.slots.into(), "slot"),
        counted(serving.prompt_tokens, "prompt token"),
        whole(serving.generated_tokens)
    );
    if serving.waited_for_slot > 0 {
        text += &format!("; {} waited for a slot", whole(serving.waited_for_slot));
    }
    text
}

pub(crate) fn table(serving: &Serving) -> Option<Grid> {
    let row = |name: &str, spread: Option<Spread>, spell: fn(u64) -> String| {
        let figures = spread.map(|it| [it.median, it.p95, it.most].map(spell))?;
        Some([name.to_owned()].into_iter().chain(figures).collect())
    };
    let rows = [
        row("Time to the first token", serving.felt_first_token_ns, time),
        row("  in the queue", serving.queue_ns, time),
        row(
            "  for its prompt",
            serving.queue_ns.and(serving.first_token_ns),
            time,
        ),
        row("Tokens/s of the reply", serving.reply_ns_per_token, speed),
    ];
    let rows: Vec<Vec<_>> = rows.into_iter().flatten().collect();
    (!rows.is_empty()).then(|| Grid::new(&["For a request", "Median", "95%", "Worst"], rows))
}

pub(crate) fn stall_cause(stall: &Stall) -> String {
    match stall.cause {
        StallCause::Prompt => format!(
            "{} of other requests",
            counted(stall.prompt_tokens, "prompt token")
        ),
        StallCause::Pause => "a pause of the process".into(),
        StallCause::BetweenSteps => {
            "the server's work between steps, such as saving a prompt".into()
        }
        StallCause::Drafting => "drafting".into(),
        StallCause::Disk => "reading from disk".into(),
        StallCause::SlowStep => "a step that was slow for no recorded reason".into(),
    }
}

pub(crate) fn stalls(serving: &Serving) -> Option<String> {
    let Some(longest) = serving.stalls.first() else {
        let gap = time(serving.longest_gap_ns?);
        return Some(format!("none; the longest gap in a reply was {gap}"));
    };
    let lead = match serving.stall_count {
        1 => "one, which".to_owned(),
        count => format!(
            "{}, {} in all; the longest",
            whole(count),
            time(serving.stalled_ns)
        ),
    };
    Some(format!(
        "{lead} froze {} for {} at {}, because of {}",
        replies(longest.replies),
        time(longest.duration_ns),
        time(longest.time_ns),
        stall_cause(longest)
    ))
}

pub(crate) fn cache(serving: &Serving) -> Option<String> {
    let (tokens, share) = (whole(serving.cached_tokens), percent(serving.cached_share?));
    let mut text = format!("{tokens} of the prompts' tokens ({share}) were reused");
    if let again @ 1.. = serving.missed.tokens + serving.moved.tokens {
        text += &format!(
            ", and {} that the server had seen were computed again",
            whole(again)
        );
    }
    Some(text)
}

pub(crate) fn drafts(speculation: &Speculation) -> String {
    let mut text = format!(
        "{} of {} ({}) were accepted",
        whole(speculation.accepted_tokens),
        counted(speculation.drafted_tokens, "drafted token"),
        percent(speculation.acceptance)
    );
    if let Some(share) = speculation.drafting_share {
        text += &format!("; drafting takes {} of the time", percent(share));
    }
    text + &match speculation.speed_up {
        Some(gain @ 1.0..) => format!("; a net gain, about {} as fast as without", factor(gain)),
        Some(gain) => format!(
            "; a net loss, about {} as slow as without",
            factor(gain.recip())
        ),
        None => "; the trace has no like step without a draft, so the net gain is not known".into(),
    }
}

pub(super) fn unseen_queue(serving: &Serving) -> Option<String> {
    let whose = match serving.unseen_arrivals {
        0 => return None,
        all if all == serving.requests => String::new(),
        some => format!(
            " for {} of {}",
            whole(some),
            counted(serving.requests, "request")
        ),
    };
    Some(format!(
        "Time in the queue was not seen{whose}, and no figure includes it. It shows only for a \
         prompt that is sent as text."
    ))
}
