//! A build's ggml, opened at run time.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};

use libloading::Library;

/// A pointer to one of ggml's objects. They live until the worker frees them or ends.
pub(super) type Handle = usize;

/// `struct ggml_init_params`.
#[repr(C)]
pub(super) struct Start {
    pub(super) bytes: usize,
    pub(super) memory: Handle,
    pub(super) allocates_nothing: bool,
}

/// Room for a `struct ggml_threadpool_params`.
#[repr(C)]
pub(super) struct PoolSettings([usize; 256]);

/// A C string that ggml owns.
#[repr(transparent)]
pub(super) struct Text(*const c_char);

impl Text {
    pub(super) fn read(self) -> String {
        // SAFETY: ggml's functions return null or a C string.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) });
        text.unwrap_or_default().to_string_lossy().into_owned()
    }
}

pub(in crate::backend::ggml) fn library_in(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{DLL_PREFIX}{name}{DLL_SUFFIX}"))
}

macro_rules! api {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Api {
            libraries: [Library; 2],
            $(pub(super) $name: extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            fn of(libraries: [Library; 2]) -> Result<Self, String> {
                let missing = |name| format!("this ggml has no {name}; use a build from 2025 or later");
                Ok(Self {
                    $($name: {
                        let name = concat!("ggml_", stringify!($name));
                        // SAFETY: the types are those of ggml's headers.
                        unsafe { find(&libraries, name) }.ok_or_else(|| missing(name))?
                    },)*
                    libraries,
                })
            }
        }
    };
}

api! {
    init: fn(Start) -> Handle;
    free: fn(Handle);
    tensor_overhead: fn() -> usize;
    graph_overhead_custom: fn(usize, bool) -> usize;
    type_name: fn(c_int) -> Text;
    op_desc: fn(Handle) -> Text;
    new_tensor_4d: fn(Handle, c_int, usize, usize, usize, usize) -> Handle;
    nbytes: fn(Handle) -> usize;
    new_graph_custom: fn(Handle, usize, bool) -> Handle;
    build_forward_expand: fn(Handle, Handle);
    graph_n_nodes: fn(Handle) -> c_int;
    graph_node: fn(Handle, c_int) -> Handle;
    graph_add_node: fn(Handle, Handle);
    threadpool_params_default: fn(c_int) -> PoolSettings;
    backend_load_all_from_path: fn(*const c_char);
    backend_dev_count: fn() -> usize;
    backend_dev_get: fn(usize) -> Handle;
    backend_dev_name: fn(Handle) -> Text;
    backend_dev_description: fn(Handle) -> Text;
    backend_dev_init: fn(Handle, Handle) -> Handle;
    backend_dev_backend_reg: fn(Handle) -> Handle;
    backend_dev_buffer_type: fn(Handle) -> Handle;
    backend_dev_supports_op: fn(Handle, Handle) -> bool;
    backend_reg_get_proc_address: fn(Handle, *const c_char) -> Handle;
    backend_buft_is_host: fn(Handle) -> bool;
    backend_alloc_ctx_tensors_from_buft: fn(Handle, Handle) -> Handle;
    backend_buffer_free: fn(Handle);
    backend_tensor_set: fn(Handle, *const u8, usize, usize);
    backend_tensor_get: fn(Handle, *mut u8, usize, usize);
    backend_graph_compute: fn(Handle, Handle) -> c_int;
}

/// # Safety
/// The function must have the type `F`.
unsafe fn find<F: Copy>(libraries: &[Library], name: &str) -> Option<F> {
    // SAFETY: the caller vouches for the type, and the libraries are never closed.
    (libraries.iter()).find_map(|it| unsafe { it.get::<F>(name.as_bytes()) }.ok().map(|it| *it))
}

impl Api {
    pub(super) fn open(folder: &Path) -> Result<Self, String> {
        let open = |name| {
            let path = library_in(folder, name);
            // SAFETY: the user has named this build to be run.
            unsafe { Library::new(&path) }.map_err(|error| {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                format!("cannot load {}: {cause}", path.display())
            })
        };
        let api = Self::of([open("ggml-base")?, open("ggml")?])?;
        // A package keeps its back ends beside its programs.
        for folder in [folder.to_owned(), folder.join("../bin")] {
            let path = CString::new(folder.into_os_string().into_encoded_bytes());
            (api.backend_load_all_from_path)(path.unwrap_or_default().as_ptr());
            if api.device("CPU").is_some() {
                break;
            }
        }
        Ok(api)
    }

    pub(super) fn devices(&self) -> impl Iterator<Item = (Handle, String)> {
        let all = (0..(self.backend_dev_count)()).map(|index| (self.backend_dev_get)(index));
        all.map(|device| (device, (self.backend_dev_name)(device).read()))
    }

    pub(super) fn device(&self, name: &str) -> Option<Handle> {
        let mut devices = self.devices();
        Some(devices.find(|(_, own)| own.eq_ignore_ascii_case(name))?.0)
    }

    /// One that not all builds have.
    pub(super) fn text(&self, function: &str) -> Option<String> {
        // SAFETY: the callers name functions that take nothing and return a C string.
        unsafe { find::<extern "C" fn() -> Text>(&self.libraries, function) }.map(|it| it().read())
    }

    pub(super) fn has(&self, function: &str) -> bool {
        // SAFETY: it is not called.
        unsafe { find::<extern "C" fn()>(&self.libraries, function) }.is_some()
    }

    /// # Safety
    /// The back end's function of this name must have the type `F`.
    pub(super) unsafe fn of_device<F: Copy>(&self, device: Handle, name: &CStr) -> Option<F> {
        let registry = (self.backend_dev_backend_reg)(device);
        let address = (self.backend_reg_get_proc_address)(registry, name.as_ptr());
        // SAFETY: the caller vouches for the type.
        (address != 0).then(|| unsafe { std::mem::transmute_copy(&address) })
    }

    /// The numbers are fixed by the GGUF format, and an old build must not be asked past its last.
    pub(super) fn type_named(&self, name: &str) -> Option<c_int> {
        const IN_EVERY_BUILD: c_int = 36;
        const MXFP4: c_int = 39;
        let is_it = |&number: &c_int| (self.type_name)(number).read().eq_ignore_ascii_case(name);
        // It came with this function.
        let newer = self.has("ggml_swiglu_oai").then_some(MXFP4);
        (0..IN_EVERY_BUILD).chain(newer).find(is_it)
    }

    /// # Safety
    /// The function must take a context, then these integers or pointers, then these floats.
    pub(super) unsafe fn call(
        &self,
        name: &str,
        context: Handle,
        words: &[usize],
        floats: &[f32],
    ) -> Option<Handle> {
        macro_rules! by_count {
            (@word $_:ident) => { usize };
            (@float $_:ident) => { f32 };
            ($([$($word:ident)*] [$($float:ident)*];)*) => {
                match (words, floats) {
                    $((&[$($word),*], &[$($float),*]) => {
                        type Function = extern "C" fn(Handle, $(by_count!(@word $word),)* $(by_count!(@float $float),)*) -> Handle;
                        // SAFETY: the caller vouches for the type. A narrower integer is passed as a word is.
                        unsafe { find::<Function>(&self.libraries, name) }.map(|it| it(context, $($word,)* $($float,)*))
                    })*
                    _ => unreachable!("no program calls {name} with these arguments"),
                }
            };
        }
        by_count! {
            [a] []; [a b] []; [a b c] []; [a b c d] []; [a b c d e] []; [a b c d e f g] [];
            [a] [u]; [a] [u v]; [a b] [u v]; [a b c d] [u v w]; [a b c d e f] [u v w x y z];
        }
    }

    /// llama.cpp asks this of every flash attention.
    pub(super) fn attend_in_float32(&self, node: Handle) {
        const PRECISION_F32: c_int = 10;
        let name = "ggml_flash_attn_ext_set_prec";
        // SAFETY: the type is that of ggml.h.
        if let Some(set) = unsafe { find::<extern "C" fn(Handle, c_int)>(&self.libraries, name) } {
            set(node, PRECISION_F32);
        }
    }
}
