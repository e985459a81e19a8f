// Loads a model's tensors and computes with them, with no llama.cpp and no scheduler. As Ollama
// does, it first renames one in ggml's copy of the header. Usage: own_host MODEL
// FOLDER_OF_BACK_ENDS

#include <cstring>
#include <initializer_list>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "gguf.h"

int main(int, char** words) {
  ggml_backend_load_all_from_path(words[2]);
  ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr);
  ggml_context* weights;
  gguf_context* header = gguf_init_from_file(words[1], {true, &weights});
  const char *old_name = "blk.1.attn_k.weight", *new_name = "blk.1.other.weight";
  strcpy(const_cast<char*>(gguf_get_tensor_name(header, gguf_find_tensor(header, old_name))),
         new_name);
  ggml_tensor* weight = ggml_set_name(ggml_get_tensor(weights, old_name), new_name);
  ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(weights, cpu);
  ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  ggml_backend_buffer_clear(buffer, 0);
  gguf_free(header);

  for (int rows : {3, 3, 5}) {
    ggml_context* context = ggml_init({1 << 20, nullptr, true});
    ggml_tensor* input = ggml_new_tensor_2d(context, GGML_TYPE_F32, weight->ne[0], rows);
    ggml_cgraph* graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, ggml_relu(context, ggml_mul_mat(context, weight, input)));
    ggml_gallocr_t memory = ggml_gallocr_new(ggml_backend_get_default_buffer_type(cpu));
    ggml_gallocr_alloc_graph(memory, graph);
    ggml_backend_buffer_clear(input->buffer, 0);
    if (ggml_backend_graph_compute(cpu, graph) != GGML_STATUS_SUCCESS) return 1;
    ggml_gallocr_free(memory);
    ggml_free(context);
  }
}
