use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Knob;

use super::{Entrant, Failure, NoBaseline, Sample, Standing, Trial};

/// Slows by up to a quarter, in spells of a few runs, with a little noise on top.
struct Drifting {
    random: SmallRng,
    slowness: f64,
    /// A flag's true speed-up; 0 makes the run fail.
    effects: Vec<(&'static str, f64)>,
}

impl Drifting {
    fn run(&mut self, entrant: &Entrant) -> Result<Result<Sample, Failure>, NoBaseline> {
        if self.random.random_bool(0.3) {
            self.slowness = self.random.random_range(1.0..1.25);
        }
        let given = |effect: &&(&str, f64)| entrant.command.iter().any(|word| word == effect.0);
        let speed: f64 = self.effects.iter().filter(given).map(|it| it.1).product();
        if speed == 0.0 {
            return Ok(Err(Failure::NoTokens));
        }
        let generated_tokens = self.random.random_range(20.0..200.0);
        let pace = self.slowness * self.random.random_range(0.97..1.03) / speed;
        Ok(Ok(Sample {
            generated_tokens,
            generate_seconds: generated_tokens * pace,
            ..Sample::default()
        }))
    }
}

fn trial(seed: u64, effects: &[(&'static str, f64)]) -> Result<Trial, NoBaseline> {
    let command = CommandLine::new(&["llama-cli".into()], None);
    let knobs = [
        Knob::Threads,
        Knob::MicroBatch,
        Knob::KeyType,
        Knob::GpuLayers,
    ];
    let candidates = knobs.map(|knob| Vec::from_iter(command.setting(knob, 2)));
    let mut machine = Drifting {
        random: SmallRng::seed_from_u64(seed),
        slowness: 1.0,
        effects: effects.to_vec(),
    };
    Trial::run(&command, candidates.into(), 5, None, &mut |it| {
        machine.run(it)
    })
}

/// How many of 200 trials advise exactly these flags.
fn advising(flags: &[&str], effects: &[(&'static str, f64)]) -> usize {
    let advises = |&seed: &u64| {
        let trial = trial(seed, effects).unwrap();
        let settings = trial
            .winner
            .iter()
            .flat_map(|&it| &trial.candidates[it].settings);
        settings
            .map(|setting| setting.flag)
            .eq(flags.iter().copied())
    };
    (0..200).filter(advises).count()
}

#[test]
fn drift_alone_seldom_makes_a_winner() {
    assert!(advising(&[], &[]) >= 195);
}

#[test]
fn a_real_gain_wins_without_the_settings_that_do_nothing() {
    assert!(advising(&["-t"], &[("-t", 1.6)]) >= 190);
}

#[test]
fn a_gain_that_changes_the_text_is_shown_but_not_advised() {
    let effects = [("-t", 1.6), ("-ctk", 3.0)];
    assert!(advising(&["-t"], &effects) >= 190);
    let quantised = &trial(0, &effects).unwrap().candidates[2];
    assert!(quantised.changes_text && quantised.standing == Standing::Faster);
}

#[test]
fn two_gains_are_combined() {
    assert!(advising(&["-t", "-ub"], &[("-t", 2.0), ("-ub", 1.4)]) >= 190);
}

#[test]
fn a_candidate_that_fails_is_reported_and_a_command_that_fails_ends_the_trial() {
    let failed = &trial(0, &[("-ngl", 0.0)]).unwrap().candidates[3];
    assert_eq!(failed.standing, Standing::Failed);
    assert_eq!(failed.failure, Some(Failure::NoTokens));
    assert_eq!(
        trial(0, &[("llama-cli", 0.0)]).unwrap_err(),
        NoBaseline(Failure::NoTokens)
    );
}
