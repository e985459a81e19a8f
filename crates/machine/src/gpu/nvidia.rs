//! NVIDIA's GPUs, as `nvidia-smi` lists them and as CUDA would show them.

use std::process::Command;

use super::Gpu;
use crate::{Environment, program};

const QUERY: [&str; 2] = [
    "--query-gpu=uuid,memory.total,memory.free,name",
    "--format=csv,noheader,nounits",
];

struct Listed {
    uuid: String,
    /// `None` if its memory cannot be told. It still takes up a number.
    gpu: Option<Gpu>,
}

pub(super) fn visible(get: Environment) -> Vec<Gpu> {
    visible_to(Command::new("nvidia-smi"), get)
}

fn visible_to(mut smi: Command, get: Environment) -> Vec<Gpu> {
    let text = program::output(smi.args(QUERY)).unwrap_or_default();
    let mut listed = Vec::from_iter(text.lines().filter_map(parse));
    if get("CUDA_DEVICE_ORDER").as_deref() != Some("PCI_BUS_ID") {
        fastest_first(&mut listed);
    }
    let places = match get("CUDA_VISIBLE_DEVICES") {
        Some(choice) => chosen(&choice, &listed),
        None => Vec::from_iter(0..listed.len()),
    };
    let gpus = places.into_iter().filter_map(|at| listed[at].gpu.clone());
    gpus.collect()
}

fn parse(line: &str) -> Option<Listed> {
    let [uuid, total, free, name] = Vec::from_iter(line.splitn(4, ',').map(str::trim))[..] else {
        return None;
    };
    let bytes = |mebibytes: &str| mebibytes.parse::<u64>().ok()?.checked_mul(1 << 20);
    let gpu = match bytes(total) {
        Some(total) => Some(Gpu::reported(name, total, bytes(free))),
        None => Gpu::named(name).ok().filter(|gpu| gpu.is_unified),
    };
    let uuid = uuid.to_owned();
    uuid.starts_with("GPU-").then_some(Listed { uuid, gpu })
}

/// `nvidia-smi` goes by the bus, and CUDA by its own guess at speed.
fn fastest_first(listed: &mut [Listed]) {
    let speed = |it: &Listed| Some(it.gpu.as_ref()?.operations_per_second? as u64);
    if listed.iter().all(|it| speed(it).is_some()) {
        listed.sort_by_key(|it| std::cmp::Reverse(speed(it)));
    }
}

/// The list ends at the first entry that names no further GPU by its number or its UUID's start.
fn chosen(choice: &str, listed: &[Listed]) -> Vec<usize> {
    let place = |entry: &str| {
        if let Ok(number) = entry.parse() {
            return (number < listed.len()).then_some(number);
        }
        let mut alike = (0..listed.len()).filter(|&at| listed[at].uuid.starts_with(entry));
        let only = alike.next().filter(|_| alike.next().is_none());
        only.filter(|_| entry.starts_with("GPU-"))
    };
    let mut places = Vec::new();
    for entry in choice.split(',') {
        match place(entry.trim()).filter(|at| !places.contains(at)) {
            Some(at) => places.push(at),
            None => break,
        }
    }
    places
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const TWO: &str = "GPU-aa11, 8192, 8000, NVIDIA GeForce RTX 3060\n\
                       GPU-ab22, 24564, 20000, NVIDIA GeForce RTX 4090\n";

    /// With a stand-in for `nvidia-smi` that answers just our query, and then fails.
    fn seen(answer: &str, variables: &[(&str, &str)]) -> Vec<Gpu> {
        let script = r#"[ "$1" = --query-gpu=uuid,memory.total,memory.free,name ] &&
            [ "$2" = --format=csv,noheader,nounits ] && printf %s "$0"; exit 15"#;
        let mut smi = Command::new("sh");
        smi.args(["-c", script, answer]);
        visible_to(smi, &|name| {
            Some(variables.iter().find(|it| it.0 == name)?.1.to_owned())
        })
    }

    #[test]
    fn the_driver_gives_the_memory_and_the_table_the_speeds_of_that_size() {
        let small = Gpu {
            memory_bytes: Some(8192 << 20),
            free_bytes: Some(8000 << 20),
            ..Gpu::named("RTX 3060 8GB").unwrap()
        };
        assert_eq!(seen(TWO, &[])[1], small);
        let odd = "Unable to determine the device handle for GPU0: Unknown Error\n\
                   GPU-1, 49140, 49000, NVIDIA GeForce RTX 4090\n\
                   GPU-2, [N/A], [N/A], NVIDIA GB10\n\
                   GPU-3, [Insufficient Permissions], [N/A], NVIDIA A100-SXM4-80GB\n\
                   GPU-4, 46068, 45000, NVIDIA L40S\r\n";
        let figures = |gpu: &Gpu| (gpu.memory_bytes, gpu.bytes_per_second, gpu.is_unified);
        assert_eq!(
            Vec::from_iter(seen(odd, &[]).iter().map(figures)),
            [
                (Some(49140 << 20), None, false),
                (None, Some(273e9), true),
                (Some(46068 << 20), Some(864e9), false)
            ]
        );
        assert_eq!(seen("No devices were found\n", &[]), []);
    }

    #[test]
    fn cudas_variables_choose_and_order_the_cards() {
        let (slow, fast) = (8192, 24564);
        for (order, choice, expected) in [
            ("", "0", &[fast][..]),
            ("PCI_BUS_ID", "0", &[slow]),
            ("", "1, 0", &[slow, fast]),
            ("", "GPU-aa", &[slow]),
            ("", "0,2,1", &[fast]),
            ("", "0,0", &[fast]),
            ("", "GPU-a", &[]),
            ("", "MIG-aa11", &[]),
            ("", "-1", &[]),
            ("", "", &[]),
        ] {
            let variables = [
                ("CUDA_DEVICE_ORDER", order),
                ("CUDA_VISIBLE_DEVICES", choice),
            ];
            let sizes = seen(TWO, &variables).into_iter();
            let sizes = Vec::from_iter(sizes.map(|gpu| gpu.memory_bytes.unwrap() >> 20));
            assert_eq!(sizes, expected, "{choice}");
        }
    }
}
