// Writes the logits of a prompt, of single tokens and of small batches, until a step fails.
// Usage: logits MODEL BACKEND_FOLDER OUTPUT PROMPT_TOKENS GPU_LAYERS [COMMAND_TO_RUN_HALFWAY]
// The experts stay on the CPU, and nothing is repacked.

#include <cstdio>
#include <cstdlib>
#include <ggml-backend.h>
#include <llama.h>

template <class Settings>
static auto forbid_repacking(Settings& settings, int) -> decltype(void(settings.use_extra_bufts)) {
  settings.use_extra_bufts = false;
}

// Old builds have no such setting.
template <class Settings> static void forbid_repacking(Settings&, long) {}

// Build 7700 would copy the model through direct reads, which `run` refuses.
template <class Settings>
static auto ask_for_mapping(Settings& settings, int) -> decltype(void(settings.use_direct_io)) {
  settings.use_direct_io = false;
}

template <class Settings> static void ask_for_mapping(Settings&, long) {}

int main(int count, char** arguments) {
  ggml_backend_load_all_from_path(arguments[2]);
  auto cpu = ggml_backend_dev_buffer_type(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
  const llama_model_tensor_buft_override overrides[] = {{"_exps", cpu}, {}};
  auto loading = llama_model_default_params();
  loading.n_gpu_layers = atoi(arguments[5]);
  loading.tensor_buft_overrides = overrides;
  forbid_repacking(loading, 0);
  ask_for_mapping(loading, 0);
  llama_model* model = llama_model_load_from_file(arguments[1], loading);
  if (!model) return 1;

  auto running = llama_context_default_params();
  running.n_ctx = 256;
  running.n_threads = running.n_threads_batch = 2;
  llama_context* context = llama_init_from_model(model, running);
  if (!context) return 1;

  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  FILE* output = fopen(arguments[3], "wb");
  llama_batch batch = llama_batch_init(256, 0, 1);
  int position = 0;
  for (int step = 0; step < 16; step++) {
    if (step == 8 && count > 6 && system(arguments[6])) return 1;
    batch.n_tokens = step == 0 ? atoi(arguments[4]) : step % 5 == 0 ? 3 : 1;
    for (int index = 0; index < batch.n_tokens; index++, position++) {
      batch.token[index] = (260 + position * 7919) % vocabulary;
      batch.pos[index] = position;
      batch.n_seq_id[index] = 1;
      batch.seq_id[index][0] = 0;
      batch.logits[index] = true;
    }
    if (llama_decode(context, batch)) break;
    for (int index = 0; index < batch.n_tokens; index++)
      fwrite(llama_get_logits_ith(context, index), sizeof(float), vocabulary, output);
  }
  fclose(output);
  llama_free(context);
  llama_model_free(model);
}
