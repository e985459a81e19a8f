//! Made-up traces, changed in one known way at a time.

use std::sync::Arc;

use tokenroof_trace::{End, Fact, Graph, Load, Node, Speeds, Step, Timing, Writer};

use crate::synthetic::Synthetic;

pub const LAYERS: u32 = 4;
pub const TOKENS: u32 = 120;
/// One of an expert's three slices.
pub const SLICE_BYTES: f64 = 262_144.0;
/// All but the embeddings, which are read by the row.
pub const WEIGHT_BYTES: u64 = 193_200_128;
const PAUSE_NS: u64 = 50_000;

pub struct Trace {
    pub facts: Vec<Fact>,
    pub steps: Vec<Step>,
    pub pause_ns: u64,
    pub speeds: Speeds,
}

impl Trace {
    /// The seed changes the routing and the jitter of the times.
    pub fn new(seed: u64) -> Self {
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
                ..Speeds::default()
            },
        }
    }

    pub fn facts(mut self, change: impl FnMut(&mut Fact)) -> Self {
        self.facts.iter_mut().for_each(change);
        self
    }

    pub fn steps(mut self, change: impl FnMut(&mut Step)) -> Self {
        self.steps.iter_mut().for_each(change);
        self
    }

    /// `flags` are those that its `--help` lists, with `=VARIABLE` where they have one.
    pub fn program(self, command: &[&str], flags: &str) -> Self {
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

    pub fn loaded_in(mut self, duration_ns: u64, disk_bytes: u64) -> Self {
        self.facts.push(Fact::Load(Load {
            duration_ns,
            disk_bytes: Some(disk_bytes),
            ..Load::default()
        }));
        self
    }

    pub fn nodes(self, change: impl FnMut(&mut Node)) -> Self {
        let mut graph = Graph::clone(&self.steps[0].graph);
        graph.nodes.iter_mut().for_each(change);
        let graph = Arc::new(graph);
        self.steps(|step| step.graph = Arc::clone(&graph))
    }

    pub fn slowed(self, factor: impl Fn(&Node) -> f64) -> Self {
        self.steps(|step| slow(step, &factor))
    }

    pub fn bytes(&self) -> Vec<u8> {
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
    pub fn seconds_a_token(&self) -> f64 {
        let generating = self.steps[1..].iter().map(|step| step.duration_ns as f64);
        generating.sum::<f64>() / f64::from(TOKENS) / 1e9
    }
}

pub fn slow(step: &mut Step, factor: impl Fn(&Node) -> f64) {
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
