//! The layer and the label that a name gets.

use tokenroof_testkit::gguf::{Gguf, Value};

use crate::read;

/// Name, layer, label.
const CASES: &str = "\
token_embd.weight -1 Token Embeddings
token_embd_norm.bias -1 Embedding Norm
output.weight -1 Output Projection
output_norm.weight -1 Output Norm
cls.output.weight -1 Classifier
blk.0.attn_q.weight 0 Attention Q
blk.1.attn_k.bias 1 Attention K
blk.2.attn_v.scale 2 Attention V
blk.10.attn_output.weight 10 Attention Output
blk.0.attn_norm.weight 0 Attention Norm
blk.0.ffn_up.weight 0 FFN Up
blk.0.ffn_down.weight 0 FFN Down
blk.0.ffn_gate.weight 0 FFN Gate
blk.0.ffn_norm.weight 0 FFN Norm
blk.5.ffn_gate.11.weight 5 MoE Expert 11
blk.0.attn_qkv.weight 0 Attention QKV
blk.0.attn_q_norm.weight 0 Attention Q Norm
blk.0.attn_q_a.weight 0 MLA Q Down
blk.0.attn_output_norm.weight 0 Post Attention Norm
blk.0.indexer.attn_k.weight 0 Attention Indexer
blk.0.ffn_gate_inp.weight 0 MoE Router
blk.0.ffn_gate_inp_shexp.weight 0 Shared Expert Router
blk.0.ffn_gate_shexp.weight 0 Shared Expert Gate
blk.0.ffn_gate_exps.weight 0 MoE Experts Gate
blk.0.ffn_norm_exps.weight 0 MoE Norm
blk.0.ssm_a 0 SSM State
blk.0.time_mix_gate.weight 0 RWKV Time Mix
blk.61.nextn.embed_tokens.weight 61 Multi-Token Prediction
blk.7.attn_q.weight.lora_a 7 Attention Q
blk.7.ffn_up.weight.in_sum2 7 FFN Up
enc.blk.4.attn_o.weight 4 Encoder Attention Output
dec.blk.4.cross_attn_q.weight 4 Decoder Cross Attention Q
v.blk.3.attn_q.weight 3 Vision Attention Q
v.sam.blk.3.mlp.lin1.weight 3 Vision SAM FFN Up
v.patch_embd.weight.1 -1 Vision Patch Embeddings
v.proj_blk.2.ffn_up.weight -1 Multimodal Projector
a.conv1d.1.weight -1 Audio Convolution
mm.2.bias -1 Multimodal Projector
posnet.1.attn_q.weight -1 Audio Decoder
direction.12 12 Control Vector
double_blocks.0.img_attn.qkv.weight -1 Diffusion Model
blk.0.attn_qq.weight 0 Other
blk.0.output.weight 0 Other
blk.x.attn_q.weight -1 Other
blk.+1.attn_q.weight -1 Other
blk.99999999999.attn_q.weight -1 Other
myblk.4.weight -1 Other
weight -1 Other";

#[test]
fn stems_are_matched_whole_and_in_their_place() {
    for case in CASES.lines() {
        let (name, _) = case.split_once(' ').unwrap();
        let model = read(&Gguf::new().f32(name, &[1]));
        let tensor = &model.tensors()[0];
        let layer = tensor.layer.map_or(-1, i64::from);
        assert_eq!(format!("{name} {layer} {}", tensor.component), case);
    }
}

#[test]
fn a_diffusion_model_is_known_by_its_architecture() {
    let file = Gguf::new()
        .key("general.architecture", Value::text("wan"))
        .f32("blocks.0.modulation", &[1]);
    assert_eq!(
        read(&file).tensors()[0].component.to_string(),
        "Diffusion Model"
    );
}
