//! The operators that a model runs for a prompt and for a generated token, from its tensor table.
//! They are named, and their parameters spelled, as `bench` has them.

use std::collections::{BTreeMap, BTreeSet};

use tokenroof_model::{Model, Tensor, Value};

use super::kv_cache::{KvTypes, kv_cache};
use super::settings::{EXPERTS, EXPERTS_USED, HEADS, Name, Settings};
use super::windows::Windows;

const ROTATED: Name = Name("rope.dimension_count", &["rotary_dim"]);
const ROTATED_SHARE: Name = Name("", &["partial_rotary_factor"]);
/// No real model has as many in any direction, and products of a few such counts stay in a `u64`.
const MOST: u64 = 1 << 21;

/// One case, and how often a step runs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// The parts of the model that run it.
    pub parts: Vec<String>,
    pub operator: &'static str,
    /// All but the types.
    pub arguments: Vec<(&'static str, String)>,
    pub count: u64,
}

#[derive(Clone, Debug)]
pub struct Steps {
    pub prompt: Vec<Call>,
    /// One token, after the prompt.
    pub generation: Vec<Call>,
    /// What is left out, or stood in for.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Underivable(String);

pub fn steps(model: &Model, tokens: u64) -> Result<Steps, Underivable> {
    if let Some(tensor) = model
        .tensors()
        .iter()
        .find(|tensor| hides_its_shape(tensor))
    {
        return Err(Underivable(format!(
            "`{}` is packed, which hides its shape; give the unquantised model, or a GGUF of it",
            tensor.name
        )));
    }
    let derive = |tokens, cached| {
        let mut step = Step {
            model,
            settings: Settings::of(model),
            tokens,
            cached,
            calls: Vec::new(),
            notes: BTreeSet::new(),
        };
        kv_cache(model, 1, KvTypes::default())?;
        step.whole_model().map(|()| step)
    };
    let (prompt, generation) = derive(tokens.min(MOST), 0)
        .zip(derive(1, tokens.min(MOST)))
        .ok_or_else(|| {
            Underivable(
                "its header does not describe a transformer that generates text; \
             give a language model, and for safetensors keep its config.json beside it"
                    .to_owned(),
            )
        })?;
    Ok(Steps {
        prompt: prompt.calls,
        generation: generation.calls,
        notes: prompt.notes.into_iter().collect(),
    })
}

fn hides_its_shape(tensor: &Tensor) -> bool {
    let in_words = ["U8", "U32", "I32"]
        .iter()
        .any(|name| tensor.data_type.to_string().eq_ignore_ascii_case(name));
    in_words
        && tensor.layer.is_some()
        && ["weight", "_packed", "_blocks"]
            .iter()
            .any(|end| tensor.name.ends_with(end))
}

/// A tensor that an operator runs on, as opposed to a bias or a quantiser's scale.
struct Weight<'a> {
    label: String,
    dims: &'a [u64],
    has_bias: bool,
}

impl Weight<'_> {
    fn elements(&self) -> u64 {
        self.dims
            .iter()
            .fold(1, |count, &size| count.saturating_mul(size))
    }
}

fn find<'a>(weights: &'a [Weight], label: &str) -> Option<&'a Weight<'a>> {
    weights.iter().find(|weight| weight.label == label)
}

fn by_layer(model: &Model) -> BTreeMap<Option<u32>, Vec<Weight<'_>>> {
    let stems = model
        .tensors()
        .iter()
        .filter_map(|tensor| tensor.name.strip_suffix("bias"));
    let biased: BTreeSet<&str> = stems.collect();
    let mut layers = BTreeMap::<_, Vec<_>>::new();
    for tensor in model.tensors() {
        let stem = tensor.name.strip_suffix("weight");
        let is_weight = stem.is_some() || (tensor.dims.len() == 3 && tensor.name.ends_with("proj"));
        if is_weight && tensor.dims.iter().all(|size| (1..=MOST).contains(size)) {
            layers.entry(tensor.layer).or_default().push(Weight {
                label: tensor.component.to_string(),
                dims: &tensor.dims,
                has_bias: stem.is_some_and(|stem| biased.contains(stem)),
            });
        }
    }
    layers
}

struct Step<'a> {
    model: &'a Model,
    settings: Settings<'a>,
    tokens: u64,
    cached: u64,
    calls: Vec<Call>,
    notes: BTreeSet<String>,
}

macro_rules! arguments {
    ($($name:ident = $value:expr),* $(,)?) => { vec![$((stringify!($name), $value.to_string())),*] };
}

impl Step<'_> {
    fn whole_model(&mut self) -> Option<()> {
        let layers = by_layer(self.model);
        let outside = layers.get(&None)?;
        let table = find(outside, "Token Embeddings")?;
        let &[width, vocabulary] = table.dims else {
            return None;
        };
        // Only as many rows as are looked up, or a large table would take memory for nothing.
        let lookup = arguments!(
            src_batch_size = vocabulary.min(self.tokens),
            dst_batch_size = self.tokens,
            dim_size = width
        );
        self.call("Token Embeddings", "embedding", 1, lookup);
        let rotates = find(outside, "Position Embeddings").is_none();
        let mut left_out = BTreeSet::new();
        for layer in 0..self.settings.layers()? {
            let weights = layers.get(&Some(layer))?;
            for weight in weights {
                if !self.apply(weight, weights, width) && weight.dims.len() > 1 {
                    left_out.insert(
                        weight
                            .label
                            .split(' ')
                            .next()
                            .unwrap_or_default()
                            .to_owned(),
                    );
                }
            }
            self.attention(layer, weights, width, rotates)?;
            self.experts(weights, width)?;
            self.feed_forward(weights, width);
        }
        if let Some(norm) = find(outside, "Output Norm") {
            self.apply(norm, &[], width);
        }
        let vocabulary = find(outside, "Output Projection")
            .map_or(vocabulary, |output| output.elements() / width);
        self.product("Output Projection", 1, [self.tokens, width, vocabulary]);
        if !left_out.is_empty() {
            let names = Vec::from_iter(left_out).join(", ");
            self.notes.insert(format!(
                "These kinds of weights are left out, with their operators: {names}."
            ));
        }
        Some(())
    }

    /// Adds the operator that reads `weight`, and says whether there is one.
    fn apply(&mut self, weight: &Weight, layer: &[Weight], width: u64) -> bool {
        let label = weight.label.as_str();
        if label.starts_with("MoE Expert") || label == "MoE Router" {
            return true;
        }
        let families = [
            "Attention",
            "FFN",
            "Post FFN",
            "MLA",
            "MoE",
            "Shared Expert",
            "SSM",
            "Output",
        ];
        if !families.iter().any(|family| label.starts_with(family)) {
            return false;
        }
        match *weight.dims {
            [len] if label.ends_with("Norm") => {
                // It may be one head long, and then runs on each head.
                let projection = label
                    .strip_suffix(" Norm")
                    .filter(|_| len < width)
                    .and_then(|label| find(layer, label));
                let rows = self.tokens
                    * projection.map_or(1, |projection| {
                        (projection.elements() / width / len).clamp(1, MOST)
                    });
                let operator = if weight.has_bias {
                    "layer_norm"
                } else {
                    "rms_norm"
                };
                self.call(
                    label,
                    operator,
                    1,
                    arguments!(batch_size = rows, dim_size = len),
                );
            }
            [_, _] if !label.ends_with("Convolution") && label != "SSM State" => {
                let (depth, columns) = sides(weight, width);
                self.product(label, 1, [self.tokens, depth, columns]);
            }
            _ => return false,
        }
        true
    }

    fn attention(
        &mut self,
        layer: u32,
        weights: &[Weight],
        width: u64,
        rotates: bool,
    ) -> Option<()> {
        if find(weights, "SSM Output").is_some() {
            self.add_residual(width);
        }
        let Some(output) = find(weights, "Attention Output") else {
            return Some(());
        };
        let sane = |count: &u64| (1..=MOST).contains(count);
        let heads = self.settings.per_layer(HEADS).at(layer).filter(sane)?;
        let kv_heads = self.settings.kv_heads().at(layer).filter(sane)?;
        let head_dim = Some(output.elements() / width / heads).filter(sane)?;
        if weights.iter().any(|weight| weight.label.starts_with("MLA")) {
            self.notes
                .insert("Latent attention is timed as ordinary attention.".to_owned());
        }
        let window = Windows::of(&self.settings).at(layer).unwrap_or(u64::MAX);
        if self.tokens > window {
            self.notes
                .insert("The prompt's attention is timed without its sliding window.".to_owned());
        }
        let mode = if self.cached == 0 {
            "prefill"
        } else {
            "decode"
        };
        let batch = arguments!(
            mode = mode,
            q_seq_len = self.tokens,
            cache_len = self.cached.min(window),
            q_head_num = heads,
            kv_head_num = kv_heads,
            head_dim = head_dim,
        );
        let by_share = match self.settings.value(ROTATED_SHARE) {
            Some(Value::F64(share)) => (head_dim as f64 * share) as u64,
            _ => head_dim,
        };
        let rotated = self
            .settings
            .positive(ROTATED)
            .unwrap_or(by_share)
            .min(head_dim)
            / 2
            * 2;
        if rotates && rotated > 0 {
            self.call(
                "RoPE",
                "rotary_embedding",
                1,
                [batch.clone(), arguments!(rope_dim = rotated)].concat(),
            );
        }
        self.call("KV Cache", "store_kv_cache", 1, batch.clone());
        self.call("Attention", "flash_attention", 1, batch);
        self.add_residual(width);
        Some(())
    }

    fn feed_forward(&mut self, weights: &[Weight], width: u64) {
        for network in ["FFN", "Shared Expert"] {
            let inner =
                |part: &str| Some(find(weights, &format!("{network} {part}"))?.elements() / width);
            let Some(down) = inner("Down") else { continue };
            let part = format!("{network} Activation");
            if inner("Gate").is_some() || inner("Up") == Some(2 * down) {
                self.call(
                    &part,
                    "swiglu",
                    1,
                    arguments!(num_tokens = self.tokens, hidden_size = down),
                );
            } else {
                self.call(
                    &part,
                    "gelu",
                    1,
                    arguments!(batch_size = self.tokens, dim_size = down),
                );
            }
            self.add_residual(width);
        }
    }

    /// The tokens' choices are spread evenly over the experts. Gathering adds the residual.
    fn experts(&mut self, weights: &[Weight], width: u64) -> Option<()> {
        let matrices = weights
            .iter()
            .filter(|weight| weight.label.starts_with("MoE Expert") && weight.dims.len() > 1);
        let elements = matrices.map(Weight::elements).fold(0, u64::saturating_add);
        if elements == 0 {
            return Some(());
        }
        let experts = self
            .settings
            .positive(EXPERTS)
            .filter(|&count| count <= MOST)?;
        let chosen = self
            .settings
            .positive(EXPERTS_USED)
            .filter(|&count| count <= experts)?;
        let (tokens, rows) = (self.tokens, self.tokens * chosen);
        // A gate, an up and a down projection, however they are packed.
        let (inner, busy) = (elements / experts / width / 3, experts.min(rows));
        let each = (rows + busy / 2) / busy;
        self.call(
            "MoE Router",
            "moe_gating_gemm",
            1,
            arguments!(
                num_tokens = tokens,
                hidden_size = width,
                num_experts = experts
            ),
        );
        self.call(
            "MoE Router",
            "moe_softmax_topk",
            1,
            arguments!(num_tokens = tokens, num_experts = experts, topk = chosen),
        );
        self.call(
            "MoE Dispatch",
            "index_select",
            1,
            arguments!(
                src_batch_size = tokens,
                dst_batch_size = rows,
                dim_size = width
            ),
        );
        self.product("MoE Experts Gate", busy, [each, width, inner]);
        self.product("MoE Experts Up", busy, [each, width, inner]);
        self.call(
            "MoE Experts Activation",
            "swiglu",
            1,
            arguments!(num_tokens = rows, hidden_size = inner),
        );
        self.product("MoE Experts Down", busy, [each, inner, width]);
        let gather = arguments!(
            hidden_size = width,
            num_tokens = tokens,
            num_experts = experts,
            topk = chosen,
            world_size = 1,
            ep_size = 1
        );
        self.call("MoE Combine", "moe_gather", 1, gather);
        Some(())
    }

    fn add_residual(&mut self, width: u64) {
        self.call(
            "Residual",
            "add",
            1,
            arguments!(batch_size = self.tokens, dim_size = width),
        );
    }

    fn product(&mut self, part: &str, count: u64, [rows, depth, columns]: [u64; 3]) {
        self.call(
            part,
            "gemm",
            count,
            arguments!(M = rows, K = depth, N = columns, transpose_b = true),
        );
    }

    fn call(
        &mut self,
        part: &str,
        operator: &'static str,
        count: u64,
        arguments: Vec<(&'static str, String)>,
    ) {
        let same = |call: &&mut Call| call.operator == operator && call.arguments == arguments;
        let Some(call) = self.calls.iter_mut().find(same) else {
            return self.calls.push(Call {
                parts: vec![part.to_owned()],
                operator,
                arguments,
                count,
            });
        };
        call.count += count;
        if !call.parts.iter().any(|known| known == part) {
            call.parts.push(part.to_owned());
        }
    }
}

/// A matrix's inputs and outputs. GPT-2 stores its matrices the other way round.
fn sides(weight: &Weight, width: u64) -> (u64, u64) {
    let (first, second) = (weight.dims[0], weight.dims[1]);
    let ends_in_width = ["Attention Output", "FFN Down"].contains(&weight.label.as_str());
    let starts_in_width = ["Attention QKV", "FFN Up"].contains(&weight.label.as_str());
    if (ends_in_width && first == width) || (starts_in_width && second == width) {
        (second, first)
    } else {
        (first, second)
    }
}
