//! A model's parameters and bytes: in all, and by layer, component and type.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use tokenroof_model::{Model, Tensor};

use super::settings::{CONTEXT, EXPERTS, EXPERTS_USED, HEADS, Name, Settings, WIDTH};
use super::usage::{self, TensorUse};

const LARGEST: usize = 10;
const TOWERS: [&str; 8] = [
    "Vision SAM",
    "Vision",
    "Audio Generator",
    "Audio Codec",
    "Audio Speaker",
    "Audio",
    "Encoder",
    "Decoder",
];

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub name: Option<String>,
    pub architecture: Option<String>,
    pub shape: Shape,
    #[serde(rename = "tensor_count")]
    pub tensors: u64,
    pub size_bytes: u64,
    pub parameters: u64,
    pub bits_per_weight: Option<f64>,
    /// `None`, like `bytes_per_token`, if the model makes no tokens or does not say enough.
    pub active_parameters: Option<u64>,
    /// The bytes of weights that one generated token reads.
    pub bytes_per_token: Option<u64>,
    /// In order, beginning with what lies outside the layers.
    pub layers: Vec<Layer>,
    /// The largest first, like `types`.
    pub components: Vec<Group>,
    pub types: Vec<Group>,
    pub largest_tensors: Vec<Large>,
    /// Why a figure is missing or in doubt.
    pub notes: Vec<String>,
}

/// What the metadata says of the network. Where layers differ, the largest.
#[derive(Clone, Debug, Serialize)]
pub struct Shape {
    pub layers: Option<u32>,
    pub width: Option<u64>,
    pub heads: Option<u64>,
    pub kv_heads: Option<u64>,
    pub experts: Option<u64>,
    pub experts_used: Option<u64>,
    pub trained_context: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Totals {
    #[serde(rename = "tensor_count")]
    pub tensors: u64,
    pub parameters: u64,
    pub size_bytes: u64,
    /// The part of `size_bytes` that is routed experts.
    pub expert_bytes: u64,
    pub bytes_per_token: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Layer {
    /// A stack of layers beside the main one, such as `Vision`.
    pub tower: Option<&'static str>,
    /// -1 for what lies outside the layers.
    pub layer_id: i64,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub name: String,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Clone, Debug, Serialize)]
pub struct Large {
    pub tensor_name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    pub dims: Vec<u64>,
    pub size_bytes: u64,
}

impl Totals {
    pub fn bits_per_weight(&self) -> Option<f64> {
        (self.parameters > 0).then(|| 8.0 * self.size_bytes as f64 / self.parameters as f64)
    }

    fn add(&mut self, tensor: &Tensor, parameters: u64, bytes_per_token: Option<u64>) {
        self.tensors += 1;
        self.parameters = self.parameters.saturating_add(parameters);
        self.size_bytes = self.size_bytes.saturating_add(tensor.size);
        if tensor.packs_experts() || tensor.component.expert().is_some() {
            self.expert_bytes = self.expert_bytes.saturating_add(tensor.size);
        }
        let so_far = self.bytes_per_token.unwrap_or(0);
        self.bytes_per_token = bytes_per_token.map(|bytes| bytes.saturating_add(so_far));
    }
}

pub fn summarize(model: &Model) -> Summary {
    let settings = Settings::of(model);
    let shape = shape(&settings);
    let uses = usage::tensor_uses(model);
    let no_reads = why_reads_are_unknown(model, &shape);
    let reads_known = no_reads.is_none();

    let mut all = Totals::default();
    let mut layers = BTreeMap::<_, Totals>::new();
    let (mut components, mut types) = (BTreeMap::new(), BTreeMap::new());
    for (tensor, usage) in model.tensors().iter().zip(&uses) {
        let label = tensor.component.to_string();
        let tower = TOWERS.into_iter().find(|tower| label.starts_with(tower));
        let groups = [
            &mut all,
            layers.entry((tower, tensor.layer)).or_default(),
            components
                .entry(all_experts_as_one(label, tensor))
                .or_default(),
            types.entry(tensor.data_type.to_string()).or_default(),
        ];
        for totals in groups {
            totals.add(
                tensor,
                usage.parameters,
                reads_known.then_some(usage.bytes_per_token),
            );
        }
    }
    let active = |sum: u64, usage: &TensorUse| sum.saturating_add(usage.active_parameters);
    let layer = |((tower, layer), totals): ((_, Option<u32>), _)| Layer {
        tower,
        layer_id: layer.map_or(-1, i64::from),
        totals,
    };
    let mut notes = Vec::from_iter(no_reads.map(str::to_owned));
    notes.extend(doubts(&settings, &components, reads_known));
    Summary {
        name: model.name().map(str::to_owned),
        architecture: model.architecture().map(str::to_owned),
        shape,
        tensors: all.tensors,
        size_bytes: all.size_bytes,
        parameters: all.parameters,
        bits_per_weight: all.bits_per_weight(),
        active_parameters: reads_known.then(|| uses.iter().fold(0, active)),
        bytes_per_token: all.bytes_per_token,
        layers: layers.into_iter().map(layer).collect(),
        components: largest_first(components),
        types: largest_first(types),
        largest_tensors: largest_tensors(model),
        notes,
    }
}

fn shape(settings: &Settings) -> Shape {
    let layers = settings.layers();
    let kv_heads = settings.kv_heads();
    let kv_heads = (0..layers.unwrap_or(1)).filter_map(|layer| kv_heads.at(layer));
    Shape {
        layers,
        width: settings.positive(WIDTH),
        heads: settings.positive(HEADS),
        kv_heads: kv_heads.max().filter(|&heads| heads > 0),
        experts: settings.positive(EXPERTS),
        experts_used: settings.positive(EXPERTS_USED),
        trained_context: settings.positive(CONTEXT),
    }
}

fn why_reads_are_unknown(model: &Model, shape: &Shape) -> Option<&'static str> {
    let share_unknown = |tensor: &Tensor| {
        let routed = tensor.packs_experts() || tensor.component.expert().is_some();
        let counted = shape.experts.is_some() || tensor.expert_count().is_some();
        routed && !(counted && shape.experts_used.is_some())
    };
    let shards = model.files()[0].shard.map_or(1, |shard| shard.count);
    if model.files().len() < shards as usize {
        Some("Only some shards were read, so the figures cover a part of the model.")
    } else if !usage::generates(model) {
        Some(
            "This is not a model that generates text token by token, so it has no bytes per token.",
        )
    } else if model.tensors().iter().any(share_unknown) {
        Some(
            "The metadata does not say how many experts a token uses, so bytes per token are unknown.",
        )
    } else {
        None
    }
}

fn doubts(
    settings: &Settings,
    components: &BTreeMap<String, Totals>,
    reads_known: bool,
) -> Vec<String> {
    let mut notes = Vec::new();
    let method = settings.value(Name("", &["quantization_config.quant_method"]));
    let understood = [
        "gptq",
        "awq",
        "fp8",
        "mxfp4",
        "bitsandbytes",
        "compressed-tensors",
    ];
    if let Some(method) = method.and_then(|method| method.as_str())
        && !understood.contains(&method)
    {
        notes.push(format!(
            "Weights packed by the method \"{method}\" may count as fewer parameters than they are."
        ));
    }
    if let Some(other) = components.get("Other").filter(|_| reads_known) {
        notes.push(format!(
            "{} tensor(s) of unknown purpose, with {} bytes, count as read whole by every token.",
            other.tensors, other.size_bytes
        ));
    }
    if reads_known && components.contains_key("Engram") {
        notes
            .push("Engram tables count as read whole, though a token reads a few rows.".to_owned());
    }
    let loops = ["num_loops", "loop.count"].map(|key| settings.number(Name(key, &[])));
    if loops.into_iter().flatten().any(|count| count > 1) {
        notes.push(
            "This model runs layers more than once. Bytes per token and the KV cache count each once."
                .to_owned(),
        );
    }
    notes
}

fn all_experts_as_one(label: String, tensor: &Tensor) -> String {
    match label.rsplit_once(' ') {
        Some((start, _)) if tensor.component.expert().is_some() => format!("{start}s"),
        _ => label,
    }
}

fn largest_first(groups: BTreeMap<String, Totals>) -> Vec<Group> {
    let group = |(name, totals)| Group { name, totals };
    let mut groups: Vec<_> = groups.into_iter().map(group).collect();
    groups.sort_by_key(|group| Reverse(group.totals.size_bytes));
    groups
}

fn largest_tensors(model: &Model) -> Vec<Large> {
    let mut tensors: Vec<_> = model.tensors().iter().collect();
    tensors.sort_by_key(|tensor| Reverse(tensor.size));
    let large = |tensor: &Tensor| Large {
        tensor_name: tensor.name.clone(),
        data_type: tensor.data_type.to_string(),
        dims: tensor.dims.clone(),
        size_bytes: tensor.size,
    };
    tensors.into_iter().take(LARGEST).map(large).collect()
}
