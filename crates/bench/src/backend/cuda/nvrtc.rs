//! NVIDIA's run-time compiler. cudarc's binding finds it only by the names of one major version,
//! so this one opens whichever file it is given.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;
use std::{fmt, ptr};

use libloading::Library;

use super::device::Version;
use super::program::{Program, SOURCES};
use crate::backend::Failure;

/// What to compile for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    /// Machine code for this compute capability.
    Native(u32),
    /// PTX, which the driver translates for a GPU that is newer than the compiler.
    Portable(u32),
}

impl Target {
    pub(super) fn has_wgmma(self) -> bool {
        self == Self::Native(90)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Native(capability) if self.has_wgmma() => write!(formatter, "sm_{capability}a"),
            Self::Native(capability) => write!(formatter, "sm_{capability}"),
            Self::Portable(capability) => write!(formatter, "compute_{capability}"),
        }
    }
}

type Handle = *mut c_void;
type Texts = *const *const c_char;

/// The functions of nvrtc.h that we call. Each returns zero on success.
struct Functions {
    create: unsafe extern "C" fn(
        *mut Handle,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> c_int,
    compile: unsafe extern "C" fn(Handle, c_int, Texts) -> c_int,
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    log: Getter,
    cubin: Getter,
    ptx: Getter,
}

struct Getter {
    size: unsafe extern "C" fn(Handle, *mut usize) -> c_int,
    contents: unsafe extern "C" fn(Handle, *mut u8) -> c_int,
}

impl Getter {
    /// Empty if the compiler has none.
    ///
    /// # Safety
    /// `program` must be live.
    unsafe fn get(&self, program: Handle) -> Vec<u8> {
        let mut size = 0;
        // SAFETY: the buffer has the size that the compiler asks for.
        unsafe {
            (self.size)(program, &raw mut size);
            let mut bytes = vec![0; size];
            if size > 0 && (self.contents)(program, bytes.as_mut_ptr()) != 0 {
                bytes.clear();
            }
            bytes
        }
    }
}

pub(super) struct Nvrtc {
    pub(super) version: Version,
    /// The compute capabilities that it can compile for.
    pub(super) capabilities: Vec<u32>,
    functions: Functions,
    _libraries: Vec<Library>,
}

pub(super) struct Compiled {
    /// A cubin, or PTX that ends in a zero byte.
    pub(super) image: Vec<u8>,
    #[cfg_attr(
        not(all(test, target_os = "linux")),
        expect(dead_code, reason = "tests read the register report")
    )]
    pub(super) log: String,
}

impl Nvrtc {
    /// `path` is a file, or a bare name for the system's loader to find.
    pub(super) fn open(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: this is the vendor's library, and the types are those of its header.
        unsafe {
            let library = Library::new(path)?;
            let getter = |name: &str| {
                Ok::<_, libloading::Error>(Getter {
                    size: *library.get(format!("{name}Size").as_str())?,
                    contents: *library.get(name)?,
                })
            };
            let functions = Functions {
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: getter("nvrtcGetProgramLog")?,
                cubin: getter("nvrtcGetCUBIN")?,
                ptx: getter("nvrtcGetPTX")?,
            };
            type Two = unsafe extern "C" fn(*mut u32, *mut u32) -> c_int;
            type One = unsafe extern "C" fn(*mut u32) -> c_int;
            let (mut version, mut count) = (Version(0, 0), 0);
            library.get::<Two>("nvrtcVersion")?(&raw mut version.0, &raw mut version.1);
            library.get::<One>("nvrtcGetNumSupportedArchs")?(&raw mut count);
            let mut capabilities = vec![0; count as usize];
            library.get::<One>("nvrtcGetSupportedArchs")?(capabilities.as_mut_ptr());
            Ok(Self {
                version,
                capabilities,
                functions,
                _libraries: [library]
                    .into_iter()
                    .chain(builtins(path, version))
                    .collect(),
            })
        }
    }

    /// `extra` are further options for the compiler.
    pub(super) fn compile(
        &self,
        program: &Program,
        target: Target,
        extra: &[&str],
    ) -> Result<Compiled, Failure> {
        let options = [
            "--std=c++17".to_owned(),
            format!("--gpu-architecture={target}"),
        ]
        .into_iter()
        .chain(extra.iter().map(|&option| option.to_owned()));
        let options = CStrings::new(options);
        let names = CStrings::new(SOURCES.iter().map(|source| source.0));
        let texts = CStrings::new(SOURCES.iter().map(|source| source.1));
        let main = CStrings::new([program.source(), "main.cu".to_owned()]);

        let (functions, mut handle) = (&self.functions, ptr::null_mut());
        // SAFETY: the strings outlive the program, which is used only between its making and its end.
        let (status, log, image) = unsafe {
            let status = (functions.create)(
                &raw mut handle,
                main.pointers[0],
                main.pointers[1],
                names.len(),
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            );
            if status != 0 {
                return Err(self.failure(program, target, &format!("error {status}")));
            }
            let status = (functions.compile)(handle, options.len(), options.pointers.as_ptr());
            let image = match target {
                Target::Native(_) => functions.cubin.get(handle),
                Target::Portable(_) => functions.ptx.get(handle),
            };
            let log = functions.log.get(handle);
            (functions.destroy)(&raw mut handle);
            (status, log, image)
        };
        let log = String::from_utf8_lossy(&log)
            .trim_end_matches(['\0', '\n'])
            .to_owned();
        if status != 0 || image.is_empty() {
            return Err(self.failure(program, target, &format!("error {status}: {log}")));
        }
        Ok(Compiled { image, log })
    }

    fn failure(&self, program: &Program, target: Target, cause: &str) -> Failure {
        Failure(format!(
            "NVRTC {} could not compile {} for {target} ({cause}); try another NVRTC through CUDA_HOME",
            self.version, program.file
        ))
    }
}

/// NVRTC loads this companion by its bare name, which fails in a wheel unless it is loaded already.
fn builtins(nvrtc: &Path, Version(major, minor): Version) -> Option<Library> {
    let names = [
        format!("libnvrtc-builtins.so.{major}.{minor}"),
        format!("nvrtc-builtins64_{major}{minor}.dll"),
    ];
    let folder = nvrtc.parent().filter(|folder| folder.is_dir())?;
    let path = names
        .map(|name| folder.join(name))
        .into_iter()
        .find(|path| path.is_file())?;
    // SAFETY: the vendor's library, from the compiler's own folder.
    unsafe { Library::new(path) }.ok()
}

/// An array of C strings.
struct CStrings {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStrings {
    fn new(texts: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        let strings: Vec<CString> = texts
            .into_iter()
            .map(|text| CString::new(text).expect("our sources and options have no zero byte"))
            .collect();
        Self {
            pointers: strings.iter().map(|string| string.as_ptr()).collect(),
            _strings: strings,
        }
    }

    fn len(&self) -> c_int {
        self.pointers.len() as c_int
    }
}
