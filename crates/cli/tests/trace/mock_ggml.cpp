// A few of ggml's functions, and callers that reach them through the symbol table as ggml does.
// The rest come from the real library. ANSWER tells two copies apart.

#include <unistd.h>

#include <cstddef>

extern "C" {

const char* source_file = "ggml-backend.cpp";

int ggml_cpu_extra_compute_forward(const int*, const void*) { return ANSWER; }

int ggml_backend_graph_compute_async(void*, void*) { throw ANSWER; }

int ggml_backend_sched_graph_compute_async(void*, void*) { return ANSWER; }

size_t ggml_tensor_overhead() { return 300; }

int run_node() {
  const int worker[] = {0, 1};
  return ggml_cpu_extra_compute_forward(worker, nullptr);
}

int run_throwing_part() {
  try {
    return ggml_backend_graph_compute_async(nullptr, nullptr);
  } catch (int thrown) {
    return -thrown;
  }
}

int run_step() { return ggml_backend_sched_graph_compute_async(nullptr, nullptr); }
}

int main(int count, char**) {
  if (count > 1) sleep(5);
  return run_step();
}
