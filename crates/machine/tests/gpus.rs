//! GPUs by name.

use tokenroof_machine::gpu::{Gpu, known};

const GIB: u64 = 1 << 30;

#[test]
fn names_are_taken_as_people_and_drivers_write_them() {
    let cases = "
        RTX 3060 | rtx3060 | 3060 | NVIDIA GeForce RTX 3060 LHR => NVIDIA RTX 3060 12GB
        3060 8g | RTX 3060 (8 GB) => NVIDIA RTX 3060 8GB
        3060ti | RTX 3060 Ti 8GB => NVIDIA RTX 3060 Ti GDDR6
        RTX 3060 Ti GDDR6X => NVIDIA RTX 3060 Ti GDDR6X
        NVIDIA GeForce RTX 3060 Laptop GPU | mobile 3060 => NVIDIA RTX 3060 Laptop
        NVIDIA GeForce RTX 4050 Laptop GPU | 4050 => NVIDIA RTX 4050 Laptop
        NVIDIA GeForce RTX 4060 Ti => NVIDIA RTX 4060 Ti 8GB
        RTX 4060 Ti 16GB | rtx4060ti16gb | 4060-ti-16G => NVIDIA RTX 4060 Ti 16GB
        4070tisuper | NVIDIA GeForce RTX 4070 Ti SUPER => NVIDIA RTX 4070 Ti Super
        A6000 | rtxa6000 => NVIDIA RTX A6000
        NVIDIA RTX 6000 Ada Generation => NVIDIA RTX 6000 Ada
        RTX PRO 6000 | NVIDIA RTX PRO 6000 Blackwell Workstation Edition => NVIDIA RTX PRO 6000 Blackwell Workstation
        NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition => NVIDIA RTX PRO 6000 Blackwell Max-Q
        NVIDIA RTX PRO 6000 Blackwell Server Edition => NVIDIA RTX PRO 6000 Blackwell Server
        A100 | NVIDIA A100-PCIE-40GB => NVIDIA A100 PCIe 40GB
        A100-SXM4-80GB | a100 80gb sxm => NVIDIA A100 SXM4 80GB
        A100 80GB | NVIDIA A100 80GB PCIe => NVIDIA A100 PCIe 80GB
        NVIDIA H100 80GB HBM3 | H100 SXM => NVIDIA H100 SXM5 80GB HBM3
        H100 | NVIDIA H100 PCIe => NVIDIA H100 PCIe 80GB HBM2e
        Tesla V100-SXM2-32GB => NVIDIA V100 SXM2 32GB
        A10G | a10g 24g => NVIDIA A10G
        Tesla T4 | T4 16GB => NVIDIA T4
        DGX Spark | NVIDIA GB10 => NVIDIA GB10
        7900 XTX | AMD Radeon RX 7900 XTX (RADV NAVI31) => AMD Radeon RX 7900 XTX
        rx7900xt => AMD Radeon RX 7900 XT
        R9700 | AMD Radeon AI PRO R9700 => AMD Radeon AI PRO R9700
        MI300X | AMD Instinct MI300X OAM => AMD Instinct MI300X
        Strix Halo | AMD Radeon(TM) 8060S Graphics | Ryzen AI Max+ 395 128GB => AMD Radeon 8060S
        780M | AMD Radeon 780M Graphics => AMD Radeon 780M DDR5-5600
        780M LPDDR5X => AMD Radeon 780M LPDDR5X-7500
        Intel(R) Arc(TM) A770 Graphics (DG2) => Intel Arc A770 8GB
        b580 | arcb580 => Intel Arc B580
        Apple M3 Max | m3max | M3 Max 96GB => Apple M3 Max 30-core GPU
        M3 Max 64GB | M3 Max (16-core CPU, 40-core GPU) => Apple M3 Max 40-core GPU
        M4 | Apple M4 16GB => Apple M4 8-core GPU";
    for case in cases.trim().lines() {
        let (texts, expected) = case.split_once(" => ").unwrap();
        for text in texts.split('|') {
            assert_eq!(Gpu::named(text).unwrap().name, expected, "{text}");
        }
    }
}

#[test]
fn an_unknown_part_is_never_taken_for_a_known_one() {
    let texts = "|RTX|3061|RTX 3060 Super|RTX 3060 6GB|RTX 3090 Laptop|RTX 4090M|4090 48GB|\
                 RTX 2070 with Max-Q Design|RTX 3050 Ti|RTX 6000|RTX A5000 Laptop|GTX 780M|\
                 GeForce 890M|RX 6800M|RX 7600S|RX 7900|Tesla M4|Arc A40|Arc A770M|A100 NVL|\
                 H100 MIG 1g.10gb|M4 Ultra|M3 Max 16-core|780M DDR5-4800|2x 3090|Ü 99999999999999999999GB";
    for text in texts.split('|') {
        assert!(Gpu::named(text).is_err(), "{text}");
    }
    let message = Gpu::named("RTX 4060 Ti 12GB").unwrap_err().to_string();
    for words in ["4060 Ti 8GB", "4060 Ti 16GB", "--vram and --gpu-speed"] {
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn figures_are_in_bytes_and_operations() {
    let expected = Gpu {
        name: "NVIDIA RTX 4090".to_owned(),
        memory_bytes: Some(24 * GIB),
        free_bytes: None,
        bytes_per_second: Some(1008e9),
        operations_per_second: Some(330e12),
        is_unified: false,
    };
    assert!(known().any(|gpu| gpu == expected));
    let corrected = Gpu::named("L40S 48GB").unwrap();
    assert_eq!(corrected.memory_bytes, Some(46068 << 20));
}

#[test]
fn a_unified_part_has_a_share_of_the_machine() {
    for (name, machine, mebibytes) in [
        // As llama.cpp prints Metal's working set: 22906.50 MB and 28991.03 MB.
        ("M1 Pro", 32, 21845),
        ("M3 Pro", 36, 27648),
        ("Strix Halo", 128, 96 << 10),
        ("890M", 32, 16 << 10),
        ("DGX Spark", 128, 128 << 10),
        ("RTX 3060", 64, 12 << 10),
    ] {
        let share = Gpu::named(name).unwrap().share_of(machine * GIB);
        assert_eq!(share >> 20, mebibytes, "{name}");
    }
    let bandwidth = |memory| Gpu::named_in("M4 Max", memory).unwrap().bytes_per_second;
    assert_eq!(bandwidth(None), Some(410e9));
    assert_eq!(bandwidth(Some(128_000_000_000)), Some(546e9));
}
