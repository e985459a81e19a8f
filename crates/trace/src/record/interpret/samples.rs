//! Gives a step that was not sampled the shares of the last like steps that were.

use std::collections::HashMap;

use tokenroof_probe::records::{self as raw, Address};
use tokenroof_stats::percentile;

use super::shareable;
use crate::{Graph, Node, Place, Step, Timer, Timing};

/// What a segment keeps of its time, however much a cut seems to cost.
const LEAST_KEPT: f64 = 0.1;

/// One stall in a sample must not be copied into every step up to the next.
const KEPT_SAMPLES: usize = 5;

/// By scheduler and kind, the last few samples and what is typical of them.
#[derive(Default)]
pub(super) struct Samples(HashMap<(Address, u64), (Vec<Sample>, Sample)>);

#[derive(Clone, Default)]
struct Sample {
    timings: Vec<Timing>,
    duration_ns: u64,
    upload_ns: u64,
    was_cut: bool,
}

impl Samples {
    pub(super) fn forget(&mut self, scheduler: Address) {
        self.0.retain(|&(owner, _), _| owner != scheduler);
    }

    /// Keeps `step` if it is a sample, and otherwise fills in its times. It sets the timers.
    pub(super) fn apply(&mut self, raw: &raw::Step, indices: &[u32], step: &mut Step) {
        let timer_of = |part: &raw::Part| match part.timer {
            raw::Timer::Clock(()) => None,
            raw::Timer::Timestamps(()) => Some(Timer::Timestamps),
            raw::Timer::Segments(()) => Some(Timer::Segments),
            raw::Timer::Unsampled(()) => Some(Timer::Carried),
        };
        let mut timers = Vec::from_iter(
            raw.parts
                .iter()
                .filter_map(|it| Some((it.backend, timer_of(it)?))),
        );
        timers.sort_by(|a, b| a.0.bytes().cmp(b.0.bytes()));
        timers.dedup_by_key(|(backend, _)| *backend);
        let key = (raw.scheduler, raw.kind);
        if timers.iter().any(|&(_, timer)| timer != Timer::Carried) {
            timers.retain(|&(_, timer)| timer != Timer::Carried);
            step.upload_ns = upload_ns(&raw.parts, indices, &step.graph);
            let sample = Sample {
                upload_ns: step.upload_ns,
                timings: step.timings.clone(),
                duration_ns: step.duration_ns,
                was_cut: timers.iter().any(|&(_, timer)| timer == Timer::Segments),
            };
            let (recent, typical) = self.0.entry(key).or_default();
            let has_time =
                |it: &Sample| Vec::from_iter(it.timings.iter().map(|it| it.span().is_some()));
            recent.retain(|it| has_time(it) == has_time(&sample));
            recent.truncate(KEPT_SAMPLES - 1);
            recent.insert(0, sample);
            *typical = Sample::typical(recent);
        } else if let Some((_, sample)) = self.0.get(&key).filter(|_| !raw.overlaps) {
            let scale = sample.carry_to(&mut step.timings, step.duration_ns);
            step.upload_ns = (scale * sample.upload_ns as f64) as u64;
        } else {
            timers.clear();
        }
        step.timers = timers
            .into_iter()
            .map(|(name, timer)| (shareable(name), timer))
            .collect();
    }
}

/// In a sample, a device has finished one part before the weights of the next are sent.
fn upload_ns(parts: &[raw::Part], indices: &[u32], graph: &Graph) -> u64 {
    let is_sent_weights = |part: &raw::Part| {
        let [first, end] =
            [0, part.node_count].map(|at| indices.partition_point(|&it| it < part.first_node + at));
        graph.nodes[first..end]
            .iter()
            .flat_map(Node::weights)
            .any(|(_, it)| it.place == Place::Uploaded)
    };
    let ends = [0].into_iter().chain(parts.iter().map(|part| part.end_ns));
    let pairs = parts
        .iter()
        .zip(ends)
        .filter(|(part, _)| is_sent_weights(part));
    pairs
        .map(|(part, last_end_ns)| part.start_ns.saturating_sub(last_end_ns))
        .sum()
}

/// From the end of the measured node before `nodes` to the start of the one after.
fn window(timings: &[Timing], nodes: std::ops::Range<usize>, step_ns: u64) -> (u64, u64) {
    let before = timings[..nodes.start].iter().rev().find_map(|it| it.span());
    let after = timings[nodes.end..].iter().find_map(|it| it.span());
    (
        before.map_or(0, |it| it.end),
        after.map_or(step_ns, |it| it.start),
    )
}

impl Sample {
    /// Each node's and each gap's middle time. All of `recent` have times for the same nodes.
    fn typical(recent: &[Self]) -> Self {
        let middle = |mut values: Vec<u64>| percentile(&mut values, 50).unwrap_or(0);
        let mut ends_ns = vec![0; recent.len()];
        let mut typical = Self {
            duration_ns: 0,
            ..recent[0].clone()
        };
        for (at, timing) in typical
            .timings
            .iter_mut()
            .enumerate()
            .filter(|(_, it)| it.span().is_some())
        {
            let spans = recent
                .iter()
                .filter_map(|it| it.timings[at].span())
                .zip(&mut ends_ns);
            let (gaps, lengths) = spans
                .map(|(span, end_ns)| {
                    (
                        span.start
                            .saturating_sub(std::mem::replace(end_ns, span.end)),
                        span.end - span.start,
                    )
                })
                .unzip();
            let (start_ns, duration_ns) = (typical.duration_ns + middle(gaps), middle(lengths));
            (*timing, typical.duration_ns) = (
                Timing::Measured {
                    start_ns,
                    duration_ns,
                },
                start_ns + duration_ns,
            );
        }
        let tails = recent
            .iter()
            .zip(ends_ns)
            .map(|(it, end_ns)| it.duration_ns.saturating_sub(end_ns));
        typical.duration_ns += middle(tails.collect());
        typical.upload_ns = middle(recent.iter().map(|it| it.upload_ns).collect());
        typical
    }

    /// Each stretch without times has a known length, which is shared as it was in the sample.
    /// Gives their length over what it was there.
    fn carry_to(&self, timings: &mut [Timing], step_ns: u64) -> f64 {
        if timings.len() != self.timings.len() {
            return 0.0;
        }
        let (mut first, mut then_ns, mut now_ns) = (0, 0, 0);
        while let Some(skipped) = timings[first..]
            .iter()
            .position(|it| *it == Timing::NotMeasured)
        {
            first += skipped;
            let len = timings[first..]
                .iter()
                .take_while(|it| **it == Timing::NotMeasured)
                .count();
            let nodes = first..first + len;
            let then = window(&self.timings, nodes.clone(), self.duration_ns);
            let now = window(timings, nodes.clone(), step_ns);
            self.fit(&self.timings[nodes.clone()], then, now, &mut timings[nodes]);
            first += len;
            then_ns += then.1.saturating_sub(then.0);
            now_ns += now.1.saturating_sub(now.0);
        }
        now_ns as f64 / then_ns.max(1) as f64
    }

    fn fit(&self, sampled: &[Timing], then: (u64, u64), now: (u64, u64), timings: &mut [Timing]) {
        let [then_ns, now_ns] = [then, now].map(|(from, to)| to.saturating_sub(from) as f64);
        let lengths = sampled
            .iter()
            .filter_map(|it| it.span())
            .map(|it| it.end - it.start);
        let (count, shortest_ns) = (
            lengths.clone().count() as f64,
            lengths.min().unwrap_or(0) as f64,
        );
        // Every cut costs about the same, so the time that they added comes off each segment alike.
        let cut_ns = match self.was_cut && count > 0.0 {
            true => ((then_ns - now_ns) / count).clamp(0.0, (1.0 - LEAST_KEPT) * shortest_ns),
            false => 0.0,
        };
        let scale = now_ns / (then_ns - count * cut_ns).max(1.0);
        let place = |time_ns: u64, cuts: f64| {
            let since_ns = time_ns.saturating_sub(then.0) as f64 - cuts * cut_ns;
            now.0 + (since_ns * scale).clamp(0.0, now_ns) as u64
        };
        let mut cuts = 0.0;
        for (timing, &sampled) in timings.iter_mut().zip(sampled) {
            *timing = sampled.span().map_or(sampled, |span| {
                let (start_ns, end_ns) = (place(span.start, cuts), place(span.end, cuts + 1.0));
                cuts += 1.0;
                Timing::Measured {
                    start_ns,
                    duration_ns: end_ns.saturating_sub(start_ns),
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Timing::{Fused, NotMeasured};

    fn at(start_ns: u64, duration_ns: u64) -> Timing {
        Timing::Measured {
            start_ns,
            duration_ns,
        }
    }

    fn carried(
        sampled: &[Timing],
        duration_ns: u64,
        was_cut: bool,
        mut timings: Vec<Timing>,
        step_ns: u64,
    ) -> Vec<Timing> {
        let sample = Sample {
            timings: sampled.into(),
            duration_ns,
            was_cut,
            upload_ns: 0,
        };
        sample.carry_to(&mut timings, step_ns);
        timings
    }

    #[test]
    fn a_gpus_time_between_the_cpus_nodes_is_shared_as_in_the_sample() {
        let sampled = [at(0, 10), at(20, 30), Fused, at(50, 60), at(110, 5)];
        let step = vec![at(0, 20), NotMeasured, NotMeasured, NotMeasured, at(220, 9)];
        assert_eq!(
            carried(&sampled, 120, false, step, 230),
            [at(0, 20), at(40, 60), Fused, at(100, 120), at(220, 9)]
        );
    }

    #[test]
    fn the_cost_of_the_cuts_comes_off_each_segment_alike() {
        let sampled = [at(0, 30), at(30, 120), at(150, 70)];
        assert_eq!(
            carried(&sampled, 220, true, vec![NotMeasured; 3], 160),
            [at(0, 10), at(10, 100), at(110, 50)]
        );
    }

    #[test]
    fn a_stall_in_one_sample_is_not_carried_on() {
        let sample = |gap_ns, duration_ns| Sample {
            timings: vec![at(gap_ns, duration_ns), Fused, at(gap_ns + duration_ns, 7)],
            duration_ns: gap_ns + duration_ns + 9,
            ..Sample::default()
        };
        let typical = Sample::typical(&[sample(900, 11), sample(3, 5000), sample(2, 10)]);
        assert_eq!(
            (typical.timings, typical.duration_ns),
            (vec![at(3, 11), Fused, at(14, 7)], 23)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn carried_times_keep_their_order_and_stay_within_the_step(
            lengths in prop::collection::vec((0_u64..50, 0_u64..5000), 1..20), was_cut: bool, step_ns in 0_u64..100_000,
        ) {
            let mut end_ns = 0;
            let sampled = Vec::from_iter(lengths.iter().map(|&(gap_ns, duration_ns)| {
                end_ns += gap_ns + duration_ns;
                at(end_ns - duration_ns, duration_ns)
            }));
            let timings = carried(&sampled, end_ns, was_cut, vec![NotMeasured; sampled.len()], step_ns);
            let spans = timings.iter().map(|it| it.span().unwrap());
            prop_assert!(spans.flat_map(|it| [it.start, it.end]).chain([step_ns]).is_sorted());
        }
    }
}
