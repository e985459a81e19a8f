//! What llama.cpp fixes in code for an architecture, since no key of the file says it.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quirk {
    /// It makes no tokens one by one.
    NoTokens,
    /// The window, if the file states none.
    UsualWindow(u64),
    /// The window, whichever the file states. 0 is none.
    FixedWindow(u64),
    /// Only the model with this many layers has a window.
    WindowAtDepth(u32),
    /// Unless the file says otherwise, one layer in this many has no window. With 0, all have it.
    Period(u64),
    /// That layer is the first of its period, and not the last.
    FullFirst,
    /// A layer with a recurrent state attends as well.
    AttendsBesideState,
    /// From this layer on, each reads the cache of an earlier one.
    SharesCacheFrom(u64),
}

/// The table. An architecture that is not in it needs nothing but its file's keys.
pub(crate) fn quirks(architecture: &str) -> &'static [Quirk] {
    use Quirk::*;

    match architecture {
        "afmoe" | "cohere2" | "exaone-moe" | "limite" => &[Period(4)],
        "cohere2moe" | "laguna" => &[Period(4), FullFirst],
        "exaone4" => &[UsualWindow(4096), WindowAtDepth(64), Period(4)],
        "falcon-h1" | "falcon_h1" | "zaya1" => &[AttendsBesideState],
        "gemma2" => &[UsualWindow(4096), Period(2)],
        "gemma3" | "gemma3_text" => &[Period(6)],
        "gemma3n" => &[Period(5), SharesCacheFrom(20)],
        "gpt-oss" | "gpt_oss" => &[Period(2)],
        "lfm2" => &[Period(0)],
        "llama4" => &[UsualWindow(8192), FixedWindow(8192), Period(4)],
        "mellum" | "muse-glimmer" | "olmo2" => &[Period(4)],
        "phi3" => &[FixedWindow(0)],
        "plamo3" => &[Period(8)],
        "ricursive" => &[Period(5)],
        "smallthinker" => &[FixedWindow(4096), Period(4), FullFirst],
        "clip" | "wavtokenizer-dec" => &[NoTokens],
        "dream" | "llada" | "llada-moe" | "rnd1" => &[NoTokens],
        "electra" | "gemma-embedding" | "mpnet" | "t5encoder" => &[NoTokens],
        _ if architecture.contains("bert") => &[NoTokens],
        _ => &[],
    }
}
