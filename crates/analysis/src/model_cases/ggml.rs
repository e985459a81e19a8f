//! A model's step as ggml's own operators, with each weight in the file's type.

use tokenroof_llama::settings::Settings;
use tokenroof_llama::usage::ties_embeddings;
use tokenroof_model::{Block, Component, Model, Purpose};

use crate::model::{CountedCase, arguments};

/// `calls` are those of the same step in floats. All but their products are carried over.
pub(super) fn calls(model: &Model, tokens: u64, calls: Vec<CountedCase>) -> Vec<CountedCase> {
    let mut own = Vec::new();
    let counterparts = calls.iter().flat_map(|call| counterparts(model, call));
    (products(model, tokens).chain(counterparts)).for_each(|call| call.add_to(&mut own));
    own
}

fn products(model: &Model, tokens: u64) -> impl Iterator<Item = CountedCase> {
    let (settings, tensors) = (Settings::of(model), model.tensors());
    let (layers, chosen) = (settings.layers(), settings.shape().experts_used);
    let is_tied = ties_embeddings(tensors.iter().map(|tensor| tensor.component));
    tensors.iter().filter_map(move |tensor| {
        let component = match tensor.component {
            Component::TOKEN_EMBEDDINGS if is_tied => Component::OUTPUT_PROJECTION,
            component => component,
        };
        let is_multiplied = tensor.name.ends_with("weight")
            && component.tower().is_none()
            && !component.is_looked_up()
            && !component.is_norm()
            && !matches!(component.purpose(), Purpose::Convolution | Purpose::State)
            && tensor.layer.is_none_or(|layer| Some(layer) < layers);
        let &[depth, width, ref more @ ..] = &tensor.dims[..] else {
            return None;
        };
        // llama.cpp makes logits only for a prompt's last token.
        let rows = if component.block() == Block::Output {
            1
        } else {
            tokens
        };
        let mut arguments = arguments!(
            dtype = tensor.data_type,
            M = rows,
            K = depth,
            N = width,
            layout = "usual"
        );
        let (operator, rest) = match *more {
            [experts] if component.block() == Block::Experts => {
                let input = if component.purpose() == Purpose::Down {
                    "choice"
                } else {
                    "token"
                };
                (
                    "mul_mat_id",
                    arguments!(num_experts = experts, topk = chosen?, input = input),
                )
            }
            _ => ("mul_mat", arguments!(batch = more.iter().product::<u64>())),
        };
        arguments.extend(rest);
        is_multiplied.then(|| CountedCase::once(component, operator, arguments))
    })
}

fn counterparts(model: &Model, call: &CountedCase) -> Vec<CountedCase> {
    let size = |name: &str| {
        let given = call.arguments.iter().find(|(own, _)| *own == name);
        given
            .and_then(|(_, value)| value.parse().ok())
            .unwrap_or(0_u64)
    };
    let like = |times: u64, operator, arguments| CountedCase {
        operator,
        arguments,
        count: call.count * times,
        ..call.clone()
    };
    let on_rows = |times, op: &str, [rows, width]: [u64; 2], more| {
        like(
            times,
            "row_op",
            [arguments!(op = op, rows = rows, width = width), more].concat(),
        )
    };
    let (tokens, heads, kv_heads, head) = (
        size("q_seq_len"),
        size("q_head_num"),
        size("kv_head_num"),
        size("head_dim"),
    );
    let (rows, hidden) = (
        [size("batch_size"), size("dim_size")],
        [size("num_tokens"), size("hidden_size")],
    );
    match call.operator {
        "add" | "gelu" => vec![on_rows(1, call.operator, rows, Vec::new())],
        "rms_norm" => vec![on_rows(1, "rms_norm+mul", rows, arguments!(other_rows = 1))],
        "layer_norm" => vec![on_rows(1, "norm", rows, Vec::new())],
        "swiglu" => vec![on_rows(1, "swiglu", hidden, Vec::new())],
        "embedding" => {
            let mut tensors = model.tensors().iter();
            let table = tensors.find(|it| it.component == Component::TOKEN_EMBEDDINGS);
            let shape = [size("dst_batch_size"), size("dim_size")];
            Vec::from_iter(
                table.map(|it| on_rows(1, "get_rows", shape, arguments!(dtype = it.data_type))),
            )
        }
        "rotary_embedding" => {
            let more = arguments!(other_rows = tokens, other_width = size("rope_dim"));
            [heads, kv_heads]
                .map(|it| on_rows(1, "rope", [it * tokens, head], more.clone()))
                .into()
        }
        "store_kv_cache" => vec![on_rows(
            2,
            "set_rows",
            [tokens, kv_heads * head],
            arguments!(dtype = "f16"),
        )],
        "flash_attention" => {
            let cells = size("cache_len") + tokens;
            let arguments = arguments!(
                M = tokens,
                cells = cells,
                q_head_num = heads,
                kv_head_num = kv_heads,
                head_dim = head
            );
            vec![like(1, "flash_attn_ext", arguments)]
        }
        "moe_softmax_topk" => {
            let shape = [size("num_tokens"), size("num_experts")];
            ["soft_max", "argsort"]
                .map(|op| on_rows(1, op, shape, Vec::new()))
                .into()
        }
        "moe_gather" => vec![
            on_rows(
                1,
                "mul",
                [hidden[0] * size("topk"), hidden[1]],
                arguments!(other_width = 1),
            ),
            on_rows(size("topk"), "add", hidden, Vec::new()),
        ],
        _ => Vec::new(),
    }
}
