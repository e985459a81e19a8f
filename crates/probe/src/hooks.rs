//! Every function that the probe stands in for.

use crate::host::link::{hooks, watchers};
use crate::observe::{batches, loading, lone, planning, recorder, requests, step, timestamps};
use crate::pager::{callback, copies, pressure, uploads};

// ggml calls these across libraries or through its own symbol table, whoever the host is.
hooks! {
    gguf_init_from_file => loading::on_open,
    gguf_init_from_file_ptr => loading::on_open_stream,
    gguf_free => loading::on_close,
    ggml_backend_buffer_set_usage => loading::on_buffer_usage,
    ggml_backend_reg_get_proc_address => copies::on_find_function,
    ggml_backend_alloc_ctx_tensors_from_buft => loading::on_allocate_tensors,
    ggml_backend_buffer_free => recorder::on_free,
    ggml_backend_sched_reserve => planning::on_reserve,
    ggml_backend_sched_alloc_graph => planning::on_allocate,
    ggml_backend_sched_reset => planning::on_reset,
    ggml_backend_sched_free => recorder::on_free,
    ggml_backend_sched_graph_compute_async => step::on_step,
    ggml_backend_graph_compute => lone::on_backend_graph,
    ggml_backend_graph_compute_async => lone::on_backend_graph,
    ggml_graph_compute => lone::on_cpu_graph,
    ggml_is_empty => timestamps::on_ask_if_empty,
    vkGetInstanceProcAddr => timestamps::on_find_function,
    ggml_cpu_extra_compute_forward => step::on_node,
    ggml_compute_forward_rms_norm_mul_fused => step::on_fused_nodes,
    ggml_backend_sched_set_eval_callback => callback::on_set,
    ggml_backend_tensor_set_async => uploads::on_set_tensor,
    ggml_backend_tensor_copy => uploads::on_copy_tensor,
    ggml_backend_buft_alloc_buffer => pressure::on_allocate_buffer,
}

// A host that looks llama.cpp's functions up by name, as Python does, passes these by.
hooks! {
    llama_model_load_from_file => loading::on_load,
    llama_model_load_from_splits => loading::on_load,
    llama_init_from_model => requests::on_make_context,
    llama_memory_seq_rm => requests::on_remove_tokens,
    llama_vocab_is_eog => requests::on_ask_for_end,
    llama_decode => batches::on_decode,
    llama_encode => batches::on_decode,
    llama_process => batches::on_process,
    llama_batch_ext_add_token => batches::on_add_token,
    llama_batch_ext_set_pos => batches::on_set_position,
    llama_batch_ext_set_output_logits => batches::on_set_output,
    llama_batch_ext_set_output_embd => batches::on_set_output,
    llama_batch_ext_clear => batches::on_clear,
    llama_batch_ext_free => batches::on_clear,
    llama_set_warmup => batches::on_warmup,
    llama_memory_clear => batches::on_cache_cleared,
    llama_kv_self_clear => batches::on_cache_cleared,
    llama_state_seq_get_size => pressure::on_ask_state_size,
    llama_state_seq_get_size_ext => pressure::on_ask_state_size,
    llama_free => recorder::on_free,
}

// These have more arguments than the hooks above pass on.
watchers! {
    llama_tokenize => requests::after_tokenize,
    llama_token_to_piece => requests::after_spelling,
}
