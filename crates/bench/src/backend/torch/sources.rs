//! The worker's Python files, which the binary carries.

use std::path::Path;
use std::{fs, io};

pub(super) const ENTRY: &str = "start.py";

macro_rules! embed {
    ($($file:literal),* $(,)?) => {
        &[$(($file, include_str!(concat!("../../../python/", $file)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "start.py",
    "tokenroof_torch.py",
    "tokenroof_worker/__init__.py",
    "tokenroof_worker/channel.py",
    "tokenroof_worker/collectives.py",
    "tokenroof_worker/compiler.py",
    "tokenroof_worker/devices.py",
    "tokenroof_worker/environment.py",
    "tokenroof_worker/errors.py",
    "tokenroof_worker/graphs.py",
    "tokenroof_worker/limits.py",
    "tokenroof_worker/loaded.py",
    "tokenroof_worker/main.py",
    "tokenroof_worker/memory.py",
    "tokenroof_worker/operators/__init__.py",
    "tokenroof_worker/operators/attention.py",
    "tokenroof_worker/operators/basic.py",
    "tokenroof_worker/operators/common.py",
    "tokenroof_worker/operators/float_products.py",
    "tokenroof_worker/operators/flash_attention.py",
    "tokenroof_worker/operators/dense.py",
    "tokenroof_worker/operators/norms.py",
    "tokenroof_worker/operators/pointwise.py",
    "tokenroof_worker/operators/routing.py",
    "tokenroof_worker/operators/gemm.py",
    "tokenroof_worker/operators/quantize.py",
    "tokenroof_worker/providers.py",
    "tokenroof_worker/session.py",
];

pub(super) fn unpack(folder: &Path) -> io::Result<()> {
    FILES.iter().try_for_each(|(name, text)| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)
    })
}
