//! Made-up traces, changed in one known way at a time.

use std::sync::Arc;

use serde_json::Value as Json;
use tokenroof_testkit::synthetic::Synthetic;
use tokenroof_trace::{End, Fact, Graph, Load, Node, Speeds, Step, Timing, Writer};

use crate::support::Home;

pub(crate) const LAYERS: u32 = 4;
pub(crate) const TOKENS: u32 = 120;
/// One of an expert's three slices.
pub(crate) const SLICE_BYTES: f64 = 262_144.0;
/// All but the embeddings, which are read by the row.
pub(crate) const WEIGHT_BYTES: u64 = 193_200_128;
const PAUSE_NS: u64 = 50_000;

pub(crate) struct Trace {
    pub(crate) facts: Vec<Fact>,
    pub(crate) steps: Vec<Step>,
    pub(crate) pause_ns: u64,
    pub(crate) speeds: Speeds,
}

impl Trace {
    /// The seed changes the routing and the jitter of the times.
    pub(crate) fn new(seed: u64) -> Self {
        let synthetic = Synthetic {
            layers: LAYERS,
            generated_tokens: TOKENS,
            seed,
            ..Synthetic::default()
        };
        Self {
            facts: synthetic.facts(),
            steps: synthetic.steps().collect(),
            pause_ns: PAUSE_NS,
            speeds: Speeds {
                memory_bytes_per_second: Some(40e9),
                disk_bytes_per_second: Some(2e9),
                disk_scattered_bytes_per_second: Some(1e9),
                disk_latency_ns: Some(100e3),
            },
        }
    }

    pub(crate) fn facts(mut self, change: impl FnMut(&mut Fact)) -> Self {
        self.facts.iter_mut().for_each(change);
        self
    }

    pub(crate) fn steps(mut self, change: impl FnMut(&mut Step)) -> Self {
        self.steps.iter_mut().for_each(change);
        self
    }

    /// `flags` are those that its `--help` lists, with `=VARIABLE` where they have one.
    pub(crate) fn program(self, command: &[&str], flags: &str) -> Self {
        self.facts(|fact| {
            if let Fact::Process(process) = fact {
                let flags = flags.split(' ').map(|flag| match flag.split_once('=') {
                    Some((flag, variable)) => (flag.to_owned(), Some(variable.to_owned())),
                    None => (flag.to_owned(), None),
                });
                process.flags = Some(flags.collect());
                process.command = command.iter().map(|&word| word.to_owned()).collect();
            }
        })
    }

    pub(crate) fn loaded_in(mut self, duration_ns: u64, disk_bytes: u64) -> Self {
        self.facts.push(Fact::Load(Load {
            duration_ns,
            disk_bytes: Some(disk_bytes),
            ..Load::default()
        }));
        self
    }

    pub(crate) fn nodes(self, change: impl FnMut(&mut Node)) -> Self {
        let mut graph = Graph::clone(&self.steps[0].graph);
        graph.nodes.iter_mut().for_each(change);
        let graph = Arc::new(graph);
        self.steps(|step| step.graph = Arc::clone(&graph))
    }

    pub(crate) fn slowed(self, factor: impl Fn(&Node) -> f64) -> Self {
        self.steps(|step| slow(step, &factor))
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        self.facts
            .iter()
            .for_each(|fact| writer.fact(fact).unwrap());
        let mut time_ns = 0;
        for step in &self.steps {
            writer
                .step(&Step {
                    time_ns,
                    ..step.clone()
                })
                .unwrap();
            time_ns += step.duration_ns + self.pause_ns;
        }
        // As in a real trace, the end has a frame of its own.
        writer.flush().unwrap();
        let speeds = self.speeds.clone();
        writer
            .fact(&Fact::End(End {
                speeds,
                ..End::default()
            }))
            .unwrap();
        writer.flush().unwrap();
        drop(writer);
        bytes
    }

    /// Of generation, without the pauses.
    pub(crate) fn seconds_a_token(&self) -> f64 {
        let generating = self.steps[1..].iter().map(|step| step.duration_ns as f64);
        generating.sum::<f64>() / f64::from(TOKENS) / 1e9
    }
}

pub(crate) fn slow(step: &mut Step, factor: impl Fn(&Node) -> f64) {
    step.duration_ns = 0;
    for (node, timing) in step.graph.nodes.iter().zip(&mut step.timings) {
        if let Timing::Measured {
            start_ns,
            duration_ns,
        } = timing
        {
            (*start_ns, *duration_ns) = (
                step.duration_ns,
                (*duration_ns as f64 * factor(node)) as u64,
            );
            step.duration_ns += *duration_ns;
        }
    }
}

/// A folder with these traces as `a`, `b` and so on.
pub(crate) fn home<const N: usize>(traces: [&Trace; N]) -> Home {
    let named = traces.into_iter().zip('a'..);
    named.fold(Home::new(), |home, (trace, name)| {
        home.file(&name.to_string(), trace.bytes())
    })
}

#[track_caller]
pub(crate) fn json(home: &Home, line: &str) -> Json {
    home.run(&format!("{line} --format json")).succeeds().json()
}

#[track_caller]
pub(crate) fn number(value: &Json) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
pub(crate) fn assert_near(value: &Json, expected: f64, share: f64) {
    let close = (number(value) - expected).abs() <= share * expected.abs();
    assert!(close, "{value} is not within {share} of {expected}");
}
