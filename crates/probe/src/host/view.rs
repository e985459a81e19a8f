//! Graphs of our own that run some of another's nodes.

use std::ffi::c_int;
use std::mem::transmute;
use std::ptr;

use super::ggml::{Ggml, MOST_ADDED_NAME_BYTES, Tensor};
use crate::records::Address;

/// The fields of ggml 1.0's graph that come before its `uid`. A view must not share that.
const WORDS_BEFORE_UID: usize = 11;

/// Room for a `struct ggml_cgraph`, whose size varies.
#[repr(C)]
pub(crate) struct GraphView {
    capacity: c_int,
    len: c_int,
    leaves: usize,
    nodes: *const Address,
    rest: [usize; 61],
}

impl GraphView {
    pub(crate) fn address(&self) -> Address {
        ptr::from_ref(self) as Address
    }
}

impl Ggml {
    /// `nodes` must outlive the view. It keeps the counts of uses, which fusions need. `None` if
    /// this ggml's graphs are not laid out as expected.
    pub(crate) fn view(&self, graph: Address, nodes: &[Address]) -> Option<GraphView> {
        type View = extern "C" fn(Address, c_int, c_int) -> GraphView;
        let mut view = self.graph_view.map_or_else(
            // SAFETY: a view has only numbers, and a ggml that hides its own function has these fields.
            || unsafe {
                let mut view: GraphView = std::mem::zeroed();
                ptr::copy(
                    graph as *const usize,
                    (&raw mut view).cast(),
                    WORDS_BEFORE_UID,
                );
                view
            },
            // SAFETY: that is its type in ggml's header, and a larger struct is returned the same way.
            |function| unsafe { transmute::<Address, View>(function) }(graph, 0, 0),
        );
        (view.len, view.nodes) = (nodes.len() as c_int, nodes.as_ptr());
        ptr::eq(self.nodes(view.address()), nodes).then_some(view)
    }
}

/// A node that does nothing, and never looks the same twice.
///
/// CUDA finds a captured graph by its first node, and captures what comes twice unchanged. With this
/// in front, a view is neither captured nor taken for the host's graph.
pub(crate) fn fresh_empty_node() -> Address {
    #[repr(C)]
    struct Roomy(Tensor, [u8; MOST_ADDED_NAME_BYTES]);
    thread_local! {
        static NODE: *mut Roomy = Box::into_raw(Box::new(Roomy(Tensor::blank(), [0; _])));
    }
    // SAFETY: it is never freed, and only this thread's views have it.
    let Roomy(node, _) = unsafe { &mut *NODE.with(|node| *node) };
    node.op_params[0] = node.op_params[0].wrapping_add(1);
    node.address()
}
