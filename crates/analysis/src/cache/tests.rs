use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokenroof_trace::TensorRow;

use super::{Items, Loads, Policy, Run, Simulator, Strategy, Use};

fn experts(count: u32) -> Items {
    let tensor = TensorRow {
        size: count.into(),
        experts: Some(count),
        ..TensorRow::default()
    };
    Items::of(&[tensor]).unwrap()
}

/// One token for each choice.
fn run(choices: impl IntoIterator<Item = u32>) -> Run {
    let mut run = Run::default();
    for item in choices {
        run.push_request([Use { item, tokens: 1 }]);
        run.end_step(1, true);
    }
    run
}

fn misses(items: &Items, runs: &[Run], strategy: Strategy, budget: u64) -> u64 {
    let loads = Simulator::new(items, runs).replay(strategy, budget);
    loads.iter().flatten().sum::<Loads>().misses
}

/// The fewest misses of any sequence of evictions.
fn fewest(choices: &[u32], resident: u32, room: u32) -> u64 {
    let Some((&item, rest)) = choices.split_first() else {
        return 0;
    };
    let with = resident | 1 << item;
    if with.count_ones() <= room {
        return u64::from(with != resident) + fewest(rest, with, room);
    }
    let victims = (0..32).filter(|victim| resident & 1 << victim != 0);
    let outcomes = victims.map(|victim| fewest(rest, with & !(1 << victim), room));
    1 + outcomes.min().unwrap()
}

#[test]
fn beladys_rule_equals_an_exhaustive_search_and_no_strategy_beats_it() {
    let mut random = SmallRng::seed_from_u64(1);
    for _ in 0..200 {
        let choices: Vec<_> = (0..14).map(|_| random.random_range(0..5)).collect();
        let room = random.random_range(1..4);
        let (items, runs) = (experts(5), [run(choices.iter().copied())]);
        let least = fewest(&choices, 0, room);
        assert_eq!(misses(&items, &runs, Strategy::Belady, room.into()), least);
        for policy in Policy::ALL {
            assert!(misses(&items, &runs, Strategy::Online(policy), room.into()) >= least);
        }
    }
}

#[test]
fn a_hot_set_is_never_scored_on_the_tokens_that_chose_it() {
    let items = experts(6);
    let turns = |first: u32| (0..30).map(move |token| first + token % 3);
    // Fitted to its own tokens, a set of three would miss three times a text.
    let two_texts = [run(turns(0)), run(turns(3))];
    assert_eq!(misses(&items, &two_texts, Strategy::HotSet, 3), 60);
    let one_text = [run(turns(0).chain(turns(3)))];
    assert_eq!(misses(&items, &one_text, Strategy::HotSet, 3), 60);
    let steady = [run(turns(3).chain(turns(3)))];
    assert_eq!(misses(&items, &steady, Strategy::HotSet, 4), 3);
}
