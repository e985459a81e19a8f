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
