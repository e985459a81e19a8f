//! A two-layer mixture of experts with tied embeddings, small enough to work its figures out by hand.
//!
//! A step takes 1,000 ns in its graph and 250 outside it. A generated token reads 15,232 bytes of
//! weights: a row of 128, in each layer a norm of 128 and four slices of 256, and 12,800 of output.

use std::sync::Arc;

use tokenroof_model::Component;
use tokenroof_trace::{
    Context, End, Extent, Fact, Graph, Invocation, Load, Machine, ModelFile, ModelTable, Node,
    Operand, Phase, Place, Process, Role, Routing, Speeds, Step, TensorRow, Timing, Token, Weight,
    Writer,
};

pub const TOKEN_BYTES: u64 = 15_232;
const HEADER_BYTES: u64 = 704;

/// Laid out as in a GGUF file. No step of ours reads the last three tensors.
pub fn table() -> ModelTable {
    let (mut tensors, mut offset) = (Vec::new(), HEADER_BYTES);
    let mut add = |layer: Option<u32>, stem: &str, data_type: &str, dims: &[u64], size| {
        let prefix = layer.map(|layer| format!("blk.{layer}."));
        let name = format!("{}{stem}.weight", prefix.unwrap_or_default());
        tensors.push(TensorRow {
            component: Component::of_gguf_name(&name).to_string(),
            name,
            file: 0,
            offset,
            size,
            dims: dims.to_vec(),
            data_type: data_type.into(),
            layer,
            experts: dims.get(2).map(|&count| count as u32),
        });
        offset += size;
    };
    add(None, "token_embd", "F32", &[32, 100], 12_800);
    for layer in [Some(0), Some(1)] {
        add(layer, "attn_norm", "F32", &[32], 128);
        add(layer, "ffn_up_exps", "F32", &[32, 2, 4], 1024);
        add(layer, "ffn_down_exps", "F32", &[2, 32, 4], 1024);
    }
    add(Some(1), "attn_output", "Q8_0", &[32, 32], 1088);
    add(Some(1), "post_attention_norm", "F32", &[32], 128);
    add(Some(1), "post_attention_norm_2", "F32", &[32], 128);
    let file = ModelFile {
        path: "m.gguf".into(),
        ..ModelFile::default()
    };
    ModelTable {
        files: vec![file],
        tensors,
        ..ModelTable::default()
    }
}

/// A trace in the making, whose parts a test changes at will.
pub struct Tiny {
    pub machine: Machine,
    pub process: Process,
    /// Each has a context of the same number.
    pub models: Vec<ModelTable>,
    /// In place of those.
    pub contexts: Vec<Context>,
    pub loads: Vec<Load>,
    pub steps: Vec<Step>,
    pub memory_bytes_per_second: f64,
    pub ends: bool,
}

impl Default for Tiny {
    fn default() -> Self {
        Self {
            machine: Machine::default(),
            process: Process {
                pid: 77,
                ..Process::default()
            },
            models: vec![table()],
            contexts: Vec::new(),
            loads: Vec::new(),
            steps: Vec::new(),
            memory_bytes_per_second: 20e9,
            ends: true,
        }
    }
}

impl Tiny {
    /// Warm-up, a prompt of three tokens, and two generated ones.
    pub fn usual() -> Self {
        let mut trace = Self::default();
        trace.step(Phase::Warmup, &[(0, 0, [2, 3]), (0, 1, [2, 3])]);
        trace.step(
            Phase::Prompt,
            &[(0, 0, [0, 1]), (0, 1, [0, 2]), (0, 2, [1, 0])],
        );
        trace.step(Phase::Generate, &[(0, 3, [1, 0])]);
        trace.step(Phase::Generate, &[(0, 4, [2, 1])]);
        trace
    }

    /// A token is its sequence, its position and its experts in both layers. Of a prompt, the last
    /// layer routes only the last token. The step begins 50 ns after the call before it returned.
    pub fn step(&mut self, phase: Phase, tokens: &[(u32, u32, [u32; 2])]) -> &mut Step {
        let count = tokens.len() as u32;
        let outputs = if phase == Phase::Generate { count } else { 1 };
        let batch = (0..)
            .zip(tokens)
            .map(|(index, &(sequence, position, _))| Token {
                sequence,
                position,
                output: index >= count - outputs,
            });
        let routing = [(0, 0), (1, count - outputs)].map(|(layer, first)| Routing {
            layer: Some(layer),
            per_token: 2,
            experts: (tokens[first as usize..].iter().flat_map(|token| token.2)).collect(),
            complete: true,
        });
        let (graph, timings) = graph(count.into());
        let time_ns =
            (self.steps.last()).map_or(5000, |last| last.time_ns + last.duration_ns + 300);
        self.steps.push(Step {
            graph: Arc::new(graph),
            timings,
            phase,
            tokens: count,
            outputs,
            prompt_tokens: if phase == Phase::Prompt { count } else { 0 },
            time_ns,
            duration_ns: 1000,
            overhead_ns: Some(250),
            threads: Some(2),
            batch: batch.collect(),
            routing: routing.into(),
            ..Step::default()
        });
        self.steps.last_mut().unwrap()
    }

    pub fn bytes(&self) -> Vec<u8> {
        let run = Invocation {
            machine: self.machine.clone(),
            ..Invocation::default()
        };
        let mut facts = vec![Fact::Run(run), Fact::Process(self.process.clone())];
        facts.extend(self.models.iter().cloned().map(Fact::Model));
        facts.extend(self.contexts.iter().cloned().map(Fact::Context));
        let own = |model| {
            Fact::Context(Context {
                model,
                ..Context::default()
            })
        };
        facts.extend(
            (0..self.models.len() as u32)
                .filter(|_| self.contexts.is_empty())
                .map(own),
        );
        facts.extend(self.loads.iter().cloned().map(Fact::Load));
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        facts.iter().for_each(|fact| writer.fact(fact).unwrap());
        self.steps
            .iter()
            .for_each(|step| writer.step(step).unwrap());
        let speeds = Speeds {
            memory_bytes_per_second: Some(self.memory_bytes_per_second),
            disk_bytes_per_second: Some(2e9),
            ..Speeds::default()
        };
        if self.ends {
            let end = End {
                speeds,
                ..End::default()
            };
            writer.fact(&Fact::End(end)).unwrap();
        }
        writer.flush().unwrap();
        drop(writer);
        bytes
    }
}

/// Applies `change` to every node of `step`, with its timing.
pub fn change_nodes(step: &mut Step, mut change: impl FnMut(&mut Node, &mut Timing)) {
    let nodes = Arc::make_mut(&mut step.graph).nodes.iter_mut();
    (nodes.zip(&mut step.timings)).for_each(|(node, timing)| change(node, timing));
}

pub fn change_weights(step: &mut Step, change: impl Fn(&mut Weight)) {
    change_nodes(step, |node, _| {
        for source in &mut node.sources {
            if let Role::Weight(weight) = &mut source.role {
                change(weight);
            }
        }
    });
}

fn graph(tokens: u64) -> (Graph, Vec<Timing>) {
    let tensors = table().tensors;
    let (mut graph, mut timings, mut end_ns) = (Graph::default(), Vec::new(), 0);
    let mut add = |op: &str, layer: Option<u32>, role, bytes, duration_ns| {
        let mut node = Node {
            op: op.into(),
            backend: "CPU".into(),
            layer,
            routing: layer.filter(|_| op == "MUL_MAT_ID"),
            ..Node::default()
        };
        node.result.name = format!("node_{}", graph.nodes.len());
        let name = match role {
            Role::Weight(weight) => tensors[weight.tensor as usize].name.clone(),
            _ => String::new(),
        };
        node.sources.push(Operand {
            name,
            role,
            bytes,
            ..Operand::default()
        });
        graph.nodes.push(node);
        timings.push(match duration_ns {
            0 => Timing::Fused,
            _ => Timing::Measured {
                start_ns: end_ns,
                duration_ns,
            },
        });
        end_ns += duration_ns;
    };
    let weight = |tensor, extent| {
        Role::Weight(Weight {
            model: 0,
            tensor,
            extent,
            place: Place::Mapped,
        })
    };
    add("GET_ROWS", None, weight(0, Extent::Rows), 128 * tokens, 10);
    for (layer, first) in [(Some(0), 1), (Some(1), 4)] {
        add("RMS_NORM", layer, Role::Activation, 128, 20);
        add("MUL", layer, weight(first, Extent::From(0)), 128, 0);
        add("FLASH_ATTN_EXT", layer, Role::KvCache, 500, 30);
        add(
            "MUL_MAT_ID",
            layer,
            weight(first + 1, Extent::Experts),
            1024,
            100,
        );
        add(
            "MUL_MAT_ID",
            layer,
            weight(first + 2, Extent::Experts),
            1024,
            100,
        );
    }
    add("MUL_MAT", None, weight(0, Extent::From(0)), 12_800, 490);
    (graph, timings)
}
