use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokenroof_trace::TensorRow;

use super::{AccessLog, Items, Loads, Policy, Requests, Simulator, Strategy, Use};

fn experts(count: u32) -> Items {
    let tensor = TensorRow {
        size: count.into(),
        experts: Some(count),
        ..TensorRow::default()
    };
    Items::of(&[tensor]).unwrap()
}

/// One token for each choice.
fn generate(mut run: AccessLog, choices: impl IntoIterator<Item = u32>) -> AccessLog {
    for item in choices {
        let mut step = Requests::new(1, true);
        step.push([Use { item, tokens: 1 }]);
        run.push(step);
    }
    run
}

fn misses(items: &Items, runs: &[AccessLog], strategy: Strategy, budget: u64) -> u64 {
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
        let (items, runs) = (
            experts(5),
            [generate(AccessLog::default(), choices.iter().copied())],
        );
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
    // A pinned expert takes room only once it is loaded, so each text's prompt loads all six.
    let text = |choices: &mut dyn Iterator<Item = u32>| {
        let mut prompt = AccessLog::default();
        let mut step = Requests::new(6, false);
        step.push((0..6).map(|item| Use { item, tokens: 1 }));
        prompt.push(step);
        generate(prompt, choices)
    };
    // With its own set, a text would miss nothing after the prompt. With another's, only its
    // first token hits.
    let two_texts = [text(&mut turns(0)), text(&mut turns(3))];
    assert_eq!(
        misses(&items, &two_texts, Strategy::HotSet, 3),
        2 * (6 + 29)
    );
    let one_text = [text(&mut turns(0).chain(turns(3)))];
    assert_eq!(misses(&items, &one_text, Strategy::HotSet, 3), 6 + 59);
    let steady = [text(&mut turns(3).chain(turns(3)))];
    assert_eq!(misses(&items, &steady, Strategy::HotSet, 4), 6);
}
