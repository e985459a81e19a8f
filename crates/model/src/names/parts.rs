//! What a GGUF tensor's name says without its file, for tables that are read back from CSV.

use super::{Component, component, expert_axis, split_layer, split_suffix};

/// Internal to tokenroof, with no stable API.
#[doc(hidden)]
pub struct NameParts {
    pub layer: Option<u32>,
    pub component: Option<Component>,
    /// The dimension that counts experts, if the tensor packs any.
    pub expert_axis: Option<usize>,
}

impl NameParts {
    pub fn of(name: &str) -> Self {
        let component = component(split_suffix(name).0);
        Self {
            layer: split_layer(name).map(|(layer, _)| layer),
            component,
            expert_axis: expert_axis(name)
                .filter(|_| component.is_some_and(Component::packs_experts)),
        }
    }
}
