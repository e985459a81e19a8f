//! A GPU computes a long prompt from copies of the CPU's experts. They come out of the arena too.

use std::ops::Range;

use super::stream::Pieces;
use super::{SCHEDULE, guarded, is_active, with_keeper};
use crate::host::ggml;
use crate::host::link::Hooked;
use crate::records::Address;

pub(crate) fn on_set_tensor(call: &Hooked) -> usize {
    let [backend, tensor, data, offset, len] = call.arguments;
    match upload(Some(backend), (tensor, offset), data..data + len) {
        0 => call.pass_on(),
        sent if sent == len => 0,
        sent => call.pass_on_with([backend, tensor, data + sent, offset + sent, len - sent]),
    }
}

/// Old builds copy a whole tensor.
pub(crate) fn on_copy_tensor(call: &Hooked) -> usize {
    let [from, to, ..] = call.arguments;
    let from = ggml::tensor(from);
    let is_whole = is_active() && from.address() == from.root().address();
    match is_whole && upload(None, (to, 0), from.data..from.data + from.strides[3]) > 0 {
        true => 0,
        false => call.pass_on(),
    }
}

/// Copies the whole experts that `data` begins with to an offset in a tensor, and gives their bytes.
fn upload(backend: Option<Address>, (to, offset): (Address, usize), data: Range<Address>) -> usize {
    if !is_active() {
        return 0;
    }
    let sent = SCHEDULE.with(|schedule| {
        let schedule = schedule.try_borrow().ok()?;
        let schedule = schedule.as_ref()?;
        let (ggml, crew) = (schedule.ggml, schedule.crew.as_ref()?);
        let (pieces, experts) = request(&data, schedule.tokens)?;
        // The copies below are not queued behind the back end's earlier work.
        if let Some(backend) = backend {
            (ggml.call.finish)(backend);
        }
        let slice = pieces.slice();
        let work = crew.stream().work(pieces, &experts, slice.rows);
        let waited_ns = guarded(|| {
            crew.stream().share_out(&work, |share| {
                let row = (share.expert - experts[0]) as usize * slice.rows + share.rows.start;
                let (at, len) = (row * slice.row_bytes, share.rows.len() * slice.row_bytes);
                (ggml.call.tensor_set)(to, share.address, offset + at, len);
            })
        })?;
        crew.note(waited_ns, !work.abandon().is_empty());
        Some(experts.len() * slice.rows * slice.row_bytes)
    });
    sent.unwrap_or(0)
}

fn request(data: &Range<Address>, tokens: u32) -> Option<(Pieces, Vec<u32>)> {
    with_keeper(|keeper| {
        let (&weight, known) = keeper.catalogue.weights.range(..=data.start).next_back()?;
        let (pieces, items) = (known.pieces?, known.items.clone());
        let (each, start) = (known.weight.bytes / items.len(), data.start - weight);
        let experts = (start / each) as u32..((start + data.len()) / each) as u32;
        if start % each != 0 || experts.is_empty() || data.end > weight + known.weight.bytes {
            return None;
        }
        keeper.request(&Vec::from_iter(experts.clone().map(|it| items.start + it)));
        keeper.look_past(weight, items.start + experts.end - 1, tokens);
        Some((pieces, experts.collect()))
    })?
}
