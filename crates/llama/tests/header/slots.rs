//! How a command's settings size the cache.

use tokenroof_llama::kv_cache::{CacheLayout, CacheSettings};

use crate::{gguf, sized, usual};

const GEMMA3_27B: &str = "block_count=62 attention.head_count=32 attention.head_count_kv=16 \
    attention.key_length=128 attention.value_length=128 attention.sliding_window=1024";

#[test]
fn cells_follow_the_slots_the_micro_batch_and_swa_full() {
    let model = gguf("gemma3", GEMMA3_27B, "");
    for (context, slots, unified, micro_batch, swa_full, expected) in [
        (8192, 1, false, 512, false, (1536, 8192)),
        (8192, 4, true, 512, false, (4608, 8192)),
        (8192, 4, false, 512, false, (4 * 1536, 8192)),
        (4096, 4, false, 512, false, (4096, 4096)),
        (8192, 1, false, 1100, false, (2304, 8192)),
        (8192, 1, false, 512, true, (8192, 8192)),
        (1000, 3, false, 512, false, (3 * 512, 3 * 512)),
    ] {
        let settings = CacheSettings {
            slots,
            unified,
            micro_batch,
            swa_full,
            ..usual(context)
        };
        let layers = sized(&model, settings).layers;
        assert_eq!((layers[0].cells, layers[5].cells), expected, "{settings:?}");
        assert_eq!(layers[0].size_bytes, expected.0 * 2 * 2048 * 2);
    }
}

#[test]
fn a_token_reads_only_its_own_sequence() {
    let model = gguf("gemma3", GEMMA3_27B, "");
    let cells_read = |unified| {
        let layers = sized(
            &model,
            CacheSettings {
                slots: 4,
                unified,
                ..usual(8192)
            },
        )
        .layers;
        [0, 5].map(|layer| layers[layer].bytes_per_token / 8192)
    };
    assert_eq!([false, true].map(cells_read), [[1024, 2048], [1024, 8192]]);
}

#[test]
fn without_flash_attention_values_are_as_wide_as_the_widest() {
    let settings =
        "block_count=2 embedding_length=128 attention.head_count=4 attention.head_count_kv=1,4";
    let widths = |name, flash_attention| {
        let cache = sized(
            &gguf(name, settings, ""),
            CacheSettings {
                flash_attention,
                ..usual(256)
            },
        );
        Vec::from_iter(cache.layers.iter().map(|layer| layer.size_bytes / 512))
    };
    assert_eq!(widths("deci", true), [32 + 32, 256]);
    assert_eq!(widths("deci", false), [32 + 128, 256]);
    assert_eq!(widths("grok", true), [32 + 128, 256]);
}

#[test]
fn types_are_refused_where_llama_cpp_refuses_them() {
    let latent = "attention.key_length=576 attention.key_length_mla=192";
    for (name, more, types, expected) in [
        ("llama", "", "q8_0,q4_0", true),
        ("phi2", "attention.key_length=80", "f32,q8_0", true),
        ("phi2", "attention.key_length=80", "q8_0,f16", false),
        ("phi2", "attention.value_length=80", "f16,q4_0", false),
        ("deepseek2", latent, "q8_0", true),
        ("deepseek2", latent, "q8_0,f16", false),
        ("grok", "", "q8_0,f16", true),
        ("grok", "", "q8_0", false),
    ] {
        let settings = format!("{more} block_count=1 embedding_length=128 attention.head_count=2");
        let layout = CacheLayout::of(&gguf(name, &settings, "")).unwrap();
        assert_eq!(
            layout.takes(types.parse().unwrap()),
            expected,
            "{name} {types}"
        );
    }
}

#[test]
fn no_slots_give_no_size() {
    let layout = CacheLayout::of(&gguf("gemma3", GEMMA3_27B, "")).unwrap();
    assert!(
        layout
            .sized(&CacheSettings {
                slots: 0,
                ..usual(256)
            })
            .is_none()
    );
}
