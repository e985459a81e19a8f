//! Writes the tiny model's steps as the fork would, sharing no code with the reader.

use tokenroof_trace::TensorRow;

const MUL: u8 = 7;
const MUL_MAT: u8 = 29;
const MUL_MAT_ID: u8 = 30;
const GET_ROWS: u8 = 40;

/// A name, a size and, for a weight, its offset.
type Source = (String, u32, Option<u64>);

/// A step has nine records, 100 ns apart, and the next step begins 200 ns after its last.
pub(crate) struct Fork {
    pub(crate) bytes: Vec<u8>,
    /// The fork gives 0 for an offset that it did not find.
    pub(crate) knows_offsets: bool,
    pub(crate) only_experts: bool,
    record_len: usize,
    time_ns: u64,
    generating: bool,
    tensors: Vec<TensorRow>,
}

impl Fork {
    pub(crate) fn new(record_len: usize) -> Self {
        Self {
            bytes: Vec::new(),
            knows_offsets: true,
            only_experts: false,
            record_len,
            time_ns: 600_000_000_000,
            generating: false,
            tensors: tokenroof_testkit::tiny::table().tensors,
        }
    }

    /// Warm-up that the fork calls generation, a prompt of three tokens, and two generated ones.
    pub(crate) fn usual(mut self) -> Vec<u8> {
        self.step(true, 2, &[3, 2, 1, 0]);
        self.step(false, 3, &[0, 1]);
        self.step(true, 1, &[1, 0]);
        self.step(true, 1, &[2, 1]);
        self.bytes.extend([0; 4096]);
        self.bytes
    }

    /// `experts` are the first token's.
    pub(crate) fn step(&mut self, generating: bool, tokens: u32, experts: &[u32]) {
        self.generating = generating;
        let buffer = |name: &str, size| (name.to_owned(), size, None);
        let used = experts.len() as u32;
        self.record(
            GET_ROWS,
            "inp_embd",
            0,
            &[buffer("leaf_2", 4 * tokens)],
            &[],
        );
        for (layer, up, tokens) in [(0, 2, tokens), (1, 5, 1)] {
            // The ids are a view into each token's ranking of all four experts.
            let ids = buffer(
                &format!("ffn_moe_topk-{layer}"),
                4 * (4 * (tokens - 1) + used),
            );
            let inputs = [buffer("ffn_norm", 128 * tokens), ids.clone()];
            self.record(
                MUL_MAT_ID,
                &format!("ffn_moe_up-{layer}"),
                up,
                &inputs,
                experts,
            );
            let inputs = [buffer("ffn_moe_up", 8 * used * tokens), ids];
            self.record(
                MUL_MAT_ID,
                &format!("ffn_moe_down-{layer}"),
                up + 1,
                &inputs,
                experts,
            );
        }
        self.record(MUL_MAT, "attn_out-1", 7, &[buffer("kqv_out-1", 128)], &[]);
        self.record(MUL, "norm-1", 8, &[], &[]);
        self.record(MUL, "norm-1", 9, &[], &[]);
        self.record(
            MUL_MAT,
            "result_output",
            0,
            &[buffer("result_norm", 128)],
            &[],
        );
        self.time_ns += 100;
    }

    fn record(&mut self, op: u8, name: &str, tensor: usize, inputs: &[Source], experts: &[u32]) {
        self.time_ns += 100;
        if self.only_experts && op != MUL_MAT_ID {
            return;
        }
        let tensor = &self.tensors[tensor];
        let offset = if self.knows_offsets { tensor.offset } else { 0 };
        let weight = (tensor.name.clone(), tensor.size as u32, Some(offset));
        let (result_len, source_len) = if self.record_len == 256 {
            (24, 20)
        } else {
            (128, 128)
        };
        let padded = |name: &str, len: usize| {
            let mut bytes: Vec<u8> = name.bytes().take(len - 1).collect();
            bytes.resize(len, 0);
            bytes
        };
        let mut record = self.time_ns.to_le_bytes().to_vec();
        record.extend([0, 0, 0, 0, 0xff, 0xff, 1, 0]);
        record.extend([
            op,
            self.generating.into(),
            1 + inputs.len() as u8,
            0,
            0,
            0,
            0,
            0,
        ]);
        record.extend(padded(name, result_len));
        for (name, size, offset) in [&weight].into_iter().chain(inputs) {
            record.extend(padded(name, source_len));
            record.extend(0x7f00_1234_5678_u64.to_le_bytes());
            record.extend(size.to_le_bytes());
            record.extend([0xff, 0xff, offset.is_none().into(), 0]);
            record.extend(offset.unwrap_or(0x5500_0000).to_le_bytes());
            record.extend([0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0]);
        }
        record.resize(self.record_len, 0);
        if self.record_len == 1024 {
            let ids: Vec<_> = experts.iter().flat_map(|id| id.to_le_bytes()).collect();
            record[792..][..ids.len()].copy_from_slice(&ids);
            record[856] = experts.len() as u8;
        }
        self.bytes.extend(record);
    }
}
