//! The trace file: what is written is read, and a cut or damaged file is never misread.

use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokenroof_testkit::served::{Server, order};
use tokenroof_testkit::synthetic::Synthetic;
use tokenroof_trace::{Error, Fault, Reader, Source, Step, Timing, Writer};

const SMALL: Synthetic = Synthetic {
    layers: 2,
    experts: 4,
    experts_per_token: 2,
    generated_tokens: 9,
    seed: 7,
};

/// A frame for each step.
fn file_of(steps: &[Step]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file).unwrap();
    for fact in SMALL.facts() {
        writer.fact(&fact).unwrap();
    }
    for step in steps {
        writer.step(step).unwrap();
        writer.flush().unwrap();
    }
    file
}

fn steps_in(file: &[u8]) -> Result<Vec<Step>, Error> {
    let mut reader = Reader::new("run.trace", file)?;
    std::iter::from_fn(|| reader.next_step().transpose()).collect()
}

#[test]
fn steps_come_back_whole_when_there_are_more_graphs_than_slots() {
    let long = Synthetic {
        generated_tokens: 40 * 256,
        ..SMALL
    };
    let mut steps: Vec<_> = long.steps().step_by(128).collect();
    steps[0].timings[1] = Timing::Fused;
    steps[0].timings[5] = Timing::NotMeasured;
    steps.push(steps[0].clone());
    assert_eq!(steps_in(&file_of(&steps)).unwrap(), steps);
}

#[test]
fn a_file_that_grows_by_pieces_gives_every_step_once() {
    let steps = Server::new(2, [order(1, 5, 4), order(2, 7, 3)])
        .trace()
        .steps;
    let steps = Vec::from_iter(SMALL.steps().zip(steps).map(|(step, served)| Step {
        events: served.events,
        ends_call: served.ends_call,
        ..step
    }));
    let (bytes, mut file) = (file_of(&steps), tempfile::NamedTempFile::new().unwrap());
    file.write_all(&bytes[..12]).unwrap();
    let (mut reader, mut read) = (Reader::open(file.path()).unwrap(), Vec::new());
    for piece in bytes[12..].chunks(7) {
        file.write_all(piece).unwrap();
        read.extend(std::iter::from_fn(|| reader.next_step().unwrap()));
    }
    assert_eq!(read, steps);
}

#[test]
fn a_token_reads_one_embedding_row_and_only_its_experts() {
    let file = file_of(&SMALL.steps().collect::<Vec<_>>());
    let mut reader = Reader::new("run.trace", file.as_slice()).unwrap();
    let step = reader.next_step().unwrap().unwrap();
    let mut accesses = Vec::new();
    step.accesses(reader.info(), &mut accesses);
    let layer = 3 * 1024 * 1024 + 4 * 1024 + 3 * 2 * 128 * 1024;
    let elements = 1024 + 2 * layer + 1024 * 32_768;
    assert_eq!(
        accesses.iter().map(|access| access.bytes).sum::<u64>(),
        2 * elements
    );
}

#[test]
fn an_expert_that_the_model_lacks_is_refused() {
    let mut steps: Vec<_> = SMALL.steps().collect();
    steps[3].routing[1].experts[0] = SMALL.experts;
    let message = steps_in(&file_of(&steps)).unwrap_err().to_string();
    assert!(
        message.starts_with("run.trace: ") && message.contains("an expert that the model lacks"),
        "{message}"
    );
}

#[test]
fn a_later_format_asks_for_an_upgrade() {
    let mut file = file_of(&[]);
    file[8] = 200;
    assert!(matches!(
        steps_in(&file).unwrap_err().problem,
        Fault::Newer(200)
    ));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_cut_file_keeps_every_finished_frame(cut: prop::sample::Index) {
        let steps: Vec<_> = SMALL.steps().collect();
        let file = file_of(&steps);
        let len = 12 + cut.index(file.len() - 12);
        let finished = (1..=steps.len()).filter(|&count| file_of(&steps[..count]).len() <= len).count();
        prop_assert_eq!(steps_in(&file[..len]).unwrap(), &steps[..finished]);
    }

    #[test]
    fn any_changed_byte_is_noticed(place: prop::sample::Index, change in 1..=255_u8) {
        let mut file = file_of(&SMALL.steps().collect::<Vec<_>>());
        *place.get_mut(&mut file) ^= change;
        prop_assert!(steps_in(&file).is_err());
    }
}
