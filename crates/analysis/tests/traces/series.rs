//! A trace step by step.

use tokenroof_analysis::series::Series;
use tokenroof_testkit::replay::replay;
use tokenroof_testkit::tiny::Tiny;

#[test]
fn steps_keep_their_numbers_and_slices_count_the_steps_that_read_them() {
    let mut series = Series::new(false, 1);
    replay(&Tiny::usual().bytes(), |step, info| series.add(step, info));
    let model = &series.models[&(0, false)];
    assert!(model.steps.items.iter().map(|it| it.step).eq([1, 2, 3]));
    // The prompt reads more rows than a generated token does.
    assert!(model.reads.items.iter().map(|it| it.pattern).eq([0, 1, 1]));
    assert_eq!(model.patterns[1].routed, [[2, 3], [5, 6]]);
    assert_eq!(model.reads.items[2].routing[0].experts, [1, 2]);
    let slices = series.slices(0);
    assert!(slices.keys().eq(&[2, 3, 5, 6]));
    assert_eq!(slices[&2].accesses, [2, 3, 2]);
    assert_eq!(slices[&5].accesses, [2, 3, 1]);
}
