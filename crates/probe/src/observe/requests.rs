//! The calls that show a server's requests come and go. No token is recorded here.

use std::cell::Cell;
use std::ffi::c_int;

use super::recorder;
use crate::host::ggml;
use crate::host::link::Hooked;
use crate::host::system::{self, Scope};
use crate::records::{Address, Cut, Made, Record};

thread_local!(static HAS_SPELT: Cell<bool> = const { Cell::new(false) });

fn write(record: Record) {
    recorder::guarded_with(|recorder| recorder.write(&record));
}

pub(crate) fn on_make_context(call: &Hooked) -> usize {
    let start_ns = system::now_ns();
    let context = call.pass_on_struct();
    let end_ns = system::now_ns();
    if context != 0 {
        recorder::guarded_with(|recorder| {
            let ask = |name| {
                // SAFETY: both functions of llama.h take a context, and give an integer or a pointer.
                let function: extern "C" fn(Address) -> usize =
                    unsafe { ggml::function(Scope::around(call.real)?, name)? };
                Some(function(context))
            };
            recorder.named.insert(context);
            recorder.write(&Record::Made(Made {
                context,
                cache: ask(c"llama_get_memory"),
                sequences: ask(c"llama_n_seq_max").map(|count| count as u32),
                start_ns,
                end_ns,
            }));
        });
    }
    context
}

pub(crate) fn on_remove_tokens(call: &Hooked) -> usize {
    let [cache, sequence, from, to, _] = call.arguments;
    // A shift of the context removes from the middle.
    if sequence as c_int >= 0 && (to as c_int) < 0 {
        write(Record::Cut(Cut {
            cache,
            sequence: sequence as u32,
            position: (from as c_int).max(0) as u32,
            time_ns: system::now_ns(),
        }));
    }
    call.pass_on()
}

pub(crate) fn after_spelling(_: [usize; 7], _: usize) {
    HAS_SPELT.set(true);
}

/// A server spells each token that it delivers, and then asks whether that ends the text. It does
/// each of the two alone at other times.
pub(crate) fn on_ask_for_end(call: &Hooked) -> usize {
    if HAS_SPELT.replace(false) {
        write(Record::Took(system::now_ns()));
    }
    call.pass_on()
}

pub(crate) fn after_tokenize([.., adds_special, _]: [usize; 7], count: usize) {
    // Stop words and the like are not the start of a text.
    if adds_special as u8 != 0 && count as c_int > 0 {
        write(Record::Tokenized((count as u32, system::now_ns())));
    }
}
