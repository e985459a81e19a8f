//! What the names of llama.cpp's tensors tell.

const MAX_LAYER: u32 = u16::MAX as u32;
const TOKEN_TABLE: &str = "token_embd.weight";

/// Without what ggml appends to a view's name, such as ` (reshaped)`.
fn base(name: &str) -> &str {
    name.split_once(" (").map_or(name, |(base, _)| base)
}

pub fn is_cache(name: &str) -> bool {
    name.starts_with("cache_")
}

/// The table in which a language model looks its tokens up, or a copy or a view of it.
pub fn is_token_table(name: &str) -> bool {
    name.contains(TOKEN_TABLE)
}

/// Ollama loads a tied model's embeddings twice, and gives the second copy a name that the file lacks.
pub fn tied_to(name: &str) -> Option<&'static str> {
    (name == "output.weight").then_some(TOKEN_TABLE)
}

pub fn is_outside_layers(name: &str) -> bool {
    name == "norm" || name.starts_with("result_") || name.starts_with("inp_")
}

/// Whether ggml made the name up.
pub fn is_unnamed(name: &str) -> bool {
    let name = base(name);
    name.is_empty() || name.starts_with("node_") || name.starts_with("leaf_")
}

/// From `ffn_out-3` or `cache_k_l3`.
pub fn layer(name: &str) -> Option<u32> {
    let name = base(name);
    let (_, number) = name.rsplit_once(if is_cache(name) { "_l" } else { "-" })?;
    number.parse().ok().filter(|&layer| layer <= MAX_LAYER)
}

/// The scheduler's copy of a tensor for another back end, named like `CUDA0#output.weight#0`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Copied<'a> {
    pub backend: &'a str,
    pub name: &'a str,
    /// Whether `name` may lack its end.
    pub is_cut: bool,
}

/// ggml cuts a name at `max_len` bytes.
pub fn copied(whole: &str, max_len: usize) -> Option<Copied<'_>> {
    let (backend, rest) = whole.split_once('#')?;
    let name = base(rest.split_once('#').map_or(rest, |(name, _)| name));
    let is_cut = whole.len() >= max_len && name.len() == rest.len();
    Some(Copied {
        backend,
        name,
        is_cut,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_is_read_from_a_node_or_a_cache() {
        assert_eq!(layer("Qcur-12 (reshaped) (permuted)"), Some(12));
        assert_eq!(layer("cache_k_l7 (view) (copy of Kcur-7)"), Some(7));
        assert_eq!(layer("node_12"), None);
        assert_eq!(layer("result_norm"), None);
    }

    #[test]
    fn a_copy_names_its_original() {
        let original = |name| copied(name, 63).map(|copy| (copy.backend, copy.name, copy.is_cut));
        assert_eq!(
            original("CUDA0#output.weight (reshaped)#0"),
            Some(("CUDA0", "output.weight", false))
        );
        let long = format!("Vulkan0#{}", "w".repeat(55));
        assert_eq!(original(&long), Some(("Vulkan0", &long[8..], true)));
        assert_eq!(original("output.weight"), None);
    }
}
