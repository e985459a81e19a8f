//! Vectorised, multi-threaded CPU kernels for LLM operators, over plain slices.
//!
//! Every kernel is a method of [`Cpu`], which holds the threads and picks the vector
//! instructions at run time.
//!
//! ```
//! use tokenroof_kernels::{Cpu, bf16};
//!
//! let cpu = Cpu::new()?;
//! let logits = [1.0, 1.0, 0.0, f32::NEG_INFINITY].map(bf16::from_f32);
//! let mut probabilities = [bf16::ZERO; 4];
//! cpu.softmax(&logits, &mut probabilities, 2)?;
//! assert_eq!(probabilities.map(bf16::to_f32), [0.5, 0.5, 1.0, 0.0]);
//! # Ok::<(), tokenroof_kernels::Error>(())
//! ```
//!
//! Tensors are row-major. Arithmetic is in `f32`, rounded once on output to nearest. Ties go
//! to even, except after an approximate function such as `exp` or a root, where they may go either
//! way. A kernel checks its arguments first, so after an error its outputs are as they were.
#![warn(missing_docs)]
#![allow(unsafe_code)]

mod cpu;
mod disjoint;
mod error;
mod isa;
#[doc(hidden)]
pub mod limits;
mod ops;
#[cfg(all(feature = "precompiled", not(test)))]
#[doc(hidden)]
pub mod precompiled;
mod queues;
mod simd;

pub use cpu::Cpu;
pub use error::Error;
pub use half::{bf16, f16};
pub use isa::Isa;
pub use ops::arithmetic::Arithmetic;
pub use ops::attention::{PagedKv, Queries};
pub use ops::experts::ExpertRows;
pub use ops::gemm::PackedWeights;
pub use ops::head_rms_norm::Heads;
pub use ops::kv_cache::KvCache;
pub use ops::matmul::Layout;
pub use ops::moe_scatter::{Dispatch, Routing};
pub use ops::qkv::PackedQkv;
pub use ops::quantize::QuantizedRows;
pub use ops::rotary::Rope;
pub use simd::Float;
