//! What llama.cpp fixes in code for an architecture, since no key of the file says it.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quirk {
    /// It makes no tokens one by one.
    NoTokens,
    /// It refines all of a text's tokens in each step, and so keeps no cache.
    Denoises,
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
    /// The window is only a mask over a cache of the whole context.
    MasksWindow,
    /// A state that neither the tensors nor the keys place.
    Keeps(State),
    /// From this layer on, each reads the cache of an earlier one.
    SharesCacheFrom(u64),
    /// If it was trained for this context and does not list its indexers, one layer in four has one.
    SharesIndexersFromContext(u64),
    /// One more head, after the last layer, picks an adapter for each token.
    RoutesByAttention,
    NoFlashAttention,
    /// Its compute buffer is largest for one slot, which a dry run for several leaves out.
    ReservesForOneSlot,
    /// A layer that has both experts and a dense network runs only the experts.
    PrefersExperts,
    /// It loads experts, but never runs them.
    IgnoresExperts,
    /// A delta layer that has `attn_qkv` leaves the older `ssm_in` unread.
    PrefersSplitInput,
    /// Its `config.json` may leave out what has Gemma 3's usual value.
    Gemma3Defaults,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    /// Linear attention, in all but one layer of each period.
    Linear {
        period: u64,
    },
    Rwkv,
    MambaBesideAttention,
    /// Keys, values and the results of both blocks pass a short convolution.
    ConvolvedResults,
    /// Queries and keys pass two convolutions, and half of the values come from the token before.
    ConvolvedQueries,
}

impl State {
    pub(crate) fn is_beside_attention(self) -> bool {
        !matches!(self, Self::Linear { .. } | Self::Rwkv)
    }
}

/// The table. An architecture that is not in it needs nothing but its file's keys.
pub(crate) fn quirks(architecture: &str) -> &'static [Quirk] {
    use Quirk::*;

    match architecture {
        "afmoe" | "cohere2" | "limite" => &[Period(4)],
        "cohere2moe" | "laguna" => &[Period(4), FullFirst],
        "exaone4" => &[UsualWindow(4096), WindowAtDepth(64), Period(4)],
        "exaone-moe" => &[UsualWindow(128), Period(4)],
        "falcon-h1" | "falcon_h1" => &[Keeps(State::MambaBesideAttention)],
        "gemma2" => &[UsualWindow(4096), Period(2)],
        "gemma3" | "gemma3_text" => &[Period(6), Gemma3Defaults],
        "gemma3n" => &[Period(5), SharesCacheFrom(20)],
        "glm-dsa" | "glm_moe_dsa" => &[SharesIndexersFromContext(1 << 20)],
        "gpt-oss" | "gpt_oss" | "gptoss" => &[Period(2)],
        "graniteswitch" => &[RoutesByAttention],
        "grok" => &[NoFlashAttention],
        "hy_v3" | "mimo2" => &[PrefersExperts],
        "inkling2" | "inkling2_loop" => &[Keeps(State::ConvolvedResults)],
        "kimi-linear" => &[ReservesForOneSlot],
        "lfm2" => &[Period(0)],
        "llama4" | "llama4_text" => &[UsualWindow(8192), FixedWindow(8192), Period(4)],
        "mellum" | "muse-glimmer" | "olmo2" | "olmo3" => &[Period(4)],
        "minimax-01" | "minimax" | "minimax_m1" | "minimax_text_01" => {
            &[Keeps(State::Linear { period: 8 }), ReservesForOneSlot]
        }
        "moshi" => &[Period(0), MasksWindow],
        "phi3" => &[FixedWindow(0)],
        "plamo3" => &[Period(8)],
        "qwen3next" => &[PrefersSplitInput],
        "refact" => &[IgnoresExperts],
        "ricursive" => &[Period(5)],
        "rwkv5" | "rwkv6" | "rwkv7" => &[Keeps(State::Rwkv)],
        "smallthinker" => &[FixedWindow(4096), Period(4), FullFirst],
        "zaya1" => &[Keeps(State::ConvolvedQueries)],
        "clef" | "gemma-embedding2" | "kokoro" | "tiny-voca" => &[NoTokens],
        "clip" | "wavtokenizer-dec" => &[NoTokens],
        "dream" | "llada" | "llada-moe" | "rnd1" => &[NoTokens, Denoises],
        "electra" | "gemma-embedding" | "mpnet" | "t5encoder" => &[NoTokens],
        _ if architecture.contains("bert") => &[NoTokens],
        _ => &[],
    }
}
