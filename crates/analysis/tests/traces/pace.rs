//! What bound a run under a budget.

use tokenroof_analysis::pace::{Bound, Pace, Pacer};
use tokenroof_analysis::plan::Speeds;
use tokenroof_testkit::synthetic::Synthetic;
use tokenroof_trace::{Event, Happening, Info, Paged};

const MS: u64 = 1_000_000;

/// Each token takes 50 ms and misses 80 MB.
fn pace(waited_ms: Option<u64>, disk: f64, memory: f64) -> (Pace, u64) {
    let (synthetic, mut info, mut pacer) =
        (Synthetic::default(), Info::default(), Pacer::default());
    synthetic.facts().into_iter().for_each(|it| info.add(it));
    let model_bytes = info.models[0].weight_bytes();
    for (index, mut step) in (0..).zip(synthetic.steps()) {
        (step.time_ns, step.duration_ns) = (index * 50 * MS, 50 * MS);
        let what = Happening::Paged(Paged {
            budget: model_bytes * 2 / 5,
            missed_bytes: 80_000_000,
            waited_ns: waited_ms.map(|time| time * MS),
        });
        let time_ns = step.time_ns;
        step.disk_bytes = Some(80_000_000);
        step.events.push(Event { time_ns, what });
        pacer.add(&step, &info);
    }
    let speeds = Speeds {
        disk_bytes_per_second: Some(disk),
        memory_bytes_per_second: Some(memory),
        ..Speeds::default()
    };
    (pacer.snapshot(&info, |_| speeds), model_bytes)
}

#[test]
fn the_bound_is_whichever_would_take_longest_alone() {
    let limit = |waited_ms, disk, memory| {
        let limit = pace(waited_ms, disk, memory).0.limit.unwrap();
        (limit.bound, (100.0 * limit.share).round())
    };
    let bytes_per_second = 2e9;
    assert_eq!(
        limit(Some(30), 2e9, 1e12),
        (Bound::Disk { bytes_per_second }, 80.0)
    );
    assert_eq!(
        limit(None, 2e9, 1e12),
        (Bound::Untold { bytes_per_second }, 80.0)
    );
    assert_eq!(limit(Some(5), 2e9, 1e12), (Bound::Arithmetic, 90.0));
    assert!(matches!(limit(Some(5), 2e9, 6e9).0, Bound::Memory { .. }));
    // The run itself has shown that the disk does 1.6 GB/s.
    let bytes_per_second = 1.6e9;
    assert_eq!(
        limit(Some(30), 1e9, 1e12),
        (Bound::Disk { bytes_per_second }, 100.0)
    );
}

#[test]
fn more_memory_leads_from_the_speed_seen_to_that_without_waiting() {
    let (pace, model_bytes) = pace(Some(30), 2e9, 1e12);
    let (budgets, speeds): (Vec<_>, Vec<_>) = pace.with_more.into_iter().unzip();
    assert!(budgets.is_sorted() && budgets[2] > model_bytes * 9 / 10);
    assert!(20.0 < speeds[0] && speeds[0] < speeds[1] && speeds[1] < 50.0);
    assert!((speeds[2] - 50.0).abs() < 1e-6);
}
