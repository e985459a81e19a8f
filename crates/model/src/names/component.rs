//! What a tensor is for, as types. Its label is only for display.

use std::fmt;

/// What a tensor is for. Displays as a label such as `Attention Q`, `Vision FFN Up` or
/// `MoE Expert 3`, and as `Other` for a name that no known model uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Component {
    pub(super) tower: Option<Tower>,
    pub(super) part: Part,
    pub(super) expert: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Part(
    pub(super) Block,
    pub(super) Purpose,
    pub(super) &'static str,
);

/// A stack of layers beside the main one, with its own numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub enum Tower {
    Audio,
    AudioCodec,
    AudioGenerator,
    AudioSpeaker,
    Decoder,
    Encoder,
    Vision,
    VisionSam,
}

/// The block of the network that a tensor belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "most names say it")]
pub enum Block {
    Embeddings,
    Attention,
    LatentAttention,
    CrossAttention,
    FeedForward,
    SharedExpert,
    /// The experts that tokens are routed to.
    Experts,
    /// What surrounds those, such as the router.
    Mixture,
    VisualExpert,
    StateSpace,
    /// RWKV and short convolutions.
    Recurrent,
    Engram,
    Output,
    /// A network that generating text does not pass, such as a projector for images.
    Aside,
    Other,
    /// No known model uses the name.
    Unknown,
}

/// What a tensor does in its [`Block`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "most names say it")]
pub enum Purpose {
    Tokens,
    Positions,
    /// Another table of which a token reads one row, or a few.
    Rows,
    Query,
    Key,
    Value,
    /// Keys and values, with or without the queries, from one matrix.
    Fused,
    /// The matrix that gives the block's result.
    Projection,
    Gate,
    Up,
    Down,
    Router,
    Norm,
    QueryNorm,
    KeyNorm,
    Mask,
    /// Picks or compresses the tokens that are attended to.
    Sparsity,
    Convolution,
    State,
    Misc,
}

impl Component {
    /// The main stack's table of tokens.
    pub const TOKEN_EMBEDDINGS: Self =
        Self::plain(Part(Block::Embeddings, Purpose::Tokens, "Token Embeddings"));
    /// The matrix that makes the logits.
    pub const OUTPUT_PROJECTION: Self = Self::plain(Part(
        Block::Output,
        Purpose::Projection,
        "Output Projection",
    ));
    pub(crate) const UNKNOWN: Self = Self::plain(Part(Block::Unknown, Purpose::Misc, "Other"));

    pub(super) const fn plain(part: Part) -> Self {
        Self {
            tower: None,
            part,
            expert: None,
        }
    }

    /// `None` in the main stack of layers.
    pub fn tower(self) -> Option<Tower> {
        self.tower
    }

    /// The block, in whichever tower.
    pub fn block(self) -> Block {
        self.part.0
    }

    /// What the tensor does in that block.
    pub fn purpose(self) -> Purpose {
        self.part.1
    }

    /// Whether this is a norm of any kind.
    pub fn is_norm(self) -> bool {
        matches!(
            self.purpose(),
            Purpose::Norm | Purpose::QueryNorm | Purpose::KeyNorm
        )
    }

    /// Whether this is a table of which a token reads one row, or a few.
    pub fn is_looked_up(self) -> bool {
        matches!(
            self.purpose(),
            Purpose::Tokens | Purpose::Positions | Purpose::Rows
        )
    }

    /// The expert's number, if the tensor belongs to just one expert.
    pub fn expert(self) -> Option<u32> {
        self.expert
    }

    /// The same for every expert, whatever its number.
    #[must_use]
    pub fn any_expert(self) -> Self {
        let expert = None;
        Self { expert, ..self }
    }

    pub(crate) fn packs_experts(self) -> bool {
        self.block() == Block::Experts && self.expert.is_none()
    }

    pub(crate) fn of_expert(self, index: u32) -> Self {
        Self {
            tower: self.tower,
            part: Part(Block::Experts, Purpose::Misc, "MoE Experts"),
            expert: Some(index),
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = match self.expert {
            Some(index) => &format!("MoE Expert {index}"),
            None => self.part.2,
        };
        match self.tower {
            Some(tower) => formatter.pad(format!("{} {part}", tower.label()).trim_end()),
            None => formatter.pad(part),
        }
    }
}

impl Tower {
    /// What begins the label of each of its components.
    pub fn label(self) -> &'static str {
        match self {
            Self::Audio => "Audio",
            Self::AudioCodec => "Audio Codec",
            Self::AudioGenerator => "Audio Generator",
            Self::AudioSpeaker => "Audio Speaker",
            Self::Decoder => "Decoder",
            Self::Encoder => "Encoder",
            Self::Vision => "Vision",
            Self::VisionSam => "Vision SAM",
        }
    }
}
