//! What the names of llama.cpp's tensors tell.

use tokenroof_llama::redact;
use tokenroof_probe::wire::Name;

const MAX_LAYER: u32 = u16::MAX as u32;

/// A remote back end has its server's address in its own name, its buffers' and its tensors'.
pub(super) fn shareable(name: Name) -> String {
    redact::addresses(&name.text()).into_owned()
}

/// Without what ggml appends to a view's name, such as ` (reshaped)`.
fn base(name: &str) -> &str {
    name.split_once(" (").map_or(name, |(base, _)| base)
}

pub(super) fn is_cache(name: &str) -> bool {
    name.starts_with("cache_")
}

/// Whether ggml made the name up.
pub(super) fn is_unnamed(name: &str) -> bool {
    let name = base(name);
    name.is_empty() || name.starts_with("node_") || name.starts_with("leaf_")
}

/// From `ffn_out-3` or `cache_k_l3`.
pub(super) fn layer(name: &str) -> Option<u32> {
    let name = base(name);
    let (_, number) = name.rsplit_once(if is_cache(name) { "_l" } else { "-" })?;
    number.parse().ok().filter(|&layer| layer <= MAX_LAYER)
}

/// The scheduler's copy of a tensor for another back end, named like `CUDA0#output.weight#0`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Copied<'a> {
    pub(super) backend: &'a str,
    pub(super) name: &'a str,
    /// Whether `name` may lack its end.
    pub(super) is_cut: bool,
}

pub(super) fn copied(whole: &str) -> Option<Copied<'_>> {
    let (backend, rest) = whole.split_once('#')?;
    let name = base(rest.split_once('#').map_or(rest, |(name, _)| name));
    let is_cut = whole.len() >= Name::MAX_LEN && name.len() == rest.len();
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
        let original = |name| copied(name).map(|copy| (copy.backend, copy.name, copy.is_cut));
        assert_eq!(
            original("CUDA0#output.weight (reshaped)#0"),
            Some(("CUDA0", "output.weight", false))
        );
        let long = format!("Vulkan0#{}", "w".repeat(55));
        assert_eq!(original(&long), Some(("Vulkan0", &long[8..], true)));
        assert_eq!(original("output.weight"), None);
    }
}
