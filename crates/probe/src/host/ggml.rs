//! ggml's tensor, and the functions that the probe calls.

use std::ffi::{CStr, c_char, c_int};
use std::mem::{self, offset_of, transmute};
use std::sync::{Mutex, PoisonError};
use std::{ptr, slice};

use super::backend;
use super::system::{self, Scope};
use crate::records::{Address, Build, Device};
use crate::wire::Name;

/// `struct ggml_tensor`. [`Ggml::load`] checks that the library agrees. A fork's name may be longer,
/// which moves only the last two fields.
#[repr(C)]
pub(crate) struct Tensor {
    pub(crate) data_type: c_int,
    pub(crate) buffer: Address,
    pub(crate) dims: [u64; 4],
    pub(crate) strides: [usize; 4],
    pub(crate) op: c_int,
    pub(crate) op_params: [u32; 16],
    pub(crate) flags: i32,
    sources: [Address; 10],
    view_of: Address,
    pub(crate) view_offset: usize,
    pub(crate) data: Address,
    name: [u8; 64],
    extra: Address,
    /// ggml zeroes this and never looks at it again.
    padding: usize,
}

pub(crate) const OUTPUT_FLAG: i32 = 2;
pub(crate) const COMPUTE_FLAG: i32 = 16;
pub(crate) const WEIGHTS_USAGE: c_int = 1;
pub(crate) const COMPUTE_USAGE: c_int = 2;
const CPU_DEVICE: c_int = 0;
pub(crate) const F32_TYPE: c_int = 0;
pub(super) const I32_TYPE: c_int = 26;
/// `struct ggml_object`, which `ggml_tensor_overhead` counts too.
const OBJECT_BYTES: usize = 32;
/// By which a fork's names may be longer. stable-diffusion.cpp's have 96 bytes more.
pub(super) const MOST_ADDED_NAME_BYTES: usize = 448;

/// The tensor at an address that ggml gave during the current hook, or in a graph that it still holds.
pub(crate) fn tensor<'a>(address: Address) -> &'a Tensor {
    // SAFETY: the layout was checked, and ggml does not change a graph while a hook for it runs.
    unsafe { &*(address as *const Tensor) }
}

impl Tensor {
    pub(super) fn blank() -> Self {
        // SAFETY: a tensor has only numbers.
        unsafe { mem::zeroed() }
    }

    /// Takes on the operator of `node`.
    pub(super) fn imitate(&mut self, node: &Self, sources: &[Self]) {
        (self.op, self.op_params, self.flags) = (node.op, node.op_params, COMPUTE_FLAG);
        for (own, source) in self.sources.iter_mut().zip(sources) {
            *own = source.address();
        }
    }

    pub(crate) fn address(&self) -> Address {
        ptr::from_ref(self) as Address
    }

    pub(crate) fn name(&self) -> &[u8] {
        let name = self.address() + offset_of!(Self, name);
        // SAFETY: ggml ends a name with a zero inside the tensor, however long its names are.
        unsafe { CStr::from_ptr(name as *const c_char) }.to_bytes()
    }

    pub(crate) fn source(&self, index: usize) -> Option<&Self> {
        (self.sources[index] != 0).then(|| tensor(self.sources[index]))
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &Self> {
        (0..self.sources.len()).filter_map(|index| self.source(index))
    }

    /// The tensor whose memory this one uses.
    pub(crate) fn root(&self) -> &Self {
        if self.view_of == 0 {
            self
        } else {
            tensor(self.view_of)
        }
    }

    pub(crate) fn elements(&self) -> u64 {
        self.dims.iter().product()
    }

    pub(crate) fn holds_integers(&self) -> bool {
        self.data_type == I32_TYPE && self.elements() > 0
    }

    /// The bytes from the first integer to the last.
    fn span(&self) -> usize {
        let axes = self.dims.iter().zip(self.strides);
        4 + axes
            .map(|(&len, stride)| (len as usize - 1) * stride)
            .sum::<usize>()
    }

    fn gather(&self, bytes: &[u8]) -> Vec<u32> {
        let mut integers = Vec::with_capacity(self.elements() as usize);
        let [columns, rows, planes, _] = self.dims.map(|len| len as usize);
        for row in 0..self.elements() as usize / columns {
            let start = row % rows * self.strides[1]
                + row / rows % planes * self.strides[2]
                + row / rows / planes * self.strides[3];
            let places = (0..columns).map(|column| start + column * self.strides[0]);
            integers.extend(places.map(|at| u32::from_ne_bytes(bytes[at..].as_chunks().0[0])));
        }
        integers
    }
}

/// Sets a tensor's flags, and gives the former ones.
pub(crate) fn replace_flags(address: Address, flags: i32) -> i32 {
    // SAFETY: as for `tensor`; the caller holds no reference to it.
    unsafe { ptr::replace((address + offset_of!(Tensor, flags)) as *mut i32, flags) }
}

/// A word that the probe keeps in a node, so that all workers agree on what to do with it.
#[inline]
pub(crate) fn mark(address: Address) -> usize {
    tensor(address).padding
}

pub(crate) fn set_mark(address: Address, mark: usize) {
    // SAFETY: as for `replace_flags`.
    unsafe { ptr::write((address + offset_of!(Tensor, padding)) as *mut usize, mark) }
}

/// A C string that ggml owns.
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

impl Text {
    pub(crate) fn name(self) -> Name {
        // SAFETY: ggml's functions return null or a C string.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) });
        Name::new(text.unwrap_or_default().to_bytes())
    }
}

/// The function of this name, which must have the type `F`.
pub(crate) unsafe fn function<F: Copy>(scope: Scope, name: &CStr) -> Option<F> {
    // SAFETY: the caller vouches for the type.
    scope
        .find(name)
        .map(|address| unsafe { mem::transmute_copy(&address) })
}

macro_rules! functions {
    ($table:ident: $($field:ident = $name:literal: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// They take the addresses of live objects, as hooks receive them.
        pub(crate) struct $table {
            $(pub(crate) $field: extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $table {
            fn find(scope: Scope) -> Result<Self, String> {
                let missing = |name: &std::ffi::CStr| format!("this ggml has no {}", name.to_string_lossy());
                Ok(Self {
                    // SAFETY: the types are those of ggml's headers.
                    $($field: unsafe { function(scope, $name) }.ok_or_else(|| missing($name))?,)*
                })
            }
        }
    };
}
pub(super) use functions;

functions! {
    Functions:
    tensor_overhead = c"ggml_tensor_overhead": fn() -> usize;
    tensor_name = c"ggml_get_name": fn(&Tensor) -> Address;
    tensor_data = c"ggml_get_data": fn(&Tensor) -> Address;
    tensor_elements = c"ggml_nelements": fn(&Tensor) -> u64;
    tensor_get = c"ggml_backend_tensor_get": fn(&Tensor, *mut u8, usize, usize);
    tensor_set = c"ggml_backend_tensor_set": fn(Address, Address, usize, usize);
    op_name = c"ggml_op_name": fn(c_int) -> Text;
    op_description = c"ggml_op_desc": fn(&Tensor) -> Text;
    type_name = c"ggml_type_name": fn(c_int) -> Text;
    block_bytes = c"ggml_type_size": fn(c_int) -> u64;
    block_elements = c"ggml_blck_size": fn(c_int) -> u64;
    graph_nodes = c"ggml_graph_nodes": fn(Address) -> *const Address;
    graph_len = c"ggml_graph_n_nodes": fn(Address) -> c_int;
    buffer_name = c"ggml_backend_buffer_name": fn(Address) -> Text;
    buffer_bytes = c"ggml_backend_buffer_get_size": fn(Address) -> u64;
    buffer_base = c"ggml_backend_buffer_get_base": fn(Address) -> Address;
    buffer_usage = c"ggml_backend_buffer_get_usage": fn(Address) -> c_int;
    buffer_is_host = c"ggml_backend_buffer_is_host": fn(Address) -> bool;
    buffer_type = c"ggml_backend_buffer_get_type": fn(Address) -> Address;
    buffer_type_name = c"ggml_backend_buft_name": fn(Address) -> Text;
    buffer_type_device = c"ggml_backend_buft_get_device": fn(Address) -> Address;
    device_type = c"ggml_backend_dev_type": fn(Address) -> c_int;
    device_description = c"ggml_backend_dev_description": fn(Address) -> Text;
    device_memory = c"ggml_backend_dev_memory": fn(Address, &mut u64, &mut u64);
    device_registry = c"ggml_backend_dev_backend_reg": fn(Address) -> Address;
    registry_function = c"ggml_backend_reg_get_proc_address": fn(Address, *const c_char) -> Address;
    backend_name = c"ggml_backend_name": fn(Address) -> Text;
    backend_device = c"ggml_backend_get_device": fn(Address) -> Address;
    finish = c"ggml_backend_synchronize": fn(Address);
    backend_count = c"ggml_backend_sched_get_n_backends": fn(Address) -> c_int;
    backend = c"ggml_backend_sched_get_backend": fn(Address, c_int) -> Address;
    compute_bytes = c"ggml_backend_sched_get_buffer_size": fn(Address, Address) -> u64;
    set_callback = c"ggml_backend_sched_set_eval_callback": fn(Address, Option<extern "C" fn(Address, bool, Address) -> bool>, Address);
}

/// What the probe needs to know of an operator. Their numbers differ between builds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Op {
    /// Does no work.
    View,
    GetRows,
    Rope,
    /// Its third source holds expert ids.
    Routed,
    Other,
}

pub(crate) struct Ggml {
    pub(crate) call: Functions,
    /// Whether tensors are exactly as [`Tensor`] says, so that the probe can make and mark them.
    pub(crate) has_usual_names: bool,
    pub(super) graph_view: Option<Address>,
    pub(crate) compute_slot: Option<usize>,
    pub(crate) copy_count: Option<extern "C" fn(Address) -> c_int>,
    pub(crate) scope: Scope,
    pub(crate) is_multi_buffer: Option<extern "C" fn(Address) -> bool>,
    compute_buffer_type: Option<extern "C" fn(Address, Address) -> Address>,
    version: Option<Name>,
    commit: Option<Name>,
    ops: Vec<Op>,
    /// The number of `MUL_MAT_ID`.
    pub(super) expert_product: c_int,
}

impl Ggml {
    /// The library that holds `function`, or why the probe cannot work with it.
    pub(crate) fn around(function: Address) -> Result<&'static Self, String> {
        static KNOWN: Mutex<Vec<(Address, &'static Ggml)>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, ggml)) = known.iter().find(|(known, _)| *known == function) {
            return Ok(ggml);
        }
        let ggml = Self::load(Scope::around(function).unwrap_or(Scope::GLOBAL))?;
        let ggml = Box::leak(Box::new(ggml));
        known.push((function, ggml));
        Ok(ggml)
    }

    fn load(scope: Scope) -> Result<Self, String> {
        let call = Functions::find(scope)?;
        if !has_our_layout(&call) {
            return Err("this ggml's tensors have a layout that it does not know".to_owned());
        }
        let ops = operators(&call);
        let mut numbers = 0..ops.len() as c_int;
        let expert_product = numbers.find(|&op| (call.op_name)(op).name().bytes() == b"MUL_MAT_ID");
        let text = |name| {
            // SAFETY: both functions take nothing and return a C string.
            unsafe { function::<extern "C" fn() -> Text>(scope, name) }.map(|get| get().name())
        };
        // SAFETY: the types are those of ggml's headers.
        unsafe {
            Ok(Self {
                has_usual_names: (call.tensor_overhead)() == OBJECT_BYTES + size_of::<Tensor>(),
                compute_slot: scope
                    .find(c"ggml_backend_graph_compute_async")
                    .and_then(backend::compute_slot),
                copy_count: function(scope, c"ggml_backend_sched_get_n_copies"),
                scope,
                graph_view: scope.find(c"ggml_graph_view"),
                is_multi_buffer: function(scope, c"ggml_backend_buffer_is_multi_buffer"),
                compute_buffer_type: function(scope, c"ggml_backend_sched_get_buffer_type"),
                version: text(c"ggml_version"),
                commit: text(c"ggml_commit"),
                ops,
                expert_product: expert_product.ok_or("this ggml has no MUL_MAT_ID")?,
                call,
            })
        }
    }

    #[inline]
    pub(crate) fn op(&self, node: &Tensor) -> Op {
        self.ops.get(node.op as usize).copied().unwrap_or(Op::Other)
    }

    /// False for one so old that it does not tell its version.
    pub(crate) fn is_at_least(&self, version: [u32; 3]) -> bool {
        let own = self.version.map(|it| it.to_string()).unwrap_or_default();
        own.split(['.', '-'])
            .map_while(|part| part.parse::<u32>().ok())
            .ge(version)
    }

    pub(crate) fn describes(&self, node: &Tensor, op: &[u8]) -> bool {
        (self.call.op_description)(node).name().bytes() == op
    }

    /// As [`Ggml::describes`], but without telling `UNARY`'s or `GLU`'s functions apart.
    pub(crate) fn is_any(&self, node: &Tensor, ops: &[&[u8]]) -> bool {
        ops.contains(&(self.call.op_name)(node.op).name().bytes())
    }

    /// False for a view and for an empty node.
    pub(crate) fn does_work(&self, node: &Tensor) -> bool {
        self.op(node) != Op::View && node.elements() > 0
    }

    /// Whether the tensor is, or views, a weight that has been loaded.
    pub(crate) fn is_weight(&self, tensor: &Tensor) -> bool {
        let buffer = tensor.root().buffer;
        buffer != 0 && tensor.data != 0 && (self.call.buffer_usage)(buffer) == WEIGHTS_USAGE
    }

    pub(crate) fn row_bytes(&self, data_type: c_int, columns: usize) -> usize {
        let (bytes, elements) = (self.call.block_bytes, self.call.block_elements);
        columns * bytes(data_type) as usize / elements(data_type) as usize
    }

    pub(super) fn contiguous(&self, data_type: c_int, dims: [usize; 3], data: Address) -> Tensor {
        let row = self.row_bytes(data_type, dims[0]);
        let element = (self.call.block_bytes)(data_type) as usize;
        Tensor {
            data_type,
            dims: [dims[0], dims[1], dims[2], 1].map(|len| len as u64),
            strides: [element, row, row * dims[1], row * dims[1] * dims[2]],
            data,
            ..Tensor::blank()
        }
    }

    /// A copy of a weight. One that the CPU has repacked cannot be had.
    pub(crate) fn bytes(&self, weight: &Tensor) -> Option<Vec<u8>> {
        let buffer = weight.root().buffer;
        ((self.call.buffer_is_host)(buffer) || !self.is_on_host(buffer)).then(|| {
            let mut bytes = vec![0; self.row_bytes(weight.data_type, weight.elements() as usize)];
            (self.call.tensor_get)(weight, bytes.as_mut_ptr(), 0, bytes.len());
            bytes
        })
    }

    pub(crate) fn floats(&self, weight: &Tensor) -> Option<Vec<f32>> {
        let bytes = (weight.data_type == F32_TYPE).then(|| self.bytes(weight))??;
        let floats = bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes);
        Some(floats.collect())
    }

    pub(crate) fn nodes<'a>(&self, graph: Address) -> &'a [Address] {
        match (self.call.graph_len)(graph) {
            // SAFETY: ggml gives the array and its length.
            len @ 1.. => unsafe {
                slice::from_raw_parts((self.call.graph_nodes)(graph), len as usize)
            },
            _ => &[],
        }
    }

    pub(crate) fn backends(&self, scheduler: Address) -> impl Iterator<Item = Address> {
        let indices = 0..(self.call.backend_count)(scheduler);
        indices.map(move |index| (self.call.backend)(scheduler, index))
    }

    /// Whether a back end works apart from the calling thread and the host's memory.
    pub(crate) fn is_device(&self, backend: Address) -> bool {
        !matches!(
            (self.call.backend_name)(backend).name().bytes(),
            b"CPU" | b"BLAS"
        )
    }

    fn describe_device(&self, backend: Address) -> Option<Device> {
        let device = Some((self.call.backend_device)(backend)).filter(|&device| device != 0)?;
        let (mut free_bytes, mut memory_bytes) = (0, 0);
        (self.call.device_memory)(device, &mut free_bytes, &mut memory_bytes);
        Some(Device {
            backend: (self.call.backend_name)(backend).name(),
            description: (self.call.device_description)(device).name(),
            memory_bytes,
        })
    }

    /// A buffer of repacked weights does not call itself a host buffer, but belongs to the CPU.
    pub(crate) fn is_on_host(&self, buffer: Address) -> bool {
        (self.call.buffer_is_host)(buffer) || self.is_of_cpu((self.call.buffer_type)(buffer))
    }

    pub(crate) fn is_of_cpu(&self, buffer_type: Address) -> bool {
        let device = (self.call.buffer_type_device)(buffer_type);
        device == 0 || (self.call.device_type)(device) == CPU_DEVICE
    }

    pub(crate) fn compute_buffers(&self, scheduler: Address) -> Vec<(Name, u64)> {
        let describe = |backend| {
            let name = match self.compute_buffer_type {
                Some(buffer_type) => (self.call.buffer_type_name)(buffer_type(scheduler, backend)),
                None => (self.call.backend_name)(backend),
            };
            // BLAS has the buffer that it shares with the CPU.
            let name = Some(name.name()).filter(|name| name.bytes() != b"BLAS");
            let name = name.unwrap_or(Name::new(b"CPU"));
            (name, (self.call.compute_bytes)(scheduler, backend))
        };
        self.backends(scheduler).map(describe).collect()
    }

    /// A tensor's integers, the first axis varying fastest. No back end may be writing them.
    pub(crate) fn integers(&self, tensor: &Tensor) -> Option<Vec<u32>> {
        tensor.holds_integers().then(|| self.words(tensor))?
    }

    /// The same for the bits of its floats.
    pub(crate) fn float_bits(&self, tensor: &Tensor) -> Option<Vec<u32>> {
        (tensor.data_type == F32_TYPE && tensor.elements() > 0).then(|| self.words(tensor))?
    }

    fn words(&self, tensor: &Tensor) -> Option<Vec<u32>> {
        let buffer = tensor.root().buffer;
        if buffer == 0 || tensor.data == 0 {
            return None;
        }
        if (self.call.buffer_is_host)(buffer) {
            // SAFETY: the tensor's memory is the host's, and reaches to its last element.
            let bytes = unsafe { slice::from_raw_parts(tensor.data as *const u8, tensor.span()) };
            return Some(tensor.gather(bytes));
        }
        let mut bytes = vec![0; tensor.span()];
        (self.call.tensor_get)(tensor, bytes.as_mut_ptr(), 0, bytes.len());
        Some(tensor.gather(&bytes))
    }

    pub(crate) fn build(&self, backends: &[Address]) -> Build {
        // SAFETY: llama.cpp's common code has these as functions in newer builds, and as
        // variables in older ones.
        let (llama_number, llama_commit) = unsafe {
            let scope = Scope::GLOBAL;
            let number = function::<extern "C" fn() -> u32>(scope, c"_Z18llama_build_numberv")
                .map(|get| get())
                .or_else(|| Some(*(scope.find(c"LLAMA_BUILD_NUMBER")? as *const u32)));
            let commit = function::<extern "C" fn() -> Text>(scope, c"_Z12llama_commitv")
                .map(|get| get())
                .or_else(|| Some((scope.find(c"LLAMA_COMMIT")? as *const Text).read()));
            (number, commit.map(Text::name))
        };
        // The CPU is a scheduler's last back end.
        let cpu = backends.last().copied().filter(|&it| !self.is_device(it));
        let devices = backends.iter().filter(|&&it| self.is_device(it));
        Build {
            llama_number,
            llama_commit,
            ggml_version: self.version,
            ggml_commit: self.commit,
            libraries: libraries(),
            devices: devices.filter_map(|&it| self.describe_device(it)).collect(),
            cpu_features: cpu.and_then(|cpu| self.features(cpu)),
        }
    }

    fn registry_of(&self, backend: Address) -> Option<Address> {
        let device = Some((self.call.backend_device)(backend)).filter(|&device| device != 0)?;
        Some((self.call.device_registry)(device))
    }

    pub(super) fn backend_function(&self, backend: Address, name: &CStr) -> Option<Address> {
        let function = (self.call.registry_function)(self.registry_of(backend)?, name.as_ptr());
        Some(function).filter(|&function| function != 0)
    }

    fn features(&self, backend: Address) -> Option<Vec<Name>> {
        let registry = self.registry_of(backend)?;
        let list = self.backend_function(backend, c"ggml_backend_get_features")?;
        type List = Option<extern "C" fn(Address) -> *const [Text; 2]>;
        // SAFETY: the function gives pairs of a name and a value, up to one without a name.
        unsafe {
            let pairs = transmute::<Address, List>(list)?(registry);
            let names = (0..)
                .map(|index| pairs.add(index).read())
                .map(|[name, _]| name.name());
            Some(names.take_while(|name| !name.bytes().is_empty()).collect())
        }
    }
}

/// The paths of llama.cpp's and ggml's.
pub(crate) fn libraries() -> Vec<Vec<u8>> {
    let mut paths = Vec::from_iter(system::mappings().into_iter().map(|mapping| mapping.path));
    paths.dedup();
    paths.retain(|path| {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        name.starts_with(b"libggml") || name.starts_with(b"libllama.")
    });
    paths
}

/// Shows ggml a tensor of our own making, and checks that it finds the fields where we put them.
fn has_our_layout(call: &Functions) -> bool {
    let mut tensor = Tensor::blank();
    (tensor.dims, tensor.data) = ([2, 3, 5, 7], 11);
    let added = (call.tensor_overhead)().checked_sub(OBJECT_BYTES + size_of::<Tensor>());
    added.is_some_and(|added| added <= MOST_ADDED_NAME_BYTES)
        && (call.tensor_name)(&tensor) == tensor.address() + offset_of!(Tensor, name)
        && (call.tensor_data)(&tensor) == tensor.data
        && (call.tensor_elements)(&tensor) == tensor.elements()
        && (call.type_name)(I32_TYPE).name().bytes() == b"i32"
}

/// ggml does not tell how many operators it has, but in every build all that matter to us come
/// before `FLASH_ATTN_EXT`.
fn operators(call: &Functions) -> Vec<Op> {
    let names = (0..128).map(|op| (call.op_name)(op).name());
    let kind = |name: Name| match name.bytes() {
        b"NONE" | b"VIEW" | b"RESHAPE" | b"PERMUTE" | b"TRANSPOSE" => Op::View,
        b"GET_ROWS" => Op::GetRows,
        b"ROPE" => Op::Rope,
        b"MUL_MAT_ID" | b"ADD_ID" => Op::Routed,
        _ => Op::Other,
    };
    names
        .take_while(|name| name.bytes() != b"FLASH_ATTN_EXT")
        .map(kind)
        .collect()
}
