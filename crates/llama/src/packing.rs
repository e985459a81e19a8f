//! How many parameters a tensor holds. safetensors has no quantised types, so its files pack
//! several weights into an integer, and keep scales and indices in tensors beside it.

use std::collections::{BTreeMap, HashMap};

use tokenroof_model::{Model, Tensor, Value};

use crate::settings::{Name, Settings, WIDTH, count};

/// The quantisers whose packing is taken apart below.
const METHODS: [&str; 12] = [
    "auto-round",
    "awq",
    "bitnet",
    "bitsandbytes",
    "compressed-tensors",
    "fbgemm_fp8",
    "fp8",
    "gptq",
    "modelopt",
    "mxfp4",
    "mxfp8",
    "quark",
];
const METHOD: Name = Name("", &["quantization_config.quant_method"]);
const BITS: Name = Name("", &["quantization_config.bits", "quantization.bits"]);
/// The ends of the names of what GGUF keeps inside a weight.
const QUANTISATION_DATA: [&str; 23] = [
    "scales",
    ".biases",
    ".qzeros",
    "g_idx",
    "weight_scale",
    "weight_scale_2",
    "scale_inv",
    "global_scale",
    "input_scale",
    ".activation_scale",
    ".pre_quant_scale",
    ".q_scale",
    ".k_scale",
    ".v_scale",
    ".qscale_act",
    ".qscale_weight",
    ".weight_shape",
    ".weight_format",
    "zero_point",
    "_amax",
    "absmax",
    "quant_map",
    ".SCB",
];
const MLX_USUAL_GROUP: u64 = 64;

pub(crate) fn elements(tensor: &Tensor) -> u64 {
    tensor.dims.iter().copied().fold(1, u64::saturating_mul)
}

/// Why weights may count as fewer parameters than they are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnknownPacking {
    Method(String),
    /// The first tensor of integers whose bits a weight nothing tells.
    Tensor(String),
}

pub fn unknown_packing(model: &Model) -> Option<UnknownPacking> {
    let packing = Packing::of(model);
    if let Some(method) = packing.method.filter(|method| !METHODS.contains(method)) {
        return Some(UnknownPacking::Method(method.to_owned()));
    }
    let mut tensors = model.tensors().iter();
    let unknown = tensors.find(|tensor| packing.unpacked(tensor).is_none())?;
    Some(UnknownPacking::Tensor(unknown.name.clone()))
}

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Bytes,
    Words,
    Float8,
    Plain,
}

fn storage(tensor: &Tensor) -> Storage {
    match &*tensor.data_type.to_string() {
        "U8" | "I8" => Storage::Bytes,
        "U32" | "I32" => Storage::Words,
        name if name.starts_with("F8") => Storage::Float8,
        _ => Storage::Plain,
    }
}

/// How the config says that some modules are quantised.
#[derive(Default)]
struct Scheme<'a> {
    bits: Option<u64>,
    /// The weights that share a scale. Without it, a whole row does.
    group: Option<u64>,
    targets: Vec<&'a str>,
}

pub(crate) struct Packing<'a> {
    /// Empty unless some tensor may be packed.
    tensors: HashMap<&'a str, &'a Tensor>,
    method: Option<&'a str>,
    bits: Option<u64>,
    width: Option<u64>,
    mlx_group: u64,
    /// MLX's, by the module's name.
    modules: HashMap<&'a str, Scheme<'a>>,
    /// Those of compressed-tensors, by their own name.
    groups: BTreeMap<&'a str, Scheme<'a>>,
}

impl<'a> Packing<'a> {
    pub(crate) fn of(model: &'a Model) -> Self {
        let settings = Settings::of(model);
        let foreign = model.tensors().iter();
        let foreign = foreign.filter(|tensor| tensor.data_type.ggml_id().is_none());
        let narrow = foreign.clone().any(|it| storage(it) != Storage::Plain);
        let names = &["quantization.group_size", "quantization_config.group_size"];
        let mut packing = Self {
            tensors: foreign
                .filter(|_| narrow)
                .map(|it| (&*it.name, it))
                .collect(),
            method: settings.value(METHOD).and_then(Value::as_str),
            bits: settings.positive(BITS),
            width: settings.positive(WIDTH),
            mlx_group: settings
                .positive(Name("", names))
                .unwrap_or(MLX_USUAL_GROUP),
            modules: HashMap::new(),
            groups: BTreeMap::new(),
        };
        for key in model.keys() {
            packing.note(&key.name, &key.value);
        }
        packing
    }

    fn note(&mut self, key: &'a str, value: &'a Value) -> Option<()> {
        let (scheme, setting) = if let Some((_, rest)) = key.split_once(".config_groups.") {
            let (group, setting) = rest.split_once('.')?;
            (self.groups.entry(group).or_default(), setting)
        } else {
            let (module, setting) = key.strip_prefix("config.quantization.")?.rsplit_once('.')?;
            (self.modules.entry(module).or_default(), setting)
        };
        let number = count(value).filter(|&number| number > 0);
        match (setting, value) {
            ("bits" | "weights.num_bits", _) => scheme.bits = number,
            ("group_size" | "weights.group_size", _) => scheme.group = number,
            ("targets", Value::Array { items, .. }) => {
                scheme.targets = items.iter().filter_map(Value::as_str).collect();
            }
            _ => {}
        }
        Some(())
    }

    pub(crate) fn parameters(&self, tensor: &Tensor) -> u64 {
        self.unpacked(tensor).unwrap_or(elements(tensor))
    }

    /// `None` if the tensor is packed in an unknown way.
    fn unpacked(&self, tensor: &Tensor) -> Option<u64> {
        if self.tensors.is_empty() {
            return Some(elements(tensor));
        }
        if self.is_quantisation_data(&tensor.name) {
            return Some(0);
        }
        let module = ["qweight", "weight", "weight_packed", "blocks"];
        let module = module.iter().find_map(|end| tensor.name.strip_suffix(end));
        let weight = Weight {
            tensor,
            stem: module.map_or_else(|| format!("{}_", tensor.name), str::to_owned),
            tensors: &self.tensors,
        };
        let is_table = module.is_none() && weight.scales().is_none();
        let bits = match storage(tensor) {
            // bitsandbytes may store its halves of bytes as any type.
            _ if weight.beside(&["weight.absmax"]).is_some() => 4,
            Storage::Bytes | Storage::Words if is_table => return Some(elements(tensor)),
            Storage::Bytes => self.bits_in_bytes(&weight)?,
            Storage::Words => self.bits_in_words(&weight)?,
            Storage::Float8 | Storage::Plain => return Some(elements(tensor)),
        };
        tensor.size.saturating_mul(8).checked_div(bits)
    }

    fn is_quantisation_data(&self, name: &str) -> bool {
        // A plain `scale` is a parameter, unless it lies beside a narrow weight.
        let scales_narrow_weight = name.strip_suffix("scale").is_some_and(|stem| {
            let names = [&format!("{stem}weight"), stem.trim_end_matches('_')];
            let weight = names.iter().find_map(|name| self.tensors.get(name));
            weight.is_some_and(|weight| storage(weight) != Storage::Plain)
        });
        scales_narrow_weight
            || QUANTISATION_DATA.iter().any(|end| name.ends_with(end))
            || name.contains(".quant_state")
    }

    fn bits_in_bytes(&self, weight: &Weight) -> Option<u64> {
        let name = &weight.tensor.name;
        if name.ends_with("blocks") || name.ends_with("weight_packed") {
            return Some(4);
        }
        if self.method == Some("bitnet") {
            return Some(2);
        }
        let Some(scales) = weight.scales() else {
            return weight.beside(&["SCB"]).map(|_| 8).or(self.bits);
        };
        // Two rows may share their bytes, and each still has its own scales.
        let rows = |tensor: &Tensor| tensor.dims.get(1).copied();
        let pairs_rows = rows(weight.tensor).is_some_and(|it| it.checked_mul(2) == rows(scales));
        Some(
            weight
                .block_float_bits()
                .unwrap_or(if pairs_rows { 4 } else { 8 }),
        )
    }

    fn bits_in_words(&self, weight: &Weight) -> Option<u64> {
        let zeros = weight.beside(&["qzeros", "weight_zero_point"]);
        let zeros = zeros.filter(|zeros| storage(zeros) == Storage::Words);
        let whole = |bits: u64, values: u64| {
            let each = bits
                .checked_div(values)
                .filter(|_| bits.is_multiple_of(values));
            each.filter(|each| (1..=8).contains(each))
        };
        let bits_of = |tensor: &Tensor| tensor.size.saturating_mul(8);
        let Some(scales) = weight.scales() else {
            return self.bits;
        };
        // A zero is packed like a weight, and there is one for each scale.
        let by_zeros = zeros.and_then(|zeros| whole(bits_of(zeros), elements(scales)));
        let row_bits = weight.tensor.dims.first()?.saturating_mul(32);
        let order = weight.beside(&["weight_g_idx"]);
        let by_order = order.and_then(|order| whole(row_bits, elements(order)));
        let in_group = |group: u64| {
            whole(
                bits_of(weight.tensor),
                elements(scales).saturating_mul(group),
            )
        };
        let by_config = || {
            if weight.beside(&["biases"]).is_some() {
                let own = self.modules.get(weight.module());
                let group = own.and_then(|it| it.group).unwrap_or(self.mlx_group);
                return own.and_then(|it| it.bits).or_else(|| in_group(group));
            }
            let fits = |scheme: &&Scheme| match scheme.group {
                Some(group) => in_group(group) == scheme.bits,
                None => scales.dims.first().is_none_or(|&columns| columns == 1),
            };
            let reads_stream =
                |scheme: &Scheme| self.width.and_then(|it| whole(row_bits, it)) == scheme.bits;
            let likelihood = |it: &&Scheme| {
                (
                    it.names(weight.module()),
                    reads_stream(it),
                    it.targets.contains(&"Linear"),
                )
            };
            let fitting = self
                .groups
                .values()
                .rev()
                .filter(fits)
                .max_by_key(likelihood);
            fitting.or(self.groups.values().next())?.bits
        };
        let known = by_zeros.or(by_order).or(weight.block_float_bits());
        known.or_else(by_config).or(self.bits)
    }
}

impl Scheme<'_> {
    /// Of a regular expression, only the plain text between wildcards is understood.
    fn names(&self, module: &str) -> bool {
        self.targets
            .iter()
            .any(|target| match target.strip_prefix("re:") {
                Some(pattern) => {
                    let plain = pattern.replace(['\\', '^', '$', '(', ')'], "");
                    let holds =
                        |choice: &str| choice.split(".*").all(|piece| module.contains(piece));
                    plain.split('|').any(holds)
                }
                None => *target == module,
            })
    }
}

struct Weight<'a> {
    tensor: &'a Tensor,
    /// What the names of the tensors beside it begin with.
    stem: String,
    tensors: &'a HashMap<&'a str, &'a Tensor>,
}

impl<'a> Weight<'a> {
    fn module(&self) -> &str {
        self.stem.trim_end_matches('.')
    }

    fn beside(&self, ends: &[&str]) -> Option<&'a Tensor> {
        let named = |end| self.tensors.get(&*format!("{}{end}", self.stem));
        ends.iter().find_map(named).copied()
    }

    fn scales(&self) -> Option<&'a Tensor> {
        self.beside(&["scales", "weight_scale", "scale", "weight_scale_inv"])
    }

    /// NVFP4 has a scale of one byte for 16 weights, and the MX formats have one for 32.
    fn block_float_bits(&self) -> Option<u64> {
        let scales = self.scales().filter(|it| it.size == elements(it))?;
        match self.tensor.size.checked_div(scales.size)? {
            8 | 16 => Some(4),
            24 => Some(6),
            32 => Some(8),
            _ => None,
        }
    }
}
