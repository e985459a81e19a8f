//! Tells a prompt's tokens from generated ones. `docs/trace.md` states the rules.

use std::collections::{HashMap, VecDeque};

use indexmap::IndexMap;
use tokenroof_llama::{Operator, tensor_names};
use tokenroof_model::Component;
use tokenroof_probe::records::Entry;

use crate::{Graph, Node, Operand, Phase, Prompted, Rows, Token};

/// More tokens of one sequence than this are a prompt, even if each is an output.
const MAX_DRAFT: usize = 64;

/// The tokens of a call that no step has run yet, sequence by sequence.
#[derive(Default)]
pub(super) struct Batch(Vec<Sequence>);

struct Sequence {
    entries: VecDeque<Entry>,
    is_prompt: bool,
}

/// The last token that each of a context's sequences ran.
#[derive(Default)]
pub(super) struct History(HashMap<u32, Token>);

/// What a step ran.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Content {
    pub(super) tokens: u32,
    pub(super) outputs: u32,
    pub(super) prompt_tokens: u32,
    pub(super) batch: Vec<Token>,
}

fn is_generated(tokens: usize, outputs: usize, first_position: Option<u32>) -> bool {
    let checks_a_draft = tokens <= MAX_DRAFT && first_position.is_some_and(|position| position > 0);
    outputs == tokens && (tokens == 1 || checks_a_draft)
}

impl Batch {
    /// `prompted` has the sequences that begin or go on with a prompt, if a server has shown them.
    pub(super) fn new(entries: &[Entry], history: &History, prompted: Option<&[Prompted]>) -> Self {
        let mut sequences = IndexMap::<u32, VecDeque<Entry>>::new();
        for &entry in entries {
            sequences
                .entry(entry.sequence)
                .or_default()
                .push_back(entry);
        }
        let judge = |entries: VecDeque<Entry>| {
            let first = entries[0];
            let outputs = entries.iter().filter(|entry| entry.output).count();
            let ends_a_prompt = history.0.get(&first.sequence).is_some_and(|last| {
                entries.len() == 1 && !last.output && first.position == Some(last.position + 1)
            });
            let is_told =
                |it: &Prompted| (it.sequence, Some(it.kept)) == (first.sequence, first.position);
            let is_prompt = ends_a_prompt
                || match prompted {
                    Some(prompted) => outputs < entries.len() || prompted.iter().any(is_told),
                    None => !is_generated(entries.len(), outputs, first.position),
                };
            Sequence { entries, is_prompt }
        };
        Self(sequences.into_values().map(judge).collect())
    }

    /// llama.cpp may interleave sequences as it cuts a batch into steps, but keeps each in order.
    fn take(
        &mut self,
        count: usize,
        tokens: &[u32],
        positions: &[u32],
        history: &mut History,
    ) -> Option<Content> {
        let mut content = Content {
            tokens: count as u32,
            ..Content::default()
        };
        let mut current = 0;
        for index in 0..count {
            let (token, position) = (tokens.get(index).copied(), positions.get(index).copied());
            let agree = |a: Option<u32>, b: Option<u32>| a.zip(b).is_none_or(|(a, b)| a == b);
            current = (current..self.0.len()).chain(0..current).find(|&place| {
                let next = self.0[place].entries.front();
                next.is_some_and(|next| agree(next.token, token) && agree(next.position, position))
            })?;
            let entry = self.0[current].entries.pop_front()?;
            content.outputs += u32::from(entry.output);
            content.prompt_tokens += u32::from(self.0[current].is_prompt);
            if let Some(position) = position.or(entry.position) {
                let token = Token {
                    sequence: entry.sequence,
                    position,
                    output: entry.output,
                };
                history.0.insert(token.sequence, token);
                content.batch.push(token);
            }
        }
        if content.batch.len() != count {
            content.batch.clear();
        }
        Some(content)
    }
}

impl Content {
    /// `tokens` and `positions` are the step's inputs, each empty if it has none.
    pub(super) fn of(
        graph: &Graph,
        tokens: &[u32],
        positions: &[u32],
        batch: Option<&mut Batch>,
        history: &mut History,
    ) -> Self {
        let count = match tokens.len() {
            0 => embedded_tokens(graph),
            count => count,
        };
        if count == 0 {
            return Self::default();
        }
        let outputs = final_result(graph).map(|result| (result.dims[1] as usize).min(count));
        let seen = batch.and_then(|batch| batch.take(count, tokens, positions, history));
        let mut content = seen.unwrap_or_else(|| {
            let generated = is_generated(count, outputs.unwrap_or(0), positions.first().copied());
            let prompt_tokens = if generated { 0 } else { count as u32 };
            Self {
                tokens: count as u32,
                prompt_tokens,
                ..Self::default()
            }
        });
        content.outputs = outputs.map_or(content.outputs, |outputs| outputs as u32);
        content
    }

    pub(super) fn phase(&self) -> Phase {
        match self.prompt_tokens {
            _ if self.tokens == 0 => Phase::Unknown,
            0 => Phase::Generate,
            count if count == self.tokens => Phase::Prompt,
            _ => Phase::Mixed,
        }
    }
}

/// What has a column for each output. Ollama's own engine names no result.
fn final_result(graph: &Graph) -> Option<&Operand> {
    let makes_logits = |node: &&Node| {
        let weight = node
            .sources
            .first()
            .map(|it| Component::of_gguf_name(&it.name));
        node.operator() == Operator::MulMat
            && [Component::TOKEN_EMBEDDINGS, Component::OUTPUT_PROJECTION]
                .map(Some)
                .contains(&weight)
    };
    let mut nodes = graph.nodes.iter().rev();
    let named = nodes
        .clone()
        .find(|node| matches!(node.result.name.as_str(), "result_output" | "result_norm"));
    Some(&named.or_else(|| nodes.find(makes_logits))?.result)
}

pub(super) fn is_language_model(graph: &Graph) -> bool {
    let ends_as_one = graph
        .nodes
        .last()
        .is_some_and(|node| node.result.name.starts_with("result_"));
    let mut lookups = graph
        .nodes
        .iter()
        .filter(|node| node.operator() == Operator::GetRows);
    ends_as_one
        || lookups.any(|node| {
            node.sources
                .iter()
                .any(|it| tensor_names::is_token_table(&it.name))
        })
}

/// A table that is looked up by n-gram takes several rows a token, and may come first.
pub(super) fn token_ids<'a>(graph: &Graph, lookups: &'a [Rows]) -> &'a [u32] {
    let lookup = lookups
        .iter()
        .find(|rows| rows.are_tokens(graph))
        .or(lookups.first());
    lookup.map_or(&[], |rows| &rows.numbers)
}

/// The number of tokens in a step that was given embeddings, such as an image's, in place of ids.
fn embedded_tokens(graph: &Graph) -> usize {
    let mut sources = graph.nodes.iter().flat_map(|node| &node.sources);
    let is_input = |name: &str| {
        name.split('#')
            .any(|part| matches!(part, "inp_embd" | "embd"))
    };
    sources
        .find(|source| is_input(&source.name))
        .map_or(0, |source| source.dims[1] as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(sequence: u32, positions: std::ops::Range<u32>, outputs: u32) -> Vec<Entry> {
        let entry = |position| Entry {
            token: Some(sequence),
            sequence,
            position: Some(position),
            output: position + outputs >= positions.end,
        };
        positions.clone().map(entry).collect()
    }

    fn run(entries: &[Entry], history: &mut History) -> Phase {
        let tokens: Vec<_> = entries.iter().filter_map(|entry| entry.token).collect();
        let mut batch = Batch::new(entries, history, None);
        Content::of(&Graph::default(), &tokens, &[], Some(&mut batch), history).phase()
    }

    #[test]
    fn the_tokens_are_the_rows_taken_from_their_own_table() {
        let lookup = |name: &str| Node {
            sources: vec![Operand {
                name: name.into(),
                ..Operand::default()
            }],
            ..Node::default()
        };
        let nodes = ["per_layer_token_embd.weight", "token_embd.weight"]
            .map(lookup)
            .into();
        let rows =
            [(0, vec![1, 2, 3, 4]), (1, vec![7])].map(|(node, numbers)| Rows { node, numbers });
        assert_eq!(token_ids(&Graph { nodes }, &rows), [7]);
    }

    #[test]
    fn an_images_embeddings_are_tokens_of_a_prompt() {
        for name in ["inp_embd", "embd", "CUDA0#embd#0"] {
            let input = Operand {
                name: name.into(),
                dims: [576, 64, 1, 1],
                ..Operand::default()
            };
            let nodes = vec![Node {
                sources: vec![input],
                ..Node::default()
            }];
            let content = Content::of(&Graph { nodes }, &[], &[], None, &mut History::default());
            assert_eq!((content.tokens, content.phase()), (64, Phase::Prompt));
        }
    }

    #[test]
    fn phases_follow_the_documented_rules() {
        let history = &mut History::default();
        assert_eq!(run(&entries(0, 0..8, 0), history), Phase::Prompt);
        assert_eq!(run(&entries(0, 8..9, 1), history), Phase::Prompt);
        assert_eq!(run(&entries(0, 9..10, 1), history), Phase::Generate);
        assert_eq!(run(&entries(0, 10..14, 4), history), Phase::Generate);
        assert_eq!(run(&entries(1, 0..4, 4), history), Phase::Prompt);
        assert_eq!(
            run(
                &[entries(0, 14..15, 1), entries(2, 0..5, 1)].concat(),
                history
            ),
            Phase::Mixed
        );
    }

    #[test]
    fn sequences_are_told_apart_when_a_batch_is_cut_across_them() {
        let history = &mut History::default();
        let mut batch = Batch::new(
            &[entries(7, 0..4, 1), entries(3, 2..4, 1)].concat(),
            history,
            None,
        );
        let mut sequences = |tokens: &[u32], positions: &[u32]| {
            let content = Content::of(
                &Graph::default(),
                tokens,
                positions,
                Some(&mut batch),
                history,
            );
            content
                .batch
                .iter()
                .map(|token| token.sequence)
                .collect::<Vec<_>>()
        };
        assert_eq!(sequences(&[7, 7, 3, 3], &[0, 1, 2, 3]), [7, 7, 3, 3]);
        assert_eq!(sequences(&[7, 7], &[2, 3]), [7, 7]);
    }
}
