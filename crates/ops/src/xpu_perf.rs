//! xpu-perf's other names for our parameters. A rule applies only to an operator
//! that lacks the parameter, so declaring one takes it over.

use serde_json::Value;

use crate::dtype::Dtype;
use crate::operators::{self, Operator};
use crate::params::{Arguments, ParamError, plain, whole};
use crate::remarks;

/// The newer generation's names, and ours.
const RENAMED: &[(&str, &str)] = &[
    ("attn_mode", "mode"),
    ("q_len", "q_seq_len"),
    ("ep_rank", "rank"),
    ("cache_dtype", "dst_dtype"),
];

/// Two ways to name one shape. Each holds for an operator that has all the second names.
const SHAPES: &[(&[&str], &[&str])] = &[
    (&["num_tokens", "hidden_size"], &["batch_size", "dim_size"]),
    (&["batch_size", "dim_size"], &["num_tokens", "hidden_size"]),
    (
        &["num_tokens", "hidden_size", "new_hidden_size"],
        &["M", "K", "N"],
    ),
];

/// Types that we take only when they are the same as `dtype`.
const FOLLOW_DTYPE: &[&str] = &[
    "w_dtype",
    "compute_dtype",
    "qk_compute_dtype",
    "pv_compute_dtype",
    "cache_dtype",
    "dst_dtype",
];

/// Options that we take at one value, and what another would ask for.
const ONE_VALUE: &[(&str, &str, &str)] = &[
    ("store_mode", "both", "storing only K or V"),
    ("is_causal", "true", "attention without a mask"),
    ("add_residual", "false", "a residual"),
    ("has_bias", "false", "a bias"),
    ("transpose_o", "false", "a transposed output"),
    ("sp_rank", "0", "another block of the residual"),
    ("res_scale", "1", "a scaled residual"),
];

/// Parameters that workloads give an operator, though none of its tensors depends on them.
const UNUSED: &[(&str, &str)] = &[
    ("moe_softmax_topk", "hidden_size"),
    ("rotary_embedding", "block_size"),
];

/// The parameter that `key` names, in any letter case and either generation.
pub(crate) fn parameter(operator: &Operator, key: &str) -> Option<&'static str> {
    let names = || operator.param_names();
    let own = |key: &str| names().find(|it| it.eq_ignore_ascii_case(key));
    own(key).or_else(|| {
        let (theirs, ours) = RENAMED.iter().find(|it| it.0.eq_ignore_ascii_case(key))?;
        // Elsewhere the cache is an input, and `dst_dtype` is another tensor's.
        own(ours).filter(|_| *theirs != "cache_dtype" || operator.name == "store_kv_cache")
    })
}

/// As [`parameter`], and by the other name of a shape too.
pub(crate) fn parameter_in_file(operator: &Operator, key: &str) -> Option<&'static str> {
    parameter(operator, key).or_else(|| {
        SHAPES.iter().find_map(|(theirs, ours)| {
            let at = theirs.iter().position(|it| it.eq_ignore_ascii_case(key))?;
            let has_all = ours.iter().all(|name| operator.has(name));
            has_all.then_some(ours[at])
        })
    })
}

/// A case from a workload or result file, in its canonical spelling.
pub fn from_file(operator: &Operator, given: &Arguments) -> Result<Arguments, ParamError> {
    let mut arguments: Arguments = given
        .iter()
        .filter(|(key, value)| !is_annotation(key) && !value.is_null())
        .map(|(key, value)| (key.trim().to_lowercase(), value.clone()))
        .collect();
    let is_older_moe = ["rank", "world_size", "num_shared_experts", "dp_size"]
        .iter()
        .any(|key| arguments.contains_key(*key));
    even_batch(operator, &mut arguments)?;
    attention_defaults(operator, &mut arguments);
    attention_softmax(operator, &mut arguments);
    sequence_parallel(operator, &mut arguments)?;
    drop_harmless(operator, &mut arguments)?;
    let mut arguments = operator.canonical(&rename(operator, arguments)?)?;
    if !is_older_moe && newer_routing_differs(operator, &arguments) {
        arguments.entry("routing").or_insert("spread".into());
    }
    Ok(arguments)
}

/// xpu-perf's selector of a parameter set, one of its comments, or someone's remark.
pub fn is_annotation(key: &str) -> bool {
    key.trim().eq_ignore_ascii_case("arg_type") || key.starts_with("__") || remarks::is_heading(key)
}

/// The heading of a table's column, which may hold parameters, remarks or both.
pub struct Heading {
    pub name: String,
    is_over_remarks: bool,
}

impl Heading {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            is_over_remarks: remarks::is_heading(name),
        }
    }

    /// Whether a cell is no parameter of its row's case. Under a parameter's name, a phrase is a mistake.
    pub fn is_remark(&self, cell: &str) -> bool {
        let has_it = |operator: &&Operator| parameter_in_file(operator, &self.name).is_some();
        self.is_over_remarks || remarks::is_cell(cell) && !operators::ALL.iter().any(has_it)
    }
}

/// Gives parameters our names. One that has none keeps its own, for `canonical` to report.
pub(crate) fn rename(operator: &Operator, given: Arguments) -> Result<Arguments, ParamError> {
    let per_sequence = given.contains_key("q_len") && !operator.has("q_len");
    let mut arguments = Arguments::new();
    for (key, value) in given {
        let name = parameter_in_file(operator, &key).unwrap_or(&key);
        if arguments.insert(name.to_owned(), value).is_some() {
            let cause = format!("{name} is given under two names; keep one");
            return Err(operator.refusal(cause));
        }
    }
    if per_sequence
        && is_prefill(arguments.get("mode"))
        && let Some(sequences @ 2..) = arguments.get("batch_size").and_then(whole)
        && let Some(each) = arguments.get("q_seq_len").and_then(whole)
    {
        // Our mode for a batch of prompts counts their tokens together.
        arguments.insert("mode".into(), "prefill_session_cache".into());
        arguments.insert("q_seq_len".into(), each.saturating_mul(sequences).into());
    }
    Ok(arguments)
}

fn word(value: &Value) -> String {
    let text = whole(value).map_or_else(|| plain(value), |number| number.to_string());
    let text = text.trim().to_lowercase();
    Dtype::from_name(&text).map_or(text, |dtype| dtype.name().to_owned())
}

fn is_prefill(mode: Option<&Value>) -> bool {
    mode.is_none_or(|mode| word(mode) == "prefill")
}

/// `q_lens` and `cache_lens` list each sequence's lengths.
fn even_batch(operator: &Operator, arguments: &mut Arguments) -> Result<(), ParamError> {
    for (list, single) in [("q_lens", "q_len"), ("cache_lens", "cache_len")] {
        if parameter(operator, single).is_some()
            && let Some(Value::Array(lengths)) = arguments.get(list).cloned()
            && let Some(first) = lengths.first()
        {
            let count = Value::from(lengths.len());
            let given_count = whole(arguments.entry("batch_size").or_insert(count.clone()));
            if lengths.iter().any(|length| length != first) || given_count != whole(&count) {
                return Err(operator.refusal(
                    "sequences of different lengths are not supported; give batch_size, q_len and cache_len",
                ));
            }
            arguments.insert(single.into(), first.clone());
            arguments.shift_remove(list);
        }
    }
    Ok(())
}

fn attention_defaults(operator: &Operator, arguments: &mut Arguments) {
    if !operator.has("q_seq_len") || !operator.has("mode") {
        return;
    }
    let has = |key| arguments.contains_key(key);
    if has("q_seq_len") && !has("q_len") {
        if !has("attn_mode") && has("batch_size") && is_prefill(arguments.get("mode")) {
            // The older generation runs one sequence, whatever the file says.
            arguments.insert("batch_size".into(), 1.into());
        }
    } else if has("attn_mode") || has("q_len") {
        if operator.name == "store_kv_cache" && !has("dst_dtype") {
            arguments.entry("cache_dtype").or_insert("bfloat16".into());
        }
        if !is_prefill(arguments.get("attn_mode")) {
            arguments.entry("q_len").or_insert(1.into());
        }
    }
}

/// Attention scores are `[batch_size, head_num, q_seq_len, kv_seq_len]`.
fn attention_softmax(operator: &Operator, arguments: &mut Arguments) {
    let size = |key| arguments.get(key).and_then(whole);
    if operator.name == "softmax"
        && let [Some(batch), Some(heads), Some(queries), Some(keys)] =
            ["batch_size", "head_num", "q_seq_len", "kv_seq_len"].map(size)
    {
        arguments.retain(|key, _| !["head_num", "q_seq_len", "kv_seq_len"].contains(&key.as_str()));
        let rows = batch.saturating_mul(heads).saturating_mul(queries);
        arguments.insert("batch_size".into(), rows.into());
        arguments.insert("dim_size".into(), keys.into());
    }
}

/// `sp_size` ranks share the tokens.
fn sequence_parallel(operator: &Operator, arguments: &mut Arguments) -> Result<(), ParamError> {
    let size = |key| arguments.get(key).and_then(whole);
    if !operator.has("sp_size")
        && let [Some(tokens), Some(ranks)] = ["num_tokens", "sp_size"].map(size)
    {
        if !(1..=tokens).contains(&ranks) {
            return Err(operator.refusal("sp_size must be from 1 to num_tokens"));
        }
        arguments.insert("num_tokens".into(), (tokens / ranks).into());
        arguments.shift_remove("sp_size");
    }
    Ok(())
}

fn drop_harmless(operator: &Operator, arguments: &mut Arguments) -> Result<(), ParamError> {
    let dtype_param = operator.params.iter().find(|param| param.name == "dtype");
    let default_dtype = dtype_param.and_then(|param| param.default());
    let dtype = arguments.get("dtype").or(default_dtype.as_ref()).map(word);
    let mut take = |key: &str| {
        let lacks = parameter_in_file(operator, key).is_none();
        lacks
            .then(|| arguments.shift_remove(key))?
            .map(|value| word(&value))
    };
    for key in FOLLOW_DTYPE {
        if let (Some(given), Some(dtype)) = (take(key), &dtype) {
            // Float arithmetic is in float32 whatever the tensors' type.
            let is_usual = *key == "compute_dtype" && given == "float32" && dtype.contains("float");
            if given != *dtype && !is_usual {
                // If we lack `dtype` too, that is the obstacle to name.
                let lacked =
                    dtype_param.and_then(|param| param.admit(&dtype.as_str().into()).err());
                let cause = lacked.map_or_else(
                    || format!("{key}={given} is not supported; it must be the same as dtype"),
                    |error| error.0,
                );
                return Err(operator.refusal(cause));
            }
        }
    }
    for (key, only, otherwise) in ONE_VALUE {
        if let Some(given) = take(key).filter(|given| given != only) {
            return Err(operator.refusal(format_args!(
                "{key}={given} asks for {otherwise}, which is not supported; \
                 --set {key}={only} runs it without"
            )));
        }
    }
    for (_, key) in UNUSED.iter().filter(|(owner, _)| *owner == operator.name) {
        take(key);
    }
    Ok(())
}

/// The two routings give each expert the same number of rows if the tokens divide evenly, but
/// never the same tokens.
fn newer_routing_differs(operator: &Operator, arguments: &Arguments) -> bool {
    let size = |key| arguments.get(key).and_then(whole);
    let [Some(tokens), Some(ranks @ 2..)] = ["num_tokens", "ep_size"].map(size) else {
        return false;
    };
    let moves_tokens = ["moe_scatter_dynamic_quant", "moe_gather"].contains(&operator.name);
    operator.has("routing") && (moves_tokens || !tokens.is_multiple_of(ranks))
}
