//! The host's calls of llama.cpp: which sequence each token belongs to, and signs of a warm-up.

use std::cell::Cell;
use std::ffi::c_int;
use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, OnceLock};

use super::{recorder, settings};
use crate::host::ggml;
use crate::host::link::Hooked;
use crate::host::system::{self, Scope};
use crate::pager;
use crate::records::{Address, Decode, Entry, Record};

/// `struct llama_batch`. Each array is null or has an element for every token.
#[repr(C)]
struct Batch {
    len: i32,
    tokens: *const u32,
    embeddings: *const f32,
    positions: *const u32,
    sequence_counts: *const i32,
    sequences: *const *const u32,
    outputs: *const i8,
}

/// Token ids are the user's text, so they reach the disk only if that was asked for.
pub(super) fn disguise(token: u32) -> u32 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    match settings() {
        Some(settings) if settings.records_tokens => token,
        _ => KEY.hash_one(token) as u32 & 0x7f,
    }
}

fn entries(batch: &Batch) -> Vec<Entry> {
    fn element<T: Copy>(array: *const T, index: usize) -> Option<T> {
        // SAFETY: llama.cpp is about to read the same element.
        (!array.is_null()).then(|| unsafe { *array.add(index) })
    }
    let len = batch.len.max(0) as usize;
    let entry = |index| Entry {
        token: element(batch.tokens, index).map(disguise),
        sequence: element(batch.sequences, index)
            .and_then(|ids| element(ids, 0))
            .unwrap_or(0),
        position: element(batch.positions, index),
        output: element(batch.outputs, index).map_or(index + 1 == len, |output| output != 0),
    };
    (0..len).map(entry).collect()
}

fn context_length(call: &Hooked) -> Option<u32> {
    static FUNCTION: OnceLock<Option<extern "C" fn(Address) -> u32>> = OnceLock::new();
    // SAFETY: the type is that of llama.h.
    let find = || unsafe { ggml::function(Scope::around(call.real)?, c"llama_n_ctx") };
    FUNCTION
        .get_or_init(find)
        .map(|length| length(call.arguments[0]))
}

thread_local! {
    /// Those of the current call that no step has taken.
    static TOKENS_LEFT: Cell<usize> = const { Cell::new(0) };
}

/// Whether the current call will go on after a step that takes these tokens.
pub(super) fn has_more_after(tokens: usize) -> bool {
    TOKENS_LEFT.set(TOKENS_LEFT.get().saturating_sub(tokens));
    TOKENS_LEFT.get() > 0
}

fn begin(recorder: &mut recorder::Recorder, call: &Hooked, batch: Vec<Entry>) {
    let context = call.arguments[0];
    TOKENS_LEFT.set(batch.len());
    recorder.named.insert(context);
    recorder.hold(&Record::Decode(Decode {
        thread: system::thread(),
        context,
        context_length: context_length(call),
        time_ns: system::now_ns(),
        batch,
    }));
}

fn end() {
    TOKENS_LEFT.set(0);
    recorder::guarded_with(|recorder| {
        recorder.write(&Record::Returned((system::thread(), system::now_ns())))
    });
}

pub(crate) fn on_decode(call: &Hooked) -> usize {
    recorder::guarded_with(|recorder| {
        // SAFETY: the second argument is a batch, whose layout has been the same since 2024.
        let batch = unsafe { &*(call.second_struct() as *const Batch) };
        begin(recorder, call, entries(batch));
    });
    let status = call.pass_on_struct();
    end();
    status
}

/// The newer interface, whose batch is opaque and put together by the calls below.
pub(crate) fn on_process(call: &Hooked) -> usize {
    recorder::guarded_with(|recorder| {
        let batch = recorder.batches.get(&call.arguments[2]).cloned();
        begin(recorder, call, batch.flatten().unwrap_or_default());
    });
    let status = call.pass_on();
    end();
    status
}

pub(crate) fn on_add_token(call: &Hooked) -> usize {
    let [batch, sequence, token, ..] = call.arguments;
    let index = call.pass_on();
    recorder::guarded_with(|recorder| {
        let batch = recorder.batches.entry(batch).or_insert(Some(Vec::new()));
        match batch {
            Some(entries) if entries.len() == index as u32 as usize => entries.push(Entry {
                token: Some(disguise(token as u32)),
                sequence: sequence as u32,
                position: None,
                output: false,
            }),
            // A negative index says that the batch is full.
            _ if (index as c_int) < 0 => {}
            _ => *batch = None,
        }
    });
    index
}

fn change_entry(call: &Hooked, change: impl FnOnce(&mut Entry)) -> usize {
    let [batch, index, ..] = call.arguments;
    let accepted = call.pass_on();
    if accepted as u8 != 0 {
        recorder::guarded_with(|recorder| {
            let entries = recorder.batches.get_mut(&batch)?.as_mut()?;
            entries.get_mut(index as u32 as usize).map(change)
        });
    }
    accepted
}

pub(crate) fn on_set_position(call: &Hooked) -> usize {
    change_entry(call, |entry| {
        // SAFETY: llama.cpp has accepted the pointer, and read it.
        entry.position = unsafe { (call.arguments[2] as *const u32).as_ref() }.copied()
    })
}

pub(crate) fn on_set_output(call: &Hooked) -> usize {
    change_entry(call, |entry| entry.output = call.arguments[2] as u8 != 0)
}

pub(crate) fn on_clear(call: &Hooked) -> usize {
    recorder::guarded_with(|recorder| drop(recorder.batches.remove(&call.arguments[0])));
    call.pass_on()
}

pub(crate) fn on_warmup(call: &Hooked) -> usize {
    let [context, warming_up, ..] = call.arguments;
    recorder::guarded_with(|recorder| {
        recorder.hold(&Record::Warmup((context, warming_up as u8 != 0)))
    });
    // A warm-up that takes every expert would read the whole model.
    match pager::is_active() {
        true => call.pass_on_with([context, 0, 0, 0, 0]),
        false => call.pass_on(),
    }
}

pub(crate) fn on_cache_cleared(call: &Hooked) -> usize {
    recorder::guarded_with(|recorder| recorder.write(&Record::Cleared(system::thread())));
    call.pass_on()
}
