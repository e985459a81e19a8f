//! AMD's and Intel's GPUs, as Linux describes them under `/sys/class/drm`.

use std::path::Path;

use super::{Gpu, table};
use crate::{entries, field, text};

const AMD: u64 = 0x1002;
const INTEL: u64 = 0x8086;
/// The lists in which AMD's drivers look up a name, the newer first.
const AMD_NAMES: [&str; 2] = [
    "opt/amdgpu/share/libdrm/amdgpu.ids",
    "usr/share/libdrm/amdgpu.ids",
];
/// Intel's drivers tell neither a name nor a size here, so only these are found.
const INTEL_CARDS: [(u64, &str); 9] = [
    (0x56a0, "Arc A770"),
    (0x56a1, "Arc A750"),
    (0x56a2, "Arc A580"),
    (0x56a5, "Arc A380"),
    (0xe20b, "Arc B580"),
    (0xe20c, "Arc B570"),
    (0xe211, "Arc Pro B60"),
    (0xe212, "Arc Pro B50"),
    (0xe223, "Arc Pro B70"),
];

pub(super) fn find(root: &Path, processor: &dyn Fn() -> String) -> Vec<Gpu> {
    let mut nodes = Vec::from_iter(entries(root.join("sys/class/drm")));
    nodes.sort();
    let gpus = nodes.iter().filter_map(|node| {
        let name = node.file_name()?.to_str()?;
        // A container is told of all the host's GPUs, and given the files of its own.
        if !name.starts_with("renderD") || !root.join("dev/dri").join(name).exists() {
            return None;
        }
        let device = node.join("device");
        match hexadecimal(&text(device.join("vendor")))? {
            AMD => of_amd(root, &device, processor),
            INTEL => of_intel(&device),
            _ => None,
        }
    });
    gpus.collect()
}

fn of_amd(root: &Path, device: &Path, processor: &dyn Fn() -> String) -> Option<Gpu> {
    let bytes = |what: &str| field(&text(device.join(format!("mem_info_{what}"))), "");
    let free = |pool| {
        let used = bytes(&format!("{pool}_used"))?;
        Some(bytes(&format!("{pool}_total"))?.saturating_sub(used))
    };
    let (own, name) = (bytes("vram_total")?, amd_name(root, device));
    // The driver has these files only for memory on a card.
    let signs = ["mem_busy_percent", "mem_info_vram_vendor"];
    let is_listed = |name: &String| table::find_sized(name, own).is_some();
    if signs.iter().any(|file| device.join(file).exists()) || name.iter().any(is_listed) {
        let number = || format!("AMD GPU {}", text(device.join("device")).trim());
        let name = name.unwrap_or_else(number);
        return Some(Gpu::reported(&name, own, free("vram")));
    }
    let in_processor = processor().split_once("Radeon").map(|it| it.1.to_owned());
    let mut names = name.into_iter().chain(in_processor);
    let gpu = names.find_map(|name| Gpu::named(&name).ok().filter(|gpu| gpu.is_unified))?;
    // What the firmware sets aside for the GPU is hidden from the system, as a card's memory is.
    Some(if own > bytes("gtt_total")? {
        Gpu {
            memory_bytes: Some(own),
            free_bytes: free("vram"),
            is_unified: false,
            ..gpu
        }
    } else {
        let free_bytes = free("vram").zip(free("gtt")).map(|(a, b)| a + b);
        Gpu { free_bytes, ..gpu }
    })
}

fn amd_name(root: &Path, device: &Path) -> Option<String> {
    let [id, revision] = ["device", "revision"].map(|file| hexadecimal(&text(device.join(file))));
    let start = format!("{:04X},\t{:02X},", id?, revision?);
    let listed = AMD_NAMES.iter().find_map(|list| {
        let lines = text(root.join(list));
        let name = lines.lines().find_map(|line| line.strip_prefix(&start));
        name.map(str::to_owned)
    });
    let name = listed.unwrap_or_else(|| text(device.join("product_name")));
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}

fn of_intel(device: &Path) -> Option<Gpu> {
    let id = hexadecimal(&text(device.join("device")))?;
    let (_, name) = INTEL_CARDS.iter().find(|card| card.0 == id)?;
    // The two sizes of the A770 have one number. A resizable window on the memory tells them apart.
    let window = |line: &str| {
        let mut bounds = line.split(' ').map(hexadecimal);
        let (first, last) = (bounds.next()??, bounds.next()??);
        last.checked_sub(first)
    };
    let windows = text(device.join("resource"));
    let widest = windows.lines().filter_map(window).max();
    let sized = widest.and_then(|bytes| table::find_sized(name, bytes));
    sized.or_else(|| table::find(name, None)).map(Gpu::of)
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::super::GIB;
    use super::*;

    const NAMES: &str = "# List\n1.0.0\n744C,\tC8,\tAMD Radeon RX 7900 XTX\n\
                         744C,\tCC,\tAMD Radeon RX 7900 XT\n66A1,\t02,\tAMD Instinct MI60 / MI50\n\
                         164E,\tD8,\tAMD Radeon 610M\n";

    type Files = Vec<(&'static str, String)>;

    fn device(vendor: &str, id: &str, revision: &str) -> Files {
        let files = [("vendor", vendor), ("device", id), ("revision", revision)];
        Vec::from(files.map(|(file, number)| (file, format!("0x{number}\n"))))
    }

    /// With 1 GiB in use of each pool.
    fn amd(id: &str, revision: &str, [own, borrowed]: [u64; 2], is_card: bool) -> Files {
        let sizes = [
            ("mem_info_vram_total", own),
            ("mem_info_vram_used", 1),
            ("mem_info_gtt_total", borrowed),
            ("mem_info_gtt_used", 1),
        ];
        let mut files = device("1002", id, revision);
        files.extend(sizes.map(|(file, size)| (file, format!("{}\n", size * GIB))));
        files.extend(is_card.then(|| ("mem_busy_percent", "0\n".to_owned())));
        files
    }

    /// Only the first `given` of `devices` are under `/dev`.
    fn seen(processor: &str, devices: &[Files], given: usize) -> Vec<Gpu> {
        let root = tempfile::tempdir().unwrap();
        let write = |name: String, content: &str| {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        };
        write(AMD_NAMES[1].to_owned(), NAMES);
        for (number, files) in devices.iter().enumerate() {
            for node in [format!("renderD{}", 128 + number), format!("card{number}")] {
                for (file, content) in files {
                    write(format!("sys/class/drm/{node}/device/{file}"), content);
                }
                if number < given {
                    write(format!("dev/dri/{node}"), "");
                }
            }
        }
        find(root.path(), &|| processor.to_owned())
    }

    #[test]
    fn cards_are_named_by_their_numbers_and_small_integrated_gpus_are_left_out() {
        let window = "0x00000000a0000000 0x00000000a0ffffff 0x140204\n\
                      0x0000004000000000 0x00000043ffffffff 0x14220c\n0x0 0x0 0x0\n";
        let large_arc = [
            device("8086", "56a0", "08"),
            vec![("resource", window.to_owned())],
        ];
        let devices = [
            amd("744c", "cc", [20, 32], true),
            amd("66a1", "02", [16, 32], true),
            amd("7fff", "c0", [12, 32], true),
            amd("164e", "d8", [2, 32], false),
            large_arc.concat(),
            device("8086", "56a0", "08"),
            device("8086", "a780", "04"),
            device("10de", "2684", "a1"),
            amd("744c", "c8", [24, 32], true),
        ];
        let gpus = seen("AMD Ryzen 9 7950X 16-Core Processor", &devices, 8);
        fn figures(gpu: &Gpu) -> (&str, u64, Option<u64>, Option<f64>) {
            let free = gpu.free_bytes.map(|bytes| bytes / GIB);
            let memory = gpu.memory_bytes.unwrap() / GIB;
            (&gpu.name, memory, free, gpu.bytes_per_second)
        }
        assert_eq!(
            Vec::from_iter(gpus.iter().map(figures)),
            [
                ("AMD Radeon RX 7900 XT", 20, Some(19), Some(800e9)),
                ("AMD Instinct MI50 16GB", 16, Some(15), Some(1024e9)),
                ("AMD GPU 0x7fff", 12, Some(11), None),
                ("Intel Arc A770 16GB", 16, None, Some(560e9)),
                ("Intel Arc A770 8GB", 8, None, Some(512e9)),
            ]
        );
    }

    #[test]
    fn a_large_integrated_gpu_has_what_the_firmware_and_the_driver_give_it() {
        let processor = "AMD RYZEN AI MAX+ 395 w/ Radeon 8060S";
        let with = |sizes| seen(processor, &[amd("1586", "c1", sizes, false)], 1).remove(0);
        let (sharing, owning) = (with([1, 61]), with([96, 16]));
        assert_eq!(sharing.bytes_per_second, Some(256e9));
        assert!(sharing.is_unified && !owning.is_unified);
        assert_eq!(sharing.share_of(125 * GIB), 60 * GIB);
        assert_eq!(owning.share_of(31 * GIB), 96 * GIB);
    }

    #[test]
    fn every_intel_card_is_in_the_table() {
        for (_, name) in INTEL_CARDS {
            assert!(Gpu::named(name).is_ok(), "{name}");
        }
    }
}
