//! Stands in for a function of the host's, and finds the function that its caller meant.
//!
//! A process can hold several ggml libraries in local scopes, such as one CPU back end for each
//! instruction set. Only the return address tells which is meant, so a stub passes that on.

use std::ffi::{CStr, CString};
use std::mem::transmute;
use std::sync::OnceLock;

use super::system::{self, Scope};
use crate::records::Address;

/// The arguments in registers. No hooked function has more, and none has a floating-point one.
pub(crate) type Arguments = [usize; 5];

/// On x86-64 a large struct is passed on the stack. Those of llama.cpp vary in size between
/// builds, so more than any of them is copied. On Arm it is passed by reference.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Stack([usize; if cfg!(target_arch = "x86_64") { 64 } else { 1 }]);

/// A hooked function, and the real one for each place that has called it.
pub(crate) struct Symbol {
    name: &'static CStr,
    /// One in the global scope serves every caller.
    global: OnceLock<Address>,
    known: [OnceLock<(Address, Address)>; 32],
}

impl Symbol {
    /// `name` ends in a zero.
    pub(crate) const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
            panic!("a symbol's name must end in a zero");
        };
        let known = [const { OnceLock::new() }; _];
        Self {
            name,
            global: OnceLock::new(),
            known,
        }
    }

    #[inline]
    pub(crate) fn real(&self, stub: Address, caller: Address) -> Address {
        if let Some(&real) = self.global.get() {
            return real;
        }
        let mut known = self.known.iter().map_while(OnceLock::get);
        match known.find(|(place, _)| *place == caller) {
            Some(&(_, real)) => real,
            None => self.look_up(stub, caller),
        }
    }

    #[cold]
    #[inline(never)]
    fn look_up(&self, stub: Address, caller: Address) -> Address {
        let find = |scope: Scope| scope.find(self.name).filter(|&found| found != stub);
        // After a tail call the return address lies in some other library.
        let anywhere = || {
            let paths = system::mappings().into_iter().map(|mapping| mapping.path);
            let paths = paths.filter_map(|path| CString::new(path).ok());
            let mut libraries = paths.filter(|path| path.to_string_lossy().contains(".so"));
            libraries.find_map(|path| find(Scope::of_library(&path)?))
        };
        if let Some(real) = find(Scope::NEXT) {
            return *self.global.get_or_init(|| real);
        }
        let real = Scope::around(caller)
            .and_then(find)
            .or_else(anywhere)
            .unwrap_or(absent as *const () as Address);
        let entry = (caller, real);
        let mut slots = self.known.iter();
        slots.find(|slot| *slot.get_or_init(|| entry) == entry);
        real
    }
}

/// Stands for a function that the host looked up by name and only the probe has.
extern "C" fn absent() -> usize {
    0
}

/// A call on its way to the real function.
pub(crate) struct Hooked<'a> {
    pub(crate) arguments: Arguments,
    pub(crate) real: Address,
    pub(crate) stack: &'a Stack,
}

impl Hooked<'_> {
    /// A call that came by another way than a symbol, and has no struct on the stack.
    pub(crate) fn to(real: Address, arguments: Arguments) -> Self {
        let stack = &Stack([0; _]);
        Self {
            arguments,
            real,
            stack,
        }
    }

    #[inline]
    pub(crate) fn pass_on(&self) -> usize {
        self.pass_on_with(self.arguments)
    }

    #[inline]
    pub(crate) fn pass_on_with(&self, [a, b, c, d, e]: Arguments) -> usize {
        type Real = extern "C-unwind" fn(usize, usize, usize, usize, usize) -> usize;
        // SAFETY: the function takes at most these registers, and ignores those that it does not.
        let real = unsafe { transmute::<Address, Real>(self.real) };
        real(a, b, c, d, e)
    }

    /// For a function that takes a large struct by value.
    pub(crate) fn pass_on_struct(&self) -> usize {
        if cfg!(target_arch = "aarch64") {
            return self.pass_on();
        }
        type Real = extern "C-unwind" fn(usize, usize, usize, usize, usize, Stack) -> usize;
        // SAFETY: as above, and the stack that it sees begins as the caller's did.
        let real = unsafe { transmute::<Address, Real>(self.real) };
        let [a, b, c, d, e] = self.arguments;
        real(a, b, c, d, e, *self.stack)
    }

    /// The address of a large struct that is the second argument.
    pub(crate) fn second_struct(&self) -> Address {
        match cfg!(target_arch = "aarch64") {
            true => self.arguments[1],
            false => std::ptr::from_ref(self.stack) as Address,
        }
    }
}

/// Exports each name, and sends its calls to a `fn(&Hooked) -> usize`.
macro_rules! hooks {
    ($($name:ident => $handler:path,)*) => {$(
        /// # Safety
        /// It is to be called as the function of this name is.
        #[cfg_attr(preload, unsafe(no_mangle))]
        #[unsafe(naked)]
        #[allow(non_snake_case, reason = "the name is the host's")]
        pub unsafe extern "C-unwind" fn $name() {
            use $crate::host::link::{Hooked, Stack, Symbol};

            extern "C-unwind" fn enter(
                a: usize, b: usize, c: usize, d: usize, e: usize, caller: usize, stack: Stack,
            ) -> usize {
                static SYMBOL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
                let real = SYMBOL.real($name as *const () as usize, caller);
                $handler(&Hooked { arguments: [a, b, c, d, e], real, stack: &stack })
            }
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("mov r9, [rsp]", "jmp {}", sym enter);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("mov x5, x30", "b {}", sym enter);
        }
    )*};
}

/// Exports each name of a function with up to seven integer arguments, and shows each call's
/// arguments and result to a `fn([usize; 7], usize)`.
macro_rules! watchers {
    ($($name:ident => $handler:path,)*) => {$(
        /// # Safety
        /// It is to be called as the function of this name is.
        #[cfg_attr(preload, unsafe(no_mangle))]
        #[unsafe(naked)]
        pub unsafe extern "C-unwind" fn $name() {
            use $crate::host::link::Symbol;

            // Every integer register is taken, so the caller comes in a floating-point one.
            extern "C-unwind" fn enter(
                a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, caller: f64,
            ) -> usize {
                type Real = extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;
                static SYMBOL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
                let real = SYMBOL.real($name as *const () as usize, caller.to_bits() as usize);
                // SAFETY: the function takes at most these, and ignores those that it does not.
                let result = unsafe { std::mem::transmute::<usize, Real>(real) }(a, b, c, d, e, f, g);
                $handler([a, b, c, d, e, f, g], result);
                result
            }
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("movq xmm0, qword ptr [rsp]", "jmp {}", sym enter);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("fmov d0, x30", "b {}", sym enter);
        }
    )*};
}

pub(crate) use {hooks, watchers};
