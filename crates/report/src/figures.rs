//! The words that several views share, and how they wrap them.

use serde_json::Value;
use textwrap::{Options, WordSplitter};
use tokenroof_ops::params::plain;
use tokenroof_results::compare::Noise;
use tokenroof_trace::Phase;
use tokenroof_units::{counted, factor};

use crate::text::for_terminal;

pub(crate) const LINE_WIDTH: usize = 110;

pub(crate) fn count(number: usize, noun: &str) -> String {
    counted(number as u64, noun)
}

/// A ratio of two times, behind `~` if it is within the noise.
pub(crate) fn marked(ratio: f64, noise: Noise) -> String {
    let mark = if noise == Noise::Within { "~" } else { "" };
    mark.to_owned() + &factor(ratio)
}

/// `key=value` words, as `--set` takes them.
pub(crate) fn settings<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let words = pairs
        .into_iter()
        .map(|(key, value)| format!("{key}={}", plain(value)));
    words.collect::<Vec<_>>().join(" ")
}

/// `change` is 0.2 for a time that is a fifth longer.
pub(crate) fn by_how_much(change: f64) -> String {
    match change > 0.0 {
        true => format!("{} slower", tokenroof_units::percent(change)),
        false => format!(
            "{} faster",
            tokenroof_units::percent((1.0 + change).recip() - 1.0)
        ),
    }
}

/// Such as `MUL_MAT Q6_K 1024 x 49155`.
pub(crate) fn kernel_name(kernel: &tokenroof_analysis::cost::Kernel) -> String {
    let mut name = kernel.op.clone();
    name.extend(kernel.data_type.iter().map(|it| format!(" {it}")));
    name.extend(
        kernel
            .shape
            .map(|[depth, width]| format!(" {depth} x {width}")),
    );
    if !matches!(kernel.backend.as_str(), "CPU" | "") {
        name += &format!(" on {}", kernel.backend);
    }
    name
}

/// A phase, as it is called in a sentence.
pub(crate) fn activity(phase: Phase) -> &'static str {
    match phase {
        Phase::Load => "loading",
        Phase::Warmup => "warm-up",
        Phase::Prompt => "prompt processing",
        Phase::Generate => "generation",
        Phase::Mixed => "mixed steps",
        Phase::Unknown => "work without tokens",
    }
}

/// `text` made safe and wrapped, with later lines indented. Empty text stays empty.
pub(crate) fn paragraph(text: &str) -> String {
    wrapped("", text, 2, LINE_WIDTH)
}

/// The same behind `lead`, with a chosen indent and width.
pub(crate) fn wrapped(lead: &str, text: &str, indent: usize, width: usize) -> String {
    if text.is_empty() {
        return String::new();
    }
    let indent = " ".repeat(indent);
    // A flag or a path must stay in one piece.
    let options = Options::new(width)
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation)
        .initial_indent(lead)
        .subsequent_indent(&indent);
    textwrap::fill(&for_terminal(text), options) + "\n"
}
