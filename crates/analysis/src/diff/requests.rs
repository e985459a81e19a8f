//! How what a server's users felt differs.

use serde::Serialize;
use tokenroof_stats::mean;

use super::split::LEAST_DRIFT;
use super::{Change, Profile, Verdict, noise};
use crate::serving::{Served, Serving};

/// What one hiccup of the machine can add to a wait.
const HICCUP_NS: f64 = 100e6;
const LEAST_SHARE_CHANGE: f64 = 0.1;
/// Loads whose counts are within this factor are taken for the same.
const SAME_LOAD_WITHIN: f64 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Felt {
    /// The median of the replies'.
    ReplyNsPerToken,
    MedianFirstTokenNs,
    LongestFirstTokenNs,
    LongestQueueNs,
    LongestGapNs,
    StalledNs,
    CachedShare,
    Acceptance,
}

#[derive(Clone, Debug, Serialize)]
pub struct RequestsDifference {
    pub a_requests: f64,
    pub b_requests: f64,
    /// Whether both had about as many requests and tokens. If not, no change is called real.
    pub same_load: bool,
    /// The words that only one side's command has.
    pub command: Option<Change>,
    /// The real changes come first, and of those the largest.
    pub figures: Vec<Figure>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Figure {
    pub figure: Felt,
    pub a: Option<f64>,
    pub b: Option<f64>,
    pub verdict: Verdict,
}

impl Felt {
    const ALL: [Self; 8] = [
        Self::ReplyNsPerToken,
        Self::MedianFirstTokenNs,
        Self::LongestFirstTokenNs,
        Self::LongestQueueNs,
        Self::LongestGapNs,
        Self::StalledNs,
        Self::CachedShare,
        Self::Acceptance,
    ];

    pub fn is_share(self) -> bool {
        matches!(self, Self::CachedShare | Self::Acceptance)
    }

    fn of(self, served: &Served) -> Option<f64> {
        let serving = served.serving.as_ref()?;
        let time_ns = match self {
            Self::ReplyNsPerToken => serving.reply_ns_per_token?.median,
            Self::MedianFirstTokenNs => serving.felt_first_token_ns?.median,
            Self::LongestFirstTokenNs => serving.felt_first_token_ns?.most,
            Self::LongestQueueNs => serving.queue_ns?.most,
            Self::LongestGapNs => serving.longest_gap_ns?,
            Self::StalledNs => serving.stalled_ns,
            Self::CachedShare => return serving.cached_share,
            Self::Acceptance => return Some(served.speculation?.acceptance),
        };
        Some(time_ns as f64)
    }

    /// The least change from `least` that drift cannot make.
    fn noise(self, least: f64, drift: f64) -> f64 {
        match self {
            _ if self.is_share() => LEAST_SHARE_CHANGE,
            Self::ReplyNsPerToken => drift * least,
            Self::MedianFirstTokenNs => HICCUP_NS.max(drift * least),
            // A hiccup of the machine is a stall too.
            Self::StalledNs => (10.0 * HICCUP_NS).max(2.0 * drift * least),
            // One request decides these.
            _ => HICCUP_NS.max(2.0 * drift * least),
        }
    }
}

impl Figure {
    /// The time that it adds to a reply, or takes from it.
    fn weight(&self, reply_tokens: f64) -> f64 {
        let change = self.a.zip(self.b).map_or(0.0, |(a, b)| (a - b).abs());
        match self.figure {
            Felt::ReplyNsPerToken => change * reply_tokens,
            // It follows from the longest gap more often than not.
            Felt::StalledNs => 0.0,
            _ => change,
        }
    }
}

/// `None` unless every run is a server's.
pub(super) fn difference(
    sides: [&[Profile]; 2],
    command: Option<Change>,
    setting_differs: bool,
    drift: f64,
) -> Option<RequestsDifference> {
    let mean_of = |of: fn(&Serving) -> u64| {
        let of_side = |runs: &[Profile]| {
            let counts = runs
                .iter()
                .map(|run| Some(of(run.served.serving.as_ref()?) as f64));
            mean(counts.collect::<Option<Vec<_>>>()?)
        };
        Some([of_side(sides[0])?, of_side(sides[1])?])
    };
    let requests = mean_of(|it| it.requests)?;
    let generated = mean_of(|it| it.generated_tokens)?;
    let loads = [
        requests,
        generated,
        mean_of(|it| it.prompt_tokens + it.cached_tokens)?,
    ];
    let same_load = loads
        .iter()
        .all(|[a, b]| a.max(*b) <= SAME_LOAD_WITHIN * a.min(*b));
    let repeated = sides.iter().all(|runs| runs.len() > 1);
    let drift = if setting_differs { drift } else { 2.0 * drift };
    let compare = |figure: Felt| {
        let samples =
            sides.map(|runs| Vec::from_iter(runs.iter().filter_map(|run| figure.of(&run.served))));
        let [a, b] = samples.each_ref().map(|side| mean(side.iter().copied()));
        let is_beyond = a.zip(b).is_some_and(|(a, b)| {
            let noise = match repeated {
                true => noise::of_difference([&samples[0], &samples[1]])
                    .max(figure.noise(a.min(b), LEAST_DRIFT)),
                false => figure.noise(a.min(b), drift),
            };
            (a - b).abs() > noise
        });
        let verdict = match (is_beyond, same_load) {
            (false, _) => Verdict::Noise,
            (true, false) => Verdict::Unconfirmed,
            (true, true) => Verdict::beyond_noise(setting_differs, repeated),
        };
        a.or(b).map(|_| Figure {
            figure,
            a,
            b,
            verdict,
        })
    };
    let mut figures: Vec<_> = Felt::ALL.into_iter().filter_map(compare).collect();
    let reply_tokens = generated[0] / requests[0].max(1.0);
    let weight = |it: &Figure| {
        if it.verdict == Verdict::Noise {
            0.0
        } else {
            it.weight(reply_tokens)
        }
    };
    figures.sort_by(|a, b| {
        a.verdict
            .cmp(&b.verdict)
            .then(weight(b).total_cmp(&weight(a)))
    });
    Some(RequestsDifference {
        a_requests: requests[0],
        b_requests: requests[1],
        same_load,
        command,
        figures,
    })
}
