//! The GPUs of this machine.

use std::path::Path;
use std::process::Command;

use super::{Gpu, cards, nvidia};
use crate::memory::Memory;
use crate::{field, host, program};

/// In the order in which llama.cpp numbers them, as far as that can be told. Like llama.cpp, this
/// leaves an integrated GPU out if there is a card.
pub fn here() -> Vec<Gpu> {
    if cfg!(all(target_os = "macos", target_arch = "aarch64")) {
        let mut sysctl = Command::new("/usr/sbin/sysctl");
        let limit = program::output(sysctl.args(["-n", "iogpu.wired_limit_mb"]));
        let (installed, limit) = (Memory::now().installed, limit.unwrap_or_default());
        return vec![of_apple(&host::cpu_name(), installed, &limit)];
    }
    let nvidia = nvidia::visible(&|name| std::env::var(name).ok());
    let others = cards::find(Path::new("/"), &host::cpu_name);
    in_use([nvidia, others].concat())
}

fn in_use(mut gpus: Vec<Gpu>) -> Vec<Gpu> {
    if gpus.iter().any(|gpu| !gpu.is_unified) {
        gpus.retain(|gpu| !gpu.is_unified);
    }
    gpus
}

/// `limit` is the mebibytes that the owner allows the GPU, or 0 for Metal's own choice.
fn of_apple(processor: &str, installed: Option<u64>, limit: &str) -> Gpu {
    let limit = field(limit, "").filter(|&mebibytes| mebibytes > 0);
    Gpu {
        free_bytes: limit.map(|mebibytes| mebibytes.saturating_mul(1 << 20)),
        is_unified: true,
        ..Gpu::named_in(processor, installed).unwrap_or_else(|_| Gpu::unlisted(processor))
    }
}

#[cfg(test)]
mod tests {
    use super::super::GIB;
    use super::*;

    #[test]
    fn a_mac_is_told_by_its_processor_its_memory_and_its_owners_limit() {
        let large = of_apple("Apple M4 Max", Some(128 * GIB), "0\n");
        assert_eq!(large.bytes_per_second, Some(546e9));
        assert_eq!(large.share_of(128 * GIB), 96 * GIB);
        let raised = of_apple("Apple M4 Max", Some(36 * GIB), "30720\n");
        assert_eq!(raised.bytes_per_second, Some(410e9));
        assert_eq!(raised.share_of(36 * GIB), 30 * GIB);
        let newer = of_apple("Apple M19", Some(24 * GIB), "");
        assert_eq!(newer.bytes_per_second, None);
        assert_eq!(newer.share_of(24 * GIB), 16 * GIB);
    }

    #[test]
    fn an_integrated_gpu_counts_only_without_a_card() {
        let [card, integrated] = ["3060", "780M"].map(|name| Gpu::named(name).unwrap());
        let both = vec![integrated.clone(), card.clone()];
        assert_eq!(in_use(both), [card]);
        assert_eq!(in_use(vec![integrated.clone()]), [integrated]);
    }
}
