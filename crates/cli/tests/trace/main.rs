//! `tokenroof trace` on a real llama.cpp.
#![cfg(target_os = "linux")]

mod agreement;
mod disk;
mod failures;
mod foreign;
mod hosts;
mod linking;
#[path = "../llama/mod.rs"]
mod llama;
mod mishaps;
mod observer;
mod requests;
mod served;
mod server;
mod support;
mod top;
mod vulkan;
