//! Recording as a program calls it.

use tokenroof_api::trace::{Options, Progress, trace};
use tokenroof_api::{WrongCall, run};
use tokenroof_trace::Outcome;

use crate::llama;
use crate::support::{TRACE, Trace, after_script, completion};

#[test]
#[ignore = "needs llama.cpp"]
fn an_observer_gets_every_step_that_the_file_gets() {
    let quiet = "exec </dev/null >/dev/null 2>&1";
    let command = after_script(quiet, &completion(&llama::tiny_model(), 8));
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let options = Options {
        command: words.map(Into::into).collect(),
        skips_speeds: true,
        ..Options::default()
    };
    let (folder, mut seen) = (llama::folder(), Vec::new());
    let mut observe = |progress: Progress| match progress {
        Progress::Step(step, info) => seen.push((step.clone(), info.context_of(step).model)),
        Progress::Warning(warning) | Progress::Error(warning) => panic!("{warning}"),
    };
    let launched = trace(&options, Some(&folder.path().join(TRACE)), &mut observe)
        .unwrap()
        .data;
    assert_eq!(launched.status, 0);
    assert!(matches!(
        launched.outcome,
        Outcome::Written { steps: 8, .. }
    ));
    let stored = Trace::read(folder.path()).steps;
    assert!(
        seen.into_iter()
            .eq(stored.into_iter().map(|step| (step, 0)))
    );
}

#[test]
fn no_command_is_a_wrong_call() {
    let error = trace(&Options::default(), None, &mut |_| {}).unwrap_err();
    assert!(error.is::<WrongCall>());
    let error = run::run(&run::Options::default(), &mut |_| {}).unwrap_err();
    assert!(error.is::<WrongCall>());
}
