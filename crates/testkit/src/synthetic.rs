//! A made-up trace of a mixture of experts, for tests and benchmarks. It says so in a notice.

use std::io::{self, Write};
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokenroof_trace::{
    Context, End, Extent, Fact, Graph, Info, ModelFile, ModelTable, Node, Operand, Phase, Place,
    Process, Role, Routing, Speeds, Step, TensorRow, Timing, Token, Weight, Writer,
};

const WIDTH: u64 = 1024;
const VOCABULARY: u64 = 32_768;
/// llama.cpp pads the KV length, so the graph changes only this often.
const KV_PADDING: u32 = 256;
const CONTEXT_LENGTH: u32 = 4096;
/// With these, a layer has as many nodes as a real one.
const NODES_WITHOUT_WEIGHTS: usize = 26;
const BYTES_PER_NS: u64 = 20;

/// A one-token prompt, then generation. The default has the shape of a 1.3B model.
#[derive(Clone, Copy, Debug)]
pub struct Synthetic {
    pub layers: u32,
    pub experts: u32,
    pub experts_per_token: u32,
    pub generated_tokens: u32,
    pub seed: u64,
}

impl Default for Synthetic {
    fn default() -> Self {
        Self {
            layers: 24,
            experts: 32,
            experts_per_token: 8,
            generated_tokens: 100,
            seed: 1,
        }
    }
}

impl Synthetic {
    pub fn write(self, out: impl Write) -> io::Result<()> {
        let mut writer = Writer::new(out)?;
        self.facts().iter().try_for_each(|fact| writer.fact(fact))?;
        let mut time_ns = 0;
        for step in self.steps() {
            time_ns = step.time_ns + step.duration_ns;
            writer.step(&step)?;
        }
        let speeds = Speeds {
            memory_bytes_per_second: Some(40e9),
            disk_bytes_per_second: Some(2e9),
            disk_scattered_bytes_per_second: Some(1e9),
            disk_latency_ns: Some(100e3),
            ..Speeds::default()
        };
        writer.fact(&Fact::End(End {
            time_ns,
            exit_code: Some(0),
            signal: None,
            speeds,
        }))?;
        writer.flush()
    }

    /// What comes before the steps.
    pub fn facts(self) -> Vec<Fact> {
        vec![
            Fact::Notice("this trace is synthetic: nothing in it was measured".into()),
            Fact::Process(Process::default()),
            Fact::Model(self.model()),
            Fact::Context(Context {
                length: Some(CONTEXT_LENGTH),
                ..Context::default()
            }),
        ]
    }

    pub fn steps(self) -> impl Iterator<Item = Step> {
        let mut info = Info::default();
        self.facts().into_iter().for_each(|fact| info.add(fact));
        let mut random = SmallRng::seed_from_u64(self.seed);
        let mut graph = Arc::default();
        let mut time_ns = 0;
        (0..=self.generated_tokens).map(move |index| {
            let position = index % CONTEXT_LENGTH;
            if position.is_multiple_of(KV_PADDING) {
                graph = Arc::new(graph_of(&info.models[0], position + KV_PADDING));
            }
            let mut step = Step {
                graph: Arc::clone(&graph),
                phase: if index == 0 {
                    Phase::Prompt
                } else {
                    Phase::Generate
                },
                tokens: 1,
                outputs: 1,
                prompt_tokens: (index == 0).into(),
                time_ns,
                threads: Some(2),
                batch: vec![Token {
                    sequence: 0,
                    position,
                    output: true,
                }],
                routing: (0..self.layers)
                    .map(|layer| self.route(layer, &mut random))
                    .collect(),
                ..Step::default()
            };
            for node in &graph.nodes {
                let mut bytes: u64 = node.sources.iter().map(|source| source.bytes).sum();
                if node.routing.is_some() {
                    bytes = bytes * u64::from(self.experts_per_token) / u64::from(self.experts);
                }
                let duration_ns = bytes / BYTES_PER_NS + random.random_range(500..1500);
                step.timings.push(Timing::Measured {
                    start_ns: step.duration_ns,
                    duration_ns,
                });
                step.duration_ns += duration_ns;
            }
            time_ns += step.duration_ns + 200_000;
            step
        })
    }

    /// Some experts are hotter than others, and which ones differs by layer.
    fn route(self, layer: u32, random: &mut SmallRng) -> Routing {
        let per_token = self.experts_per_token.min(self.experts);
        let mut experts = Vec::new();
        while experts.len() < per_token as usize {
            let rank = (random.random::<f64>().powi(2) * f64::from(self.experts)) as u32;
            let expert = (rank + 5 * layer) % self.experts;
            if !experts.contains(&expert) {
                experts.push(expert);
            }
        }
        Routing {
            layer: Some(layer),
            per_token,
            experts,
            complete: true,
        }
    }

    fn model(self) -> ModelTable {
        let mut tensors = Vec::new();
        let mut offset = 4096;
        let mut add = |layer: Option<u32>, stem: &str, component: &str, dims: &[u64]| {
            let size = 2 * dims.iter().product::<u64>();
            let prefix = layer
                .map(|layer| format!("blk.{layer}."))
                .unwrap_or_default();
            tensors.push(TensorRow {
                name: format!("{prefix}{stem}.weight"),
                file: 0,
                offset,
                size,
                dims: dims.to_vec(),
                data_type: "F16".into(),
                layer,
                component: component.into(),
                experts: dims.get(2).map(|_| self.experts),
            });
            offset += size;
        };
        let experts = self.experts.into();
        add(None, "token_embd", "Token Embeddings", &[WIDTH, VOCABULARY]);
        for layer in (0..self.layers).map(Some) {
            add(layer, "attn_q", "Attention Q", &[WIDTH, WIDTH]);
            add(layer, "attn_k", "Attention K", &[WIDTH, WIDTH / 2]);
            add(layer, "attn_v", "Attention V", &[WIDTH, WIDTH / 2]);
            add(layer, "attn_output", "Attention Output", &[WIDTH, WIDTH]);
            add(layer, "ffn_gate_inp", "MoE Router", &[WIDTH, experts]);
            add(
                layer,
                "ffn_gate_exps",
                "MoE Experts Gate",
                &[WIDTH, WIDTH / 8, experts],
            );
            add(
                layer,
                "ffn_up_exps",
                "MoE Experts Up",
                &[WIDTH, WIDTH / 8, experts],
            );
            add(
                layer,
                "ffn_down_exps",
                "MoE Experts Down",
                &[WIDTH / 8, WIDTH, experts],
            );
        }
        add(None, "output", "Output Projection", &[WIDTH, VOCABULARY]);
        ModelTable {
            name: Some("Synthetic".into()),
            architecture: None,
            files: vec![ModelFile {
                path: "synthetic.gguf".into(),
                len: Some(offset),
                readahead_bytes: None,
            }],
            tensors,
        }
    }
}

fn graph_of(model: &ModelTable, kv_length: u32) -> Graph {
    let operand = |name: &str, rows: u64, role| Operand {
        name: name.into(),
        data_type: "F16".into(),
        dims: [WIDTH, rows, 1, 1],
        bytes: 2 * WIDTH * rows,
        role,
    };
    let mut nodes = Vec::new();
    for (index, tensor) in (0..).zip(&model.tensors) {
        let node = |op: &str, source| Node {
            op: op.into(),
            backend: "CPU".into(),
            layer: tensor.layer,
            result: operand(
                &format!("{}-{index}", op.to_lowercase()),
                1,
                Role::Activation,
            ),
            sources: vec![source, operand("input", 1, Role::Activation)],
            routing: tensor.layer.filter(|_| op == "MUL_MAT_ID"),
            params: Vec::new(),
        };
        let (op, extent, bytes) = match tensor.experts {
            _ if index == 0 => ("GET_ROWS", Extent::Rows, 2 * WIDTH),
            Some(_) => ("MUL_MAT_ID", Extent::Experts, tensor.size),
            None => ("MUL_MAT", Extent::From(0), tensor.size),
        };
        let role = Role::Weight(Weight {
            model: 0,
            tensor: index,
            extent,
            place: Place::Mapped,
        });
        let dims = std::array::from_fn(|axis| tensor.dims.get(axis).copied().unwrap_or(1));
        nodes.push(node(
            op,
            Operand {
                dims,
                bytes,
                ..operand(&tensor.name, 1, role)
            },
        ));
        if tensor.component == "Attention V" {
            nodes.push(node(
                "FLASH_ATTN_EXT",
                operand("cache", kv_length.into(), Role::KvCache),
            ));
            let small = node("ADD", operand("residual", 1, Role::Activation));
            nodes.extend(std::iter::repeat_n(small, NODES_WITHOUT_WEIGHTS));
        }
    }
    Graph { nodes }
}
