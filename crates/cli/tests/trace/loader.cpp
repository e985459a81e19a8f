// Opens a model, and says whether the CPU offers buffer types that repack its weights.

#include <cstdio>

#include "ggml-backend.h"
#include "gguf.h"

int main(int, char** arguments) {
  ggml_backend_load_all();
  gguf_init_from_file(arguments[1], {true, nullptr});
  auto cpu = ggml_backend_reg_by_name("CPU");
  bool repacks = ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts");
  std::printf(repacks ? "repacked" : "plain");
}
