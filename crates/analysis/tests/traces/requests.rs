//! Requests are rebuilt as they were served.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokenroof_analysis::plan::trial::Load;
use tokenroof_analysis::requests::{Dated, News, Rebuilder, Request};
use tokenroof_testkit::replay::replay;
use tokenroof_testkit::served::{Drafting, MS, Order, Server, Truth, order};
use tokenroof_testkit::tiny::Tiny;
use tokenroof_trace::{Happening, Phase};

fn requests(trace: &Tiny) -> Vec<Request> {
    let (mut rebuilder, mut all) = (Rebuilder::default(), Vec::new());
    replay(&trace.bytes(), |step, info| {
        all.extend(rebuilder.add(step, info))
    });
    let request = |Dated { news, .. }| match news {
        News::Request(request) => Some(request),
        _ => None,
    };
    all.into_iter()
        .chain(rebuilder.end())
        .filter_map(request)
        .collect()
}

fn servers() -> impl Strategy<Value = Server> {
    let orders = prop::collection::vec((0..300_u64, 0..3_u32, 2..90_u32, 1..30_u32), 1..12);
    let drafting = prop::option::of((1..9_u32, 0..9_u32, 0..3_u64));
    (1..5_u32, 40..100_u32, 8..64_usize, drafting, orders).prop_map(
        |(slots, batch, micro_batch, drafting, orders)| {
            let mut arrival_ms = 0;
            let orders = orders.into_iter().map(|(later_ms, cached, prompt, reply)| {
                arrival_ms += later_ms;
                Order {
                    cached: 20 * cached,
                    ..order(arrival_ms, prompt, reply)
                }
            });
            Server {
                batch,
                micro_batch,
                drafting: drafting.map(|(length, accepted, step_ms)| Drafting {
                    length,
                    accepted,
                    step_ms,
                }),
                ..Server::new(slots, Vec::from_iter(orders))
            }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(18),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_count_and_time_is_the_servers_own(mut server in servers(), has_events: bool) {
        server.has_events = has_events;
        // Positions alone do not tell how much of a last draft was accepted.
        server.drafting.iter_mut().filter(|_| !has_events).for_each(|it| it.accepted = 0);
        let (trace, truths) = server.run();
        let rebuilt = requests(&trace);
        prop_assert_eq!(rebuilt.len(), truths.len());
        prop_assert!(rebuilt.is_sorted_by_key(|it| it.time_ns));
        for (order, truth) in server.orders.iter().zip(truths) {
            let found = rebuilt.iter().find(|it| (it.sequence, it.time_ns) == (truth.sequence, truth.time_ns));
            let request = found.unwrap();
            let counts = [request.cached_tokens, request.prompt_tokens, request.generated_tokens];
            prop_assert_eq!(counts, [order.cached, order.prompt, order.reply].map(u64::from));
            prop_assert_eq!(truth, Truth {
                first_token_ns: request.first_token_ns.unwrap(),
                duration_ns: request.duration_ns,
                drafted: request.drafted_tokens,
                accepted: request.accepted_tokens,
                ..truth
            });
            prop_assert_eq!(request.queue_ns.is_some(), has_events);
        }
    }
}

const NGRAMS: Drafting = Drafting {
    length: 4,
    accepted: 2,
    step_ms: 0,
};

#[test]
fn positions_alone_show_what_was_accepted_of_every_draft_but_a_last() {
    let figures = |reply| {
        let server = Server {
            drafting: Some(NGRAMS),
            has_events: false,
            ..Server::new(1, [order(0, 9, reply)])
        };
        let request = requests(&server.trace())[0];
        (request.generated_tokens, request.accepted_tokens)
    };
    assert_eq!(figures(11), (11, 6));
    assert_eq!(figures(10), (8, 4));
}

#[test]
fn a_reply_that_ends_inside_a_draft_has_only_the_tokens_that_it_delivered() {
    let mut trace = Server {
        drafting: Some(NGRAMS),
        ..Server::new(1, [order(0, 9, 10)])
    }
    .trace();
    for event in &mut trace.steps.last_mut().unwrap().events {
        if let Happening::Checked(checked) = &mut event.what {
            checked.delivered = 1;
        }
    }
    let request = requests(&trace)[0];
    assert_eq!((request.generated_tokens, request.accepted_tokens), (8, 6));
}

#[test]
fn a_draft_that_is_run_again_counts_once() {
    let mut trace = Server {
        has_events: false,
        ..Server::new(1, [order(0, 2, 1)])
    }
    .trace();
    // Four are drafted and one accepted. That runs again, with the token that the model chose.
    for positions in [2..7, 2..5, 5..6] {
        trace.step(
            Phase::Generate,
            &Vec::from_iter(positions.map(|at| (0, at, [0, 1]))),
        );
    }
    let request = requests(&trace)[0];
    assert_eq!(
        [
            request.generated_tokens,
            request.drafted_tokens,
            request.accepted_tokens
        ],
        [5, 4, 1]
    );
}

#[test]
fn a_prompt_that_is_cached_whole_is_a_request_and_a_shifted_context_is_none() {
    let again = Order {
        cached: 8,
        ..order(500, 1, 3)
    };
    for has_events in [true, false] {
        let trace = Server {
            has_events,
            ..Server::new(1, [order(0, 9, 3), again])
        }
        .trace();
        let second = requests(&trace)[1];
        assert_eq!(
            [
                second.cached_tokens,
                second.prompt_tokens,
                second.generated_tokens
            ],
            [8, 1, 3]
        );
    }
    let mut trace = Server::new(1, [order(0, 9, 6)]).trace();
    trace.steps[3..]
        .iter_mut()
        .for_each(|step| step.batch[0].position -= 5);
    assert_eq!(
        Vec::from_iter(requests(&trace).iter().map(|it| it.generated_tokens)),
        [6]
    );
}

#[test]
fn the_queue_is_timed_from_the_arrival_of_a_prompt_of_that_length() {
    let rebuilt =
        requests(&Server::new(1, [order(1, 10, 10), order(5, 10, 1), order(6, 20, 1)]).trace());
    let waits = Vec::from_iter(
        rebuilt
            .iter()
            .map(|it| (it.queue_ns.unwrap(), it.waited_for_slot)),
    );
    assert_eq!(
        waits,
        [(0, false), (116 * MS, true), (135 * MS + MS / 10, true)]
    );
}

#[test]
fn a_load_keeps_lengths_arrivals_and_reuse_and_drops_lulls() {
    let next_turn = Order {
        cached: 30,
        ..order(60_000, 5, 4)
    };
    let load = Load::of(requests(
        &Server::new(2, [order(1, 20, 11), order(41, 8, 2), next_turn]).trace(),
    ));
    let orders = Vec::from_iter(
        load.orders
            .iter()
            .map(|it| (it.shared, it.new_tokens, it.reply_tokens)),
    );
    assert_eq!(
        orders,
        [(None, 20, 11), (None, 8, 2), (Some((0, 30)), 5, 4)]
    );
    assert_eq!(load.orders[1].time_ns, 40 * MS);
    assert!(load.duration_ns < 1000 * MS);
}

#[test]
fn a_load_leaves_out_of_every_turn_what_was_cached_before_it() {
    let turns = [(1, 3000), (1000, 3030)].map(|(at, cached)| Order {
        cached,
        ..order(at, 20, 11)
    });
    let load = Load::of(requests(&Server::new(1, turns).trace()));
    assert_eq!(
        Vec::from_iter(load.orders.iter().map(|it| it.prompt_tokens())),
        [20, 50]
    );
}

#[test]
fn a_prompt_that_was_given_up_and_sent_again_is_two_requests() {
    let mut trace = Server {
        batch: 40,
        has_events: false,
        ..Server::new(1, [order(1, 100, 2)])
    }
    .trace();
    trace.steps[1..]
        .iter_mut()
        .for_each(|step| step.time_ns += 5000 * MS);
    let counts = requests(&trace)
        .into_iter()
        .map(|it| [it.cached_tokens, it.prompt_tokens, it.generated_tokens]);
    assert_eq!(Vec::from_iter(counts), [[0, 40, 0], [40, 60, 2]]);
}

#[test]
fn a_prompt_outlasts_any_wait_for_room_in_the_batch() {
    let orders = [order(1, 2, 1), order(1, 200, 2), order(60, 30_000, 2)];
    let rebuilt = requests(
        &Server {
            batch: 40,
            ..Server::new(2, orders)
        }
        .trace(),
    );
    assert_eq!(
        Vec::from_iter(rebuilt.iter().map(|it| it.prompt_tokens)),
        [2, 200, 30_000]
    );
}

#[test]
fn an_embedding_in_several_batches_is_one_request_that_generates_nothing() {
    let mut trace = Server {
        batch: 40,
        ..Server::new(1, [order(1, 81, 1), order(500, 50, 1)])
    }
    .trace();
    let tokens = trace.steps.iter_mut().flat_map(|step| &mut step.batch);
    tokens.for_each(|token| token.output = true);
    let counts = requests(&trace)
        .into_iter()
        .map(|it| [it.cached_tokens, it.prompt_tokens, it.generated_tokens]);
    assert_eq!(Vec::from_iter(counts), [[0, 81, 0], [0, 50, 0]]);
}
