//! Compiles this crate's own sources as a shared library, which the crate then embeds.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::{env, fs};

/// The host may need a newer libgcc_s than the system's, which a dependency of ours would load first.
const OWN_UNWINDER: [&str; 2] = ["-l", "static:-bundle,+whole-archive=gcc_eh"];

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(preload, supported)");
    let library = PathBuf::from(variable("OUT_DIR")).join("probe.so");
    let supported = variable("CARGO_CFG_TARGET_OS") == "linux"
        && variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && ["x86_64", "aarch64"].contains(&variable("CARGO_CFG_TARGET_ARCH").as_str());
    if !supported {
        return fs::write(library, []).expect("OUT_DIR is writable");
    }
    println!("cargo::rustc-cfg=supported");

    let compile = |extra: &[&str]| -> Output {
        let mut rustc = Command::new(variable("RUSTC"));
        rustc
            .args(["src/lib.rs", "--crate-name=tokenroof_probe"])
            .args(["--crate-type=cdylib", "--edition=2024", "--cap-lints=allow"])
            .args(["--cfg=preload", "--cfg=supported", "--target"])
            .arg(variable("TARGET"))
            .args(["-Copt-level=2", "-Cpanic=unwind", "-Cstrip=symbols"])
            .arg("-Ccodegen-units=1")
            .args(extra)
            .arg("-o")
            .arg(&library);
        if let Ok(linker) = env::var("RUSTC_LINKER") {
            rustc.arg(format!("-Clinker={linker}"));
        }
        rustc.output().expect("cargo names a rustc that runs")
    };
    if !compile(&OWN_UNWINDER).status.success() {
        let output = compile(&[]);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success(),
            "the probe failed to build:\n{errors}"
        );
    }
}
