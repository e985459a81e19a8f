//! The operators that a model runs for a prompt and for a generated token, from its tensor table.
//! They are named, and their parameters spelled, as `bench` has them.

use std::collections::{BTreeMap, BTreeSet};

use tokenroof_llama::kv_cache::CacheLayout;
use tokenroof_llama::settings::Settings;
use tokenroof_llama::usage::generates;
use tokenroof_llama::windows::windows;
use tokenroof_model::{Block, Component, Model, Purpose, Tensor};

/// No real model has as many in any direction, and products of a few such counts stay in a `u64`.
const MOST: u64 = 1 << 21;

/// One case, and how often a step runs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CountedCase {
    /// The parts of the model that run it.
    pub parts: Vec<String>,
    pub operator: &'static str,
    /// Without the types, if all weights are to have one.
    pub arguments: Vec<(&'static str, String)>,
    pub count: u64,
    /// What all its calls took in a traced step.
    pub traced_ns: Option<u64>,
}

impl CountedCase {
    pub(crate) fn once(
        part: impl ToString,
        operator: &'static str,
        arguments: Vec<(&'static str, String)>,
    ) -> Self {
        Self {
            parts: vec![part.to_string()],
            operator,
            arguments,
            count: 1,
            traced_ns: None,
        }
    }

    /// It joins the same case if that is there already.
    pub(crate) fn add_to(mut self, calls: &mut Vec<Self>) {
        let is_same =
            |it: &&mut Self| (it.operator, &it.arguments) == (self.operator, &self.arguments);
        let Some(call) = calls.iter_mut().find(is_same) else {
            return calls.push(self);
        };
        call.count += self.count;
        call.traced_ns = call.traced_ns.zip(self.traced_ns).map(|(a, b)| a + b);
        self.parts.retain(|part| !call.parts.contains(part));
        call.parts.extend(self.parts);
    }
}

#[derive(Clone, Debug)]
pub struct Steps {
    pub prompt: Vec<CountedCase>,
    /// One token, after the prompt.
    pub generation: Vec<CountedCase>,
    pub omissions: BTreeSet<Omission>,
}

/// What is left out, or stood in for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    LatentAttention,
    PromptWindow,
    Weights(BTreeSet<Component>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Underivable {
    #[error("`{0}` is packed, which hides its shape; give the unquantised model, or a GGUF of it")]
    Packed(String),
    #[error(
        "its header does not describe a transformer that generates text; give a language model, \
         and for safetensors keep its config.json beside it"
    )]
    NoTransformer,
}

pub fn steps(model: &Model, tokens: u64) -> Result<Steps, Underivable> {
    if let Some(tensor) = model.tensors().iter().find(hides_its_shape) {
        return Err(Underivable::Packed(tensor.name.clone()));
    }
    let derive = |tokens, cached| Step::of(model, tokens, cached).ok_or(Underivable::NoTransformer);
    let prompt = derive(tokens.min(MOST), 0)?;
    Ok(Steps {
        prompt: prompt.calls,
        generation: derive(1, tokens.min(MOST))?.calls,
        omissions: prompt.omissions,
    })
}

fn hides_its_shape(tensor: &&Tensor) -> bool {
    let in_words = matches!(&*tensor.data_type.to_string(), "U8" | "U32" | "I32");
    let ends = ["weight", "_packed", "_blocks"];
    in_words && tensor.layer.is_some() && ends.iter().any(|end| tensor.name.ends_with(end))
}

/// A tensor that an operator runs on, as opposed to a bias or a quantiser's scale.
struct Weight<'a> {
    component: Component,
    dims: &'a [u64],
    has_bias: bool,
}

impl Weight<'_> {
    fn elements(&self) -> u64 {
        self.dims.iter().copied().fold(1, u64::saturating_mul)
    }

    /// `None` for a weight of a tower.
    fn role(&self) -> Option<(Block, Purpose)> {
        let role = (self.component.block(), self.component.purpose());
        self.component.tower().is_none().then_some(role)
    }

    fn is_in(&self, block: Block) -> bool {
        self.role().is_some_and(|(own, _)| own == block)
    }
}

fn find<'a>(weights: &'a [Weight], block: Block, purpose: Purpose) -> Option<&'a Weight<'a>> {
    let role = Some((block, purpose));
    weights.iter().find(|weight| weight.role() == role)
}

fn by_layer(model: &Model) -> BTreeMap<Option<u32>, Vec<Weight<'_>>> {
    let names = model.tensors().iter().map(|tensor| &tensor.name);
    let biased: BTreeSet<_> = names.filter_map(|name| name.strip_suffix("bias")).collect();
    let mut layers = BTreeMap::<_, Vec<_>>::new();
    for tensor in model.tensors() {
        let stem = tensor.name.strip_suffix("weight");
        let is_weight = stem.is_some() || (tensor.dims.len() == 3 && tensor.name.ends_with("proj"));
        if is_weight && tensor.dims.iter().all(is_sane) {
            layers.entry(tensor.layer).or_default().push(Weight {
                component: tensor.component,
                dims: &tensor.dims,
                has_bias: stem.is_some_and(|stem| biased.contains(stem)),
            });
        }
    }
    layers
}

fn is_sane(count: &u64) -> bool {
    (1..=MOST).contains(count)
}

struct Step<'a> {
    settings: Settings<'a>,
    tokens: u64,
    cached: u64,
    width: u64,
    calls: Vec<CountedCase>,
    omissions: BTreeSet<Omission>,
}

macro_rules! arguments {
    ($($name:ident = $value:expr),* $(,)?) => { vec![$((stringify!($name), $value.to_string())),*] };
}

pub(crate) use arguments;

impl<'a> Step<'a> {
    fn of(model: &'a Model, tokens: u64, cached: u64) -> Option<Self> {
        CacheLayout::of(model).filter(|_| generates(model))?;
        let layers = by_layer(model);
        let outside = layers.get(&None)?;
        let table = find(outside, Block::Embeddings, Purpose::Tokens)?;
        let &[width, vocabulary] = table.dims else {
            return None;
        };
        let mut step = Self {
            settings: Settings::of(model),
            tokens,
            cached,
            width,
            calls: Vec::new(),
            omissions: BTreeSet::new(),
        };
        // Only as many rows as are looked up, or a large table would take memory for nothing.
        step.pick_rows(table.component, "embedding", vocabulary.min(tokens), tokens);
        let rotates = find(outside, Block::Embeddings, Purpose::Positions).is_none();
        let windows = windows(&step.settings);
        let mut left_out = BTreeSet::new();
        for layer in 0..step.settings.layers()? {
            let weights = layers.get(&Some(layer))?;
            for weight in weights {
                if !step.apply(weight, weights) && weight.dims.len() > 1 {
                    left_out.insert(weight.component);
                }
            }
            let window = windows.as_ref().and_then(|all| all[layer as usize]);
            step.attention(layer, weights, window.unwrap_or(u64::MAX), rotates)?;
            step.experts(weights)?;
            step.feed_forward(weights, Block::FeedForward, "FFN Activation");
            step.feed_forward(weights, Block::SharedExpert, "Shared Expert Activation");
        }
        if let Some(norm) = find(outside, Block::Output, Purpose::Norm) {
            step.apply(norm, &[]);
        }
        let output = find(outside, Block::Output, Purpose::Projection).unwrap_or(table);
        let sides = [tokens, width, output.elements() / width];
        step.product(Component::OUTPUT_PROJECTION, 1, sides);
        if !left_out.is_empty() {
            step.omissions.insert(Omission::Weights(left_out));
        }
        Some(step)
    }

    /// Adds the operator that reads `weight`, and says whether there is one.
    fn apply(&mut self, weight: &Weight, layer: &[Weight]) -> bool {
        use Block::*;

        let (block, purpose) = match weight.role() {
            Some((Experts, _) | (Mixture, Purpose::Router | Purpose::Rows)) => return true,
            Some(role @ (Attention | LatentAttention | StateSpace | Output, _)) => role,
            Some(role @ (FeedForward | Mixture | SharedExpert, _)) => role,
            _ => return false,
        };
        match *weight.dims {
            [len] if weight.component.is_norm() => {
                // It may be one head long, and then runs on each head.
                let projection = match purpose {
                    Purpose::QueryNorm if len < self.width => find(layer, block, Purpose::Query),
                    Purpose::KeyNorm if len < self.width => find(layer, block, Purpose::Key),
                    _ => None,
                };
                let heads = projection.map_or(1, |it| it.elements() / self.width / len);
                let operator = if weight.has_bias {
                    "layer_norm"
                } else {
                    "rms_norm"
                };
                let rows = self.tokens * heads.clamp(1, MOST);
                self.on_rows(weight.component, operator, rows, len);
            }
            [first, second] if !matches!(purpose, Purpose::Convolution | Purpose::State) => {
                // GPT-2 stores its matrices the other way round.
                let (reads_width, gives_width) = (first == self.width, second == self.width);
                let is_turned = match (block, purpose) {
                    (Attention, Purpose::Projection) | (FeedForward, Purpose::Down) => reads_width,
                    (Attention, Purpose::Fused) | (FeedForward, Purpose::Up) => gives_width,
                    _ => false,
                };
                let sides = match is_turned {
                    true => [self.tokens, second, first],
                    false => [self.tokens, first, second],
                };
                self.product(weight.component, 1, sides);
            }
            _ => return false,
        }
        true
    }

    fn attention(
        &mut self,
        layer: u32,
        weights: &[Weight],
        window: u64,
        rotates: bool,
    ) -> Option<()> {
        if find(weights, Block::StateSpace, Purpose::Projection).is_some() {
            self.add_residual();
        }
        let Some(output) = find(weights, Block::Attention, Purpose::Projection) else {
            return Some(());
        };
        let heads = self.settings.heads().at(layer).filter(is_sane)?;
        let head_dim = Some(output.elements() / self.width / heads).filter(is_sane)?;
        if weights.iter().any(|it| it.is_in(Block::LatentAttention)) {
            self.omissions.insert(Omission::LatentAttention);
        }
        if self.tokens > window {
            self.omissions.insert(Omission::PromptWindow);
        }
        let batch = arguments!(
            mode = if self.cached > 0 { "decode" } else { "prefill" },
            q_seq_len = self.tokens,
            cache_len = self.cached.min(window),
            q_head_num = heads,
            kv_head_num = self.settings.kv_heads().at(layer).filter(is_sane)?,
            head_dim = head_dim,
        );
        let rotated = self.settings.rotated(head_dim);
        if rotates && rotated > 0 {
            let arguments = [batch.clone(), arguments!(rope_dim = rotated)].concat();
            self.call("RoPE", "rotary_embedding", 1, arguments);
        }
        self.call("KV Cache", "store_kv_cache", 1, batch.clone());
        self.call("Attention", "flash_attention", 1, batch);
        self.add_residual();
        Some(())
    }

    fn feed_forward(&mut self, weights: &[Weight], block: Block, activation: &str) {
        let inner = |purpose| Some(find(weights, block, purpose)?.elements() / self.width);
        let Some(down) = inner(Purpose::Down) else {
            return;
        };
        if inner(Purpose::Gate).is_some() || inner(Purpose::Up) == Some(2 * down) {
            self.swiglu(activation, self.tokens, down);
        } else {
            self.on_rows(activation, "gelu", self.tokens, down);
        }
        self.add_residual();
    }

    /// The tokens' choices are spread evenly over the experts. Gathering adds the residual.
    fn experts(&mut self, weights: &[Weight]) -> Option<()> {
        let is_matrix = |weight: &&Weight| weight.is_in(Block::Experts) && weight.dims.len() > 1;
        let matrices = weights.iter().filter(is_matrix);
        let elements = matrices.map(Weight::elements).fold(0, u64::saturating_add);
        if elements == 0 {
            return Some(());
        }
        let shape = self.settings.shape();
        let experts = shape.experts.filter(is_sane)?;
        let chosen = shape.experts_used.filter(|&count| count <= experts)?;
        let (tokens, rows, width) = (self.tokens, self.tokens * chosen, self.width);
        // A gate, an up and a down projection, however they are packed.
        let (inner, busy) = (elements / experts / width / 3, experts.min(rows));
        let each = (rows + busy / 2) / busy;
        let gating = arguments!(
            num_tokens = tokens,
            hidden_size = width,
            num_experts = experts
        );
        self.call("MoE Router", "moe_gating_gemm", 1, gating);
        let choice = arguments!(num_tokens = tokens, num_experts = experts, topk = chosen);
        self.call("MoE Router", "moe_softmax_topk", 1, choice.clone());
        self.pick_rows("MoE Dispatch", "index_select", tokens, rows);
        self.product("MoE Experts Gate", busy, [each, width, inner]);
        self.product("MoE Experts Up", busy, [each, width, inner]);
        self.swiglu("MoE Experts Activation", rows, inner);
        self.product("MoE Experts Down", busy, [each, inner, width]);
        let one_device = arguments!(world_size = 1, ep_size = 1);
        let gather = [arguments!(hidden_size = width), choice, one_device].concat();
        self.call("MoE Combine", "moe_gather", 1, gather);
        Some(())
    }

    fn add_residual(&mut self) {
        self.on_rows("Residual", "add", self.tokens, self.width);
    }

    fn on_rows(&mut self, part: impl ToString, operator: &'static str, rows: u64, len: u64) {
        let arguments = arguments!(batch_size = rows, dim_size = len);
        self.call(part, operator, 1, arguments);
    }

    fn pick_rows(&mut self, part: impl ToString, operator: &'static str, from: u64, to: u64) {
        let arguments = arguments!(
            src_batch_size = from,
            dst_batch_size = to,
            dim_size = self.width
        );
        self.call(part, operator, 1, arguments);
    }

    fn swiglu(&mut self, part: &str, rows: u64, inner: u64) {
        let arguments = arguments!(num_tokens = rows, hidden_size = inner);
        self.call(part, "swiglu", 1, arguments);
    }

    fn product(&mut self, part: impl ToString, count: u64, [rows, depth, columns]: [u64; 3]) {
        let arguments = arguments!(M = rows, K = depth, N = columns, transpose_b = true);
        self.call(part, "gemm", count, arguments);
    }

    fn call(
        &mut self,
        part: impl ToString,
        operator: &'static str,
        count: u64,
        arguments: Vec<(&'static str, String)>,
    ) {
        let once = CountedCase::once(part, operator, arguments);
        CountedCase { count, ..once }.add_to(&mut self.calls);
    }
}
