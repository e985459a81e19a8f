//! Has ggml's CPU back end multiply a matrix that lies anywhere, on the calling thread.
//!
//! It goes through a graph of one `MUL_MAT_ID`, so each build picks the kernel that it would have
//! picked for the whole expert, and rounds as it would have.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::ptr;

use super::ggml::{self, F32_TYPE, Ggml, I32_TYPE, Tensor, function, functions};
use super::system::Scope;
use crate::records::Address;

/// The [mark](ggml::mark) of the nodes that are computed here.
pub(crate) const OWN_NODE: usize = 1;
const GRAPH_BYTES: usize = 4096;

/// `struct ggml_init_params`.
#[repr(C)]
pub(crate) struct Start {
    bytes: usize,
    memory: Address,
    allocates_nothing: bool,
}

/// `struct ggml_cplan`, with room for the fields that vary.
#[repr(C)]
pub(crate) struct Plan {
    work_bytes: usize,
    work: Address,
    rest: [usize; 30],
}

/// Room for a `struct ggml_threadpool_params`.
#[repr(C)]
pub(crate) struct PoolSettings([usize; 256]);

/// The beginning of `struct ggml_type_traits_cpu`.
#[repr(C)]
pub(crate) struct Traits {
    pub(crate) from_floats: Option<extern "C" fn(Address, Address, usize)>,
    dot: Address,
    /// The type that a matrix of this type takes its inputs in.
    pub(crate) input_type: c_int,
}

functions! {
    Calls:
    start = c"ggml_init": fn(Start) -> Address;
    end = c"ggml_free": fn(Address);
    new_graph = c"ggml_new_graph_custom": fn(Address, usize, bool) -> Address;
    add_node = c"ggml_graph_add_node": fn(Address, Address);
    pool_settings = c"ggml_threadpool_params_default": fn(c_int) -> PoolSettings;
    new_pool = c"ggml_threadpool_new": fn(&PoolSettings) -> Address;
    end_pool = c"ggml_threadpool_free": fn(Address);
    plan = c"ggml_graph_plan": fn(Address, c_int, Address) -> Plan;
    compute = c"ggml_graph_compute": fn(Address, &Plan) -> c_int;
    traits = c"ggml_get_type_traits_cpu": fn(c_int) -> &'static Traits;
    barrier = c"ggml_barrier": fn(Address);
}

/// Rows of one type, one after the other.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub(crate) address: Address,
    pub(crate) data_type: c_int,
    pub(crate) columns: usize,
    pub(crate) count: usize,
}

pub(crate) struct Cpu {
    pub(crate) ggml: &'static Ggml,
    pub(crate) call: Calls,
    /// With `--numa`, a graph moves the thread that computes it to the first node.
    pub(crate) pins_threads: bool,
}

thread_local! {
    static BENCH: RefCell<Option<Box<Bench>>> = const { RefCell::new(None) };
    static HOOK_FIRED: Cell<bool> = const { Cell::new(false) };
}

/// The node hook has met a node of ours.
pub(crate) fn note_own_node() {
    HOOK_FIRED.set(true);
}

impl Cpu {
    /// That of a scheduler, whose last back end it is.
    pub(crate) fn of(ggml: &'static Ggml, scheduler: Address) -> Option<&'static Self> {
        let cpu = ggml.backends(scheduler).last()?;
        let scope = Scope::around(ggml.backend_function(cpu, c"ggml_backend_set_n_threads")?)?;
        // SAFETY: the type is that of ggml-cpu.h.
        let is_numa = unsafe { function::<extern "C" fn() -> bool>(scope, c"ggml_is_numa") };
        Some(Box::leak(Box::new(Self {
            ggml,
            call: Calls::find(scope).ok()?,
            pins_threads: is_numa.is_some_and(|is_numa| is_numa()),
        })))
    }

    /// Whether the library's calls of its own functions reach the probe. They do not if it was
    /// linked with `-Bsymbolic-functions`.
    pub(crate) fn announces_nodes(&'static self) -> bool {
        let mut like = Tensor::blank();
        like.op = self.ggml.expert_product;
        let (one, mut product) = (1.0_f32, 0.0_f32);
        let rows = Rows {
            address: &raw const one as Address,
            data_type: F32_TYPE,
            columns: 1,
            count: 1,
        };
        HOOK_FIRED.set(false);
        // SAFETY: each of the three is one float.
        unsafe { self.multiply(&like, rows, rows, &raw mut product as Address) };
        HOOK_FIRED.get() && product == one
    }

    /// Writes a float for each row of `matrix`, for one input after the other. `like` is a
    /// `MUL_MAT_ID` node, whose parameters apply.
    ///
    /// # Safety
    /// The rows must be readable, and `output` must have room.
    pub(crate) unsafe fn multiply(
        &'static self,
        like: &Tensor,
        matrix: Rows,
        inputs: Rows,
        output: Address,
    ) {
        BENCH.with_borrow_mut(|bench| {
            bench.take_if(|bench| !ptr::eq(bench.cpu, self));
            let bench = bench.get_or_insert_with(|| Bench::new(self));
            bench.multiply(like, matrix, inputs, output);
        });
    }
}

/// A thread's graph of one node.
struct Bench {
    cpu: &'static Cpu,
    context: Address,
    graph: Address,
    pool: Address,
    node: Tensor,
    sources: [Tensor; 3],
    /// Every input goes to the one expert.
    zeros: Vec<i32>,
    work: Vec<u128>,
}

impl Bench {
    fn new(cpu: &'static Cpu) -> Box<Self> {
        let context = (cpu.call.start)(Start {
            bytes: GRAPH_BYTES,
            memory: 0,
            allocates_nothing: true,
        });
        let bench = Box::new(Self {
            cpu,
            context,
            graph: (cpu.call.new_graph)(context, 1, false),
            pool: (cpu.call.new_pool)(&(cpu.call.pool_settings)(1)),
            node: Tensor::blank(),
            sources: [(); 3].map(|()| Tensor::blank()),
            zeros: Vec::new(),
            work: Vec::new(),
        });
        (cpu.call.add_node)(bench.graph, bench.node.address());
        bench
    }

    fn multiply(&mut self, like: &Tensor, matrix: Rows, inputs: Rows, output: Address) {
        let (ggml, call) = (self.cpu.ggml, &self.cpu.call);
        self.zeros.resize(self.zeros.len().max(inputs.count), 0);
        let zeros = self.zeros.as_ptr() as Address;
        let shaped = |rows: Rows, dims| ggml.contiguous(rows.data_type, dims, rows.address);
        self.sources = [
            shaped(matrix, [matrix.columns, matrix.count, 1]),
            shaped(inputs, [inputs.columns, 1, inputs.count]),
            ggml.contiguous(I32_TYPE, [1, inputs.count, 1], zeros),
        ];
        self.node = ggml.contiguous(F32_TYPE, [matrix.count, 1, inputs.count], output);
        self.node.imitate(like, &self.sources);
        ggml::set_mark(&raw mut self.node as Address, OWN_NODE);
        let mut plan = (call.plan)(self.graph, 1, self.pool);
        let words = plan.work_bytes.div_ceil(size_of::<u128>());
        self.work.resize(self.work.len().max(words), 0);
        plan.work = self.work.as_mut_ptr() as Address;
        (call.compute)(self.graph, &plan);
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        (self.cpu.call.end_pool)(self.pool);
        (self.cpu.call.end)(self.context);
    }
}
