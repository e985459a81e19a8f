// Runs a prompt and generates three tokens. If asked, it prints each router's choices as
// llama.cpp's evaluation callback sees them.
// Usage: callback MODEL BACKEND_FOLDER PROMPT_TOKENS GPU_LAYERS CPU_EXPERTS_PATTERN [print]

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ggml-backend.h>
#include <llama.h>
#include <vector>

static bool print_routing(ggml_tensor* tensor, bool ask, void*) {
  const bool routes = !strncmp(tensor->name, "ffn_moe_topk-", 13) && !strchr(tensor->name, ' ');
  if (ask || !routes) return routes || !ask;
  printf("%s", tensor->name);
  for (int token = 0; token < tensor->ne[1]; token++) {
    std::vector<int> ids(tensor->ne[0]);
    ggml_backend_tensor_get(tensor, ids.data(), token * tensor->nb[1], ids.size() * sizeof(int));
    for (int id : ids) printf(" %d", id);
  }
  printf("\n");
  return true;
}

int main(int count, char** arguments) {
  ggml_backend_load_all_from_path(arguments[2]);
  auto cpu = ggml_backend_dev_buffer_type(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
  const llama_model_tensor_buft_override overrides[] = {{arguments[5], cpu}, {}};
  auto loading = llama_model_default_params();
  loading.n_gpu_layers = atoi(arguments[4]);
  loading.tensor_buft_overrides = overrides;
  llama_model* model = llama_model_load_from_file(arguments[1], loading);

  auto running = llama_context_default_params();
  running.n_ctx = 256;
  running.n_threads = running.n_threads_batch = 2;
  if (count > 6) running.cb_eval = print_routing;
  llama_context* context = llama_init_from_model(model, running);

  std::vector<llama_token> tokens(atoi(arguments[3]));
  for (size_t index = 0; index < tokens.size(); index++) tokens[index] = 260 + index * 7 % 50;
  for (int step = 0; step < 4; step++) {
    if (llama_decode(context, llama_batch_get_one(tokens.data(), tokens.size()))) return 1;
    tokens = {270 + step};
  }
  llama_free(context);
  llama_model_free(model);
}
