//! ggml's workers, while they compute a node of experts for us.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::homes::Streaming;
use super::stream::Stream;
use super::stream::product::Product;
use super::{guarded, with_keeper};
use crate::host::ggml::Tensor;
use crate::records::Address;

/// The beginning of `struct ggml_compute_params`.
#[repr(C)]
pub(crate) struct Worker {
    pub(crate) index: c_int,
    pub(crate) count: c_int,
    work_bytes: usize,
    work: Address,
    pool: Address,
}

pub(super) struct Crew {
    streaming: Streaming,
    /// The first worker writes it while the others stand at a barrier.
    current: UnsafeCell<Current>,
    waited_ns: AtomicU64,
    /// Kept here since another context may be the one to hear why.
    gave_up: AtomicBool,
}

#[derive(Default)]
struct Current {
    product: Option<Product>,
    scratch: Vec<u128>,
}

impl Crew {
    pub(super) fn new(streaming: Streaming) -> Box<Self> {
        Box::new(Self {
            streaming,
            current: UnsafeCell::default(),
            waited_ns: AtomicU64::new(0),
            gave_up: AtomicBool::new(false),
        })
    }

    pub(super) fn address(&self) -> Address {
        ptr::from_ref(self) as Address
    }

    pub(super) fn stream(&self) -> &Stream {
        &self.streaming.stream
    }

    pub(super) fn note(&self, waited_ns: u64, gave_up: bool) {
        self.waited_ns.fetch_add(waited_ns, Ordering::Relaxed);
        self.gave_up.fetch_or(gave_up, Ordering::Relaxed);
    }

    pub(super) fn gave_up(&self) -> bool {
        self.gave_up.load(Ordering::Relaxed)
    }

    pub(super) fn waited_ns(&self) -> u64 {
        self.waited_ns.load(Ordering::Relaxed)
    }

    /// Every worker of the node comes here, and all get the same answer: whether it is computed.
    pub(super) fn compute(&self, worker: &Worker, node: &Tensor) -> bool {
        let (cpu, stream) = (self.streaming.cpu, self.stream());
        let (index, workers) = (worker.index as usize, worker.count as usize);
        let weights = node.source(0).map_or(0, |weights| weights.data);
        if index == 0 {
            // SAFETY: ggml's barrier after the last node has ended all use of it.
            let current = unsafe { &mut *self.current.get() };
            let pieces = with_keeper(|keeper| {
                let is_ours = ptr::eq(keeper.homes.stream()?, stream);
                keeper
                    .catalogue
                    .weights
                    .get(&weights)?
                    .pieces
                    .filter(|_| is_ours)
            });
            let scratch = &mut current.scratch;
            current.product = (pieces.flatten()).and_then(|it| {
                guarded(|| Product::begin(cpu, stream, (node, it), workers, scratch))
            });
        }
        (cpu.call.barrier)(worker.pool);
        // SAFETY: nobody writes it again before the next node.
        let Some(product) = (unsafe { &(*self.current.get()).product }) else {
            return false;
        };
        guarded(|| product.convert_inputs(node, index, workers));
        (cpu.call.barrier)(worker.pool);
        if index == 0 {
            guarded(|| stream.ask());
        }
        if index + 1 == workers {
            with_keeper(|keeper| keeper.look_ahead(cpu, weights, node));
        }
        let (waited_ns, gave_up) = guarded(|| product.multiply(stream, node)).unwrap_or((0, true));
        self.note(waited_ns / workers as u64, gave_up);
        true
    }
}
