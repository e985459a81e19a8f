//! All that a command says, or leaves to its program's defaults, of how much memory a run takes.

use crate::command::{CommandLine, Setting};
use crate::dialect::Dialect;
use crate::flags::Knob;
use crate::kv_cache::CacheSettings;
use crate::kv_type::KvTypes;
use crate::program::Role;

const MIB: u64 = 1 << 20;
const USUAL_SERVER_SLOTS: u64 = 4;
const MAX_SLOTS: u64 = 256;
const USUAL_PROMPT_CACHE_MIB: u64 = 8192;
const USUAL_DRAFT_TOKENS: u64 = 3;
/// A larger table is read by the row in any load mode, unless `--lazy-mode` says otherwise.
const LAZY_TABLE_BYTES: u64 = 4 << 30;
const USUAL_CHECKPOINTS: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Session {
    /// Its context is 0 if that is not known.
    pub cache: CacheSettings,
    /// Whether one slot may fill the whole context.
    pub shares_context: bool,
    /// Whether the compute buffer has logits for a whole micro-batch, and not one token a slot.
    pub keeps_all_logits: bool,
    /// Whether a layer's cache goes to the GPU with it.
    pub offloads_cache: bool,
    /// Whether the GPU computes a prompt with the weights that the CPU holds too.
    pub uploads_weights: bool,
    pub saved_prompts: SavedPrompts,
    /// Copies of each slot's recurrent state, to go back to when a draft is rejected.
    pub spare_states: u64,
    /// Tables that tokens are looked up in are loaded whole up to this size.
    largest_loaded_table: u64,
}

/// What a server keeps of earlier prompts in the host's memory. It grows up to these limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SavedPrompts {
    pub cache_bytes: u64,
    /// For each slot. One holds a sequence's sliding windows and recurrent state.
    pub checkpoints: u64,
}

impl Session {
    pub fn of(command: &CommandLine, context: u64, types: KvTypes) -> Self {
        let role = command.role();
        let serves = role.is_some_and(Role::serves);
        let slots = command.number(Knob::Slots);
        // The prompt cache is a little older than these default slots.
        let has_usual_slots =
            role == Some(Role::Server) && slots.is_none() && command.accepts(Knob::PromptCache);
        let usual_slots = if has_usual_slots {
            USUAL_SERVER_SLOTS
        } else {
            1
        };
        let shares_context = has_usual_slots || command.mentions(Knob::UnifiedCache);
        // Ollama and llama-cpp-python are advised to switch it on.
        let flash_attention = types.need_flash_attention()
            || command.dialect != Dialect::LlamaCpp
            || !command.lacks_flash_attention();
        Self {
            cache: CacheSettings {
                context,
                types,
                micro_batch: command.micro_batch().min(command.batch()),
                slots: slots.unwrap_or(usual_slots).min(MAX_SLOTS),
                // It was always so before that flag came. Not every program lists it, but all list
                // the one for experts, which came two weeks later.
                unified: shares_context
                    || !(command.accepts(Knob::UnifiedCache) || command.accepts(Knob::CpuMoe)),
                swa_full: command.mentions(Knob::SwaFull),
                flash_attention,
            },
            shares_context,
            // No flag marks that change, so one that came later stands for it.
            keeps_all_logits: !(serves && command.accepts(Knob::LoadMode))
                || command.mentions(Knob::Embeddings),
            offloads_cache: !command.is_on(Knob::NoKvOffload),
            uploads_weights: !command.is_on(Knob::NoOpOffload),
            spare_states: match command
                .speculates()
                .any(|kind| kind.starts_with("draft-") && kind != "draft-simple")
            {
                true => command
                    .number(Knob::DraftTokens)
                    .unwrap_or(USUAL_DRAFT_TOKENS),
                false => 0,
            },
            largest_loaded_table: match command.value(Knob::LazyMode) {
                _ if command.leaves_weights_in_file() => 0,
                Some("on") => 0,
                None | Some("auto") if command.accepts(Knob::LazyMode) => LAZY_TABLE_BYTES,
                _ => u64::MAX,
            },
            saved_prompts: match serves {
                true => SavedPrompts::of(command),
                false => SavedPrompts::default(),
            },
        }
    }

    pub fn loads_table(&self, bytes: u64) -> bool {
        bytes <= self.largest_loaded_table
    }

    /// The tokens that one sequence can hold.
    pub fn slot_context(&self) -> u64 {
        self.cache.context / self.streams()
    }

    /// The parts that the context is divided into.
    pub fn streams(&self) -> u64 {
        if self.shares_context {
            1
        } else {
            self.cache.slots
        }
    }
}

impl SavedPrompts {
    fn of(command: &CommandLine) -> Self {
        let limit = |knob, usual| match command.value(knob) {
            _ if !command.accepts(knob) => 0,
            // -1 is no limit.
            Some(value) => value.parse().unwrap_or(u64::MAX),
            None => usual,
        };
        Self {
            cache_bytes: limit(Knob::PromptCache, USUAL_PROMPT_CACHE_MIB).saturating_mul(MIB),
            checkpoints: limit(Knob::Checkpoints, USUAL_CHECKPOINTS),
        }
    }

    /// The limits cut down to `room`, where one checkpoint of every slot takes `checkpoint_bytes`.
    /// Checkpoints get up to half, unless the cache needs less.
    #[must_use]
    pub fn within(self, room: u64, checkpoint_bytes: u64) -> Self {
        let for_checkpoints = room - self.cache_bytes.min(room / 2);
        let fitting = for_checkpoints.checked_div(checkpoint_bytes);
        let checkpoints = self.checkpoints.min(fitting.unwrap_or(u64::MAX));
        let left = room - checkpoints * checkpoint_bytes;
        Self {
            cache_bytes: self.cache_bytes.min(left / MIB * MIB),
            checkpoints,
        }
    }

    pub fn bytes(self, checkpoint_bytes: u64) -> u64 {
        let checkpoints = self.checkpoints.saturating_mul(checkpoint_bytes);
        self.cache_bytes.saturating_add(checkpoints)
    }

    /// What `command` needs to keep to these limits in place of `own`.
    pub fn settings(self, own: Self, command: &CommandLine) -> Vec<Setting> {
        let limits = [
            (
                Knob::PromptCache,
                self.cache_bytes / MIB,
                own.cache_bytes / MIB,
            ),
            (Knob::Checkpoints, self.checkpoints, own.checkpoints),
        ];
        let lowered = limits.into_iter().filter(|(_, new, old)| new < old);
        lowered
            .filter_map(|(knob, new, _)| command.setting(knob, new))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags;

    #[test]
    fn slots_share_one_cache_only_in_a_build_from_before_they_had_their_own() {
        let is_unified = |help| {
            let words = ["llama-completion", "-np", "4"].map(String::from);
            let command = CommandLine::new(&words, Some(&flags::parse(help)));
            Session::of(&command, 4096, KvTypes::default())
                .cache
                .unified
        };
        assert_eq!(
            ["-np N", "-np N\n--n-cpu-moe N"].map(is_unified),
            [true, false]
        );
    }
}
