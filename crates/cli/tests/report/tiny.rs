//! The tiny mixture of experts, as files.

use tokenroof_model::Model;
use tokenroof_testkit::gguf::{Gguf, Q8_0};
use tokenroof_testkit::tiny::{Tiny, table};
use tokenroof_trace::ModelTable;

use crate::Folder;

/// No step of ours reads the last three tensors.
pub(crate) fn gguf() -> Gguf {
    let mut file = Gguf::new().f32("token_embd.weight", &[32, 100]);
    for layer in 0..2 {
        file = (file.f32(&format!("blk.{layer}.attn_norm.weight"), &[32]))
            .f32(&format!("blk.{layer}.ffn_up_exps.weight"), &[32, 2, 4])
            .f32(&format!("blk.{layer}.ffn_down_exps.weight"), &[2, 32, 4]);
    }
    file.tensor("blk.1.attn_output.weight", Q8_0, &[32, 32], 1088)
        .f32("blk.1.post_attention_norm.weight", &[32])
        .f32("blk.1.post_attention_norm_2.weight", &[32])
}

pub(crate) trait Saved {
    /// A folder that holds it as t.trace.
    fn saved(&self) -> Folder;
}

impl Saved for Tiny {
    fn saved(&self) -> Folder {
        Folder::new().with("t.trace", self.bytes())
    }
}

#[test]
fn the_traces_table_is_that_of_the_file() {
    let model = Model::from_reader("m.gguf", &*gguf().bytes(), None).unwrap();
    assert_eq!(ModelTable::from(&model), table());
}
