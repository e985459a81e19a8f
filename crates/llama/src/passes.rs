//! How often a token passes each layer. Most models pass each once.

use crate::settings::{Name, Settings};

/// One count for each layer that has weights of its own.
pub(crate) fn passes(settings: &Settings) -> Option<Vec<u64>> {
    let layers = u64::from(settings.layers()?);
    let number = |key| settings.positive(Name(key, &[]));
    let each = |layers, passes: &dyn Fn(u64) -> u64| Some((0..layers).map(passes).collect());
    // These two count every pass as a layer.
    if let Some(passes) = number("metis.pass_count") {
        return each(layers / passes, &|_| passes);
    }
    if let Some(stack) = number("hrm.layers_per_stack") {
        let outer = number("hrm.h_cycles")?;
        let inner = number("hrm.l_cycles")?.saturating_mul(outer);
        let own = stack.saturating_mul(2).min(layers);
        return each(own, &|layer| if layer < stack { inner } else { outer });
    }
    let loops = settings.positive(Name("num_loops", &["num_loops", "total_ut_steps"]));
    let loops = loops.or(number("loop.count")).unwrap_or(1);
    let core = number("loop.start").unwrap_or(0)..number("loop.end").unwrap_or(layers);
    each(layers, &|layer| {
        if core.contains(&layer) { loops } else { 1 }
    })
}

/// Metis keeps a memory of what a token's earlier layers did, with weights outside the layers.
#[derive(Clone, Copy)]
pub(crate) struct DepthMemory {
    passes: u64,
    reads: u64,
    writes: u64,
    routings: u64,
}

impl DepthMemory {
    /// Every layer and the end of every pass read it, once the first attention has written to it.
    /// Of the end of the last pass, only the read is computed.
    pub(crate) fn of(settings: &Settings) -> Option<Self> {
        let passes = settings.positive(Name("metis.pass_count", &[]))?;
        let (layers, kv_heads) = (settings.layers()?, settings.kv_heads());
        let mut attending = (0..layers).filter(|&layer| kv_heads.at(layer) > Some(0));
        let writes = passes.checked_add(attending.clone().count() as u64)?;
        let stops = passes.checked_add(layers.into())?;
        Some(Self {
            passes,
            reads: stops - u64::from(attending.next()? + 1),
            writes: writes - 1,
            routings: stops - 1,
        })
    }

    /// How often a token reads the tensor, if it belongs to the memory.
    pub(crate) fn uses(self, name: &str) -> Option<u64> {
        Some(match name.split_once('.')?.0.strip_prefix("depth_mem_") {
            Some("query" | "out" | "stream_gate") => self.reads,
            Some("state_write" | "meta_write" | "key" | "value") => self.writes,
            Some("route" | "route_state") => self.routings,
            Some("route_retr") => self.reads - 1,
            Some("route_hist") => self.routings - 1,
            Some("route_diff") => self.passes - 1,
            None if name.starts_with("cont_") => self.passes - 1,
            _ => return None,
        })
    }
}
