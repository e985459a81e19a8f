//! Every accumulator can be read while steps still come.

use tokenroof_analysis::diff::Profiler;
use tokenroof_analysis::pace::Pacer;
use tokenroof_analysis::series::Series;
use tokenroof_analysis::summary::Summarizer;
use tokenroof_testkit::replay::replay;
use tokenroof_testkit::varied::{Trace, slow};
use tokenroof_trace::{Info, Step};

struct All(Summarizer, Profiler, Pacer, Series);

impl All {
    fn new() -> Self {
        let series = Series::new(false, 1);
        Self(
            Summarizer::new(false),
            Profiler::default(),
            Pacer::default(),
            series,
        )
    }

    fn add(&mut self, step: &Step, info: &Info) {
        self.0.add(step, info);
        self.1.add(step, info);
        self.2.add(step, info);
        self.3.add(step, info);
    }

    fn snapshot(&self, info: &Info) -> String {
        let (series, slices) = (&self.3.models[&(0, false)], self.3.slices(0));
        let profile = self.1.snapshot("t", info);
        let figures = (
            self.0.snapshot(info),
            profile,
            self.2.snapshot(info, |_| Default::default()),
        );
        format!(
            "{figures:?} {:?} {:?} {slices:?}",
            series.steps, series.reads
        )
    }
}

/// Whether its stall is an outlier depends on the steps after it.
fn stalled() -> Trace {
    let mut trace = Trace::new(1);
    slow(&mut trace.steps[2], |_| 2000.0);
    trace
}

#[test]
fn a_snapshot_is_what_a_trace_that_ended_there_gives_and_changes_nothing() {
    let (mut watched, mut seen) = (All::new(), Vec::new());
    let whole = replay(&stalled().bytes(), |step, info| {
        watched.add(step, info);
        seen.push((watched.snapshot(info), info.clone()));
    });
    for count in [1, 3, 4, 16, 17, 19, 40, seen.len()] {
        let (mut trace, mut unwatched) = (stalled(), All::new());
        trace.steps.truncate(count);
        replay(&trace.bytes(), |step, info| unwatched.add(step, info));
        let (snapshot, info) = &seen[count - 1];
        assert!(*snapshot == unwatched.snapshot(info), "after {count}");
        assert_eq!(
            unwatched.snapshot(&whole) == watched.snapshot(&whole),
            count == seen.len()
        );
    }
}

#[test]
fn a_snapshot_counts_the_newest_step_and_leaves_out_a_stall_once_it_can_tell() {
    let (mut pacer, mut counts) = (Pacer::default(), Vec::new());
    replay(&stalled().bytes(), |step, info| {
        pacer.add(step, info);
        let pace = pacer.snapshot(info, |_| Default::default());
        counts.push((
            pace.generation.unwrap_or_default().steps,
            pace.left_out.steps,
        ));
    });
    assert_eq!(counts[..5], [(0, 0), (1, 0), (2, 0), (3, 0), (3, 1)]);
    assert_eq!(counts[120], (119, 1));
}
