// Times ggml's products on the CPU for each type of weight, for the table in
// crates/llama/src/cpu_cost.rs. It prints picoseconds for each weight and token. docs/plan.md says
// how to build it.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <vector>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml.h"

namespace {

struct Case {
  int columns, rows, tokens, experts, repeats;
};

constexpr int EXPERTS_A_TOKEN = 2;
// Small enough to stay in the caches, a prompt, and a prompt that gives each expert 64 tokens.
constexpr Case CASES[] = {{2048, 512, 1, 0, 32}, {2048, 512, 256, 0, 1}, {2048, 256, 128, 4, 1}};
constexpr int ROUNDS = 15;

std::vector<float> noise(size_t count) {
  static std::mt19937 random;
  std::vector<float> values(count);
  std::generate(values.begin(), values.end(),
                [] { return std::normal_distribution<float>()(random); });
  return values;
}

// Quantising is slow for some types, so eight rows stand for all.
std::vector<char> weights_for(const ggml_tensor* tensor) {
  const int64_t columns = tensor->ne[0];
  std::vector<char> bytes(ggml_nbytes(tensor));
  const std::vector<float> importance(columns, 1.0f);
  const size_t part = ggml_quantize_chunk(tensor->type, noise(8 * columns).data(), bytes.data(), 0,
                                          8, columns, importance.data());
  for (size_t at = part; at < bytes.size(); at += part) {
    std::memcpy(&bytes[at], bytes.data(), part);
  }
  return bytes;
}

// Null if the buffer's type cannot hold such weights.
ggml_cgraph* product(ggml_backend_t cpu, ggml_backend_buffer_type_t buffer, ggml_type type,
                     Case shape) {
  ggml_context *of_weights = ggml_init({1 << 16, nullptr, true}),
               *context = ggml_init({1 << 20, nullptr, true});
  ggml_tensor* weights =
      ggml_new_tensor_3d(of_weights, type, shape.columns, shape.rows, std::max(shape.experts, 1));
  ggml_backend_alloc_ctx_tensors_from_buft(of_weights, buffer);
  ggml_tensor* input =
      shape.experts ? ggml_new_tensor_3d(context, GGML_TYPE_F32, shape.columns, 1, shape.tokens)
                    : ggml_new_tensor_2d(context, GGML_TYPE_F32, shape.columns, shape.tokens);
  ggml_tensor* chosen = ggml_new_tensor_2d(context, GGML_TYPE_I32, EXPERTS_A_TOKEN, shape.tokens);
  ggml_cgraph* graph = ggml_new_graph(context);
  for (int repeat = 0; repeat < shape.repeats; repeat++) {
    ggml_build_forward_expand(graph, shape.experts
                                         ? ggml_mul_mat_id(context, weights, input, chosen)
                                         : ggml_mul_mat(context, weights, input));
  }
  if (!ggml_backend_supports_op(cpu, ggml_graph_node(graph, -1))) {
    return nullptr;
  }
  ggml_backend_alloc_ctx_tensors(context, cpu);
  std::vector<int32_t> experts(ggml_nelements(chosen));
  for (size_t at = 0; at < experts.size(); at++) {
    experts[at] = at % std::max(shape.experts, 1);
  }
  ggml_backend_tensor_set(weights, weights_for(weights).data(), 0, ggml_nbytes(weights));
  ggml_backend_tensor_set(input, noise(ggml_nelements(input)).data(), 0, ggml_nbytes(input));
  ggml_backend_tensor_set(chosen, experts.data(), 0, ggml_nbytes(chosen));
  return graph;
}

struct Timed {
  ggml_cgraph* graph;
  double products;
  std::vector<double> picoseconds;
};

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) {
    std::fprintf(stderr, "Usage: ggml_costs FOLDER_OF_GGML_LIBRARIES THREADS\n");
    return 2;
  }
  ggml_backend_load_all_from_path(arguments[1]);
  ggml_backend_dev_t device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  ggml_backend_t cpu = ggml_backend_dev_init(device, nullptr);
  const auto function = [&](const char* name) {
    return ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), name);
  };
  reinterpret_cast<ggml_backend_set_n_threads_t>(function("ggml_backend_set_n_threads"))(
      cpu, std::atoi(arguments[2]));
  ggml_backend_buffer_type_t repacking = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
      function("ggml_backend_dev_get_extra_bufts"))(device)[0];

  std::vector<std::pair<ggml_type, std::vector<Timed>>> types;
  for (int id : {0,  1,  30, 2,  3,  6,  7,  8,  10, 11, 12, 13, 14,
                 16, 17, 18, 19, 20, 21, 22, 23, 29, 34, 35, 39, 40}) {
    auto& [type, cases] = types.emplace_back(ggml_type(id), std::vector<Timed>());
    for (Case shape : CASES) {
      ggml_cgraph* graph = product(cpu, repacking, type, shape);
      graph = graph ? graph : product(cpu, ggml_backend_dev_buffer_type(device), type, shape);
      const int uses = shape.tokens * shape.repeats * (shape.experts ? EXPERTS_A_TOKEN : 1);
      cases.push_back({graph, 1.0 * shape.columns * shape.rows * uses, {}});
    }
  }
  // Types take turns, so that a noisy spell touches all alike.
  for (int round = 0; round < ROUNDS; round++) {
    for (auto& [type, cases] : types) {
      for (Timed& timed : cases) {
        const auto start = std::chrono::steady_clock::now();
        ggml_backend_graph_compute(cpu, timed.graph);
        const std::chrono::duration<double, std::pico> time =
            std::chrono::steady_clock::now() - start;
        timed.picoseconds.push_back(time.count() / timed.products);
      }
    }
  }
  std::printf("%-8s %10s %10s %10s\n", "type", "generation", "prompt", "experts");
  for (auto& [type, cases] : types) {
    std::printf("%-8s", ggml_type_name(type));
    for (Timed& timed : cases) {
      std::sort(timed.picoseconds.begin(), timed.picoseconds.end());
      std::printf(" %10.1f", timed.picoseconds[ROUNDS / 2]);
    }
    std::printf("\n");
  }
}
