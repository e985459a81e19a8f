//! What the targets and their seeds share.

use std::iter;

use tokenroof_analysis::model::{Bandwidth, diff, inspect};
use tokenroof_analysis::summary::Summarizer;
use tokenroof_llama::kv_cache::CacheSettings;
use tokenroof_model::Model;
use tokenroof_trace::{Source, fork};

/// The magic and the version.
pub const TRACE_HEADER_BYTES: usize = 12;
pub const FRAME_HEAD_BYTES: usize = 16;

/// Reads a model as a file and as a stream, and works out all that the commands would.
pub fn read_model(bytes: &[u8]) {
    for len in [Some(bytes.len() as u64), None] {
        let Ok(model) = Model::from_reader("input", bytes, len) else {
            continue;
        };
        for tensor in model.tensors() {
            if let Some(count) = tensor.expert_count() {
                let last = tensor.expert(count - 1).expect("it was counted");
                assert_eq!(last.offset + last.size, tensor.offset + tensor.size);
            }
        }
        let bandwidth = Bandwidth {
            bytes_per_second: 1e9,
            measured: false,
        };
        let settings = |context| CacheSettings::new(context, Default::default());
        inspect(&model, settings, || Some(bandwidth));
        assert!(diff([&model, &model]).is_empty());
    }
}

/// Reads a trace to its end or its first fault, and summarises it.
pub fn read_trace(mut source: impl Source) {
    let mut summarizer = Summarizer::new(true);
    while let Ok(Some(step)) = source.next_step() {
        summarizer.add(&step, source.info());
    }
    summarizer.snapshot(source.info());
}

pub fn read_fork_trace(records: &[u8], table: &[u8]) {
    if let Some(layout) = fork::Layout::of(records)
        && let Ok(table) = fork::table_from_csv("table", table)
        && let Ok(reader) = fork::Reader::new("input", records, layout, table)
    {
        read_trace(reader);
    }
}

/// A step of the model in seeds/fork_table. A source's name has 20 bytes in the fork's short
/// records, and 128 in its long ones.
pub fn fork_records(name_bytes: usize) -> Vec<u8> {
    let (record_bytes, result_bytes) = if name_bytes == 20 {
        (256, 24)
    } else {
        (1024, 128)
    };
    let padded = |bytes: &[u8], len| {
        bytes
            .iter()
            .copied()
            .chain(iter::repeat(0))
            .take(len)
            .collect::<Vec<_>>()
    };
    let source = |name: &str, size: u32, offset: u64| {
        let fields = [
            &[1; 8][..],
            &size.to_le_bytes(),
            &[0, 0, u8::from(offset == 0), 0],
            &offset.to_le_bytes(),
        ];
        [
            padded(name.as_bytes(), name_bytes),
            padded(&fields.concat(), 32),
        ]
        .concat()
    };
    let operators = [
        (40, "inp_embd", source("token_embd.weight", 1280, 256)),
        (
            30,
            "ffn_moe_up-0",
            source("blk.0.ffn_up_exps.weight", 1024, 1536),
        ),
        (29, "result_output", source("output.weight", 1280, 2560)),
    ];
    let record = |(time, (operator, result, weight)): (u64, (u8, &str, Vec<u8>))| {
        let head = [
            &(time << 40).to_le_bytes()[..],
            &[0; 8],
            &[operator, 1, 3, 0, 0, 0, 0, 0],
        ]
        .concat();
        let sources = [
            weight,
            source("norm", 128, 0),
            source("ffn_moe_topk-0", 4, 0),
        ]
        .concat();
        let experts = [padded(&[2], 64), vec![1]].concat();
        let parts = [
            head,
            padded(result.as_bytes(), result_bytes),
            padded(&sources, 4 * (name_bytes + 32)),
            experts,
        ];
        padded(&parts.concat(), record_bytes)
    };
    (1..).zip(operators).flat_map(record).collect()
}
