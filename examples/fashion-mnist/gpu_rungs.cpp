// The exported networks and their pipelines.
#include <cuda_fp16.h>
#include <fashion.h>

#include <numeric>
#include <random>

#include "gpu.hpp"
#include "rung.hpp"

/// The handle of an exported network, with the weights in `file`.
#define LOAD(network, file) \
  own(fashion_##network##_destroy, fashion_##network##_create, (file).c_str(), nullptr)
#define FUNCTIONS_OF(network) fashion_##network##_workspace_size, fashion_##network##_run

inline void check(fashion_status status) {
  if (status == FASHION_BAD_WEIGHTS) throw std::runtime_error(fashion_last_weights_error());
  if (status != FASHION_OK) throw std::runtime_error(fashion_status_string(status));
}

namespace {

namespace fs = std::filesystem;

/// Times a network on `count` images that are on the GPU.
template <class T, class Handle, class WorkspaceSize, class Run>
Rung measure(const std::string& name, const std::shared_ptr<Handle>& network, WorkspaceSize workspace_size,
             Run run, const Floats& images, std::size_t count) {
  const auto x = upload<T>(images), y = device_array<T>(count * kClasses);
  const auto workspace = device_array<char>(workspace_size(network.get(), count));
  const double time_us = gpu_time_us([&](cudaStream_t stream) {
    check(run(network.get(), count, x.get(), y.get(), workspace.get(), stream));
  });
  return {name, time_us, download(y.get(), count * kClasses)};
}

// ---- Pipelines

template <class T>
std::shared_ptr<T> pinned_array(std::size_t count) {
  return std::static_pointer_cast<T>(own(fashion_free_pinned, fashion_alloc_pinned, count * sizeof(T)));
}

template <class Run>
Rung time_calls(const std::string& name, std::size_t count, const Run& run, const __half* x, __half* y) {
  const double time_us = median_of_rounds([&] { return host_time_us([&] { check(run(count, x, y)); }); });
  return {name, time_us, Floats(y, y + count * kClasses)};
}

template <class Run>
Rung stream_pinned(const std::string& name, const Floats& images, std::size_t count, const Run& run) {
  const auto x = pinned_array<__half>(images.size());
  std::copy(images.begin(), images.end(), x.get());
  return time_calls(name + ", pinned", count, run, x.get(), pinned_array<__half>(count * kClasses).get());
}

/// Times `run(count, x, y)` by the host's clock, on pageable and on pinned memory.
template <class Run>
void stream(const std::string& name, const Floats& images, std::size_t count, const Run& run,
            std::vector<Rung>& rungs) {
  rungs.push_back(time_calls(name + ", pageable", count, run,
                             std::vector<__half>(images.begin(), images.end()).data(),
                             std::vector<__half>(count * kClasses).data()));
  rungs.push_back(stream_pinned(name, images, count, run));
}

void stream_shuffled(const fashion_shuffled_cnn_t* pipeline, const Floats& images, std::size_t count,
                     std::vector<Rung>& rungs) {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937());
  const std::size_t first = rungs.size();
  stream(
      "Shuffled", images, count,
      [&](auto... arguments) { return fashion_shuffled_cnn_run(pipeline, arguments..., order.data()); },
      rungs);
  for (std::size_t place = first; place < rungs.size(); ++place) {  // Back into the order of the labels.
    const Floats shuffled = rungs[place].scores;
    for (std::size_t i = 0; i < count; ++i)
      std::copy_n(&shuffled[i * kClasses], kClasses, &rungs[place].scores[order[i] * kClasses]);
  }
}

}  // namespace

std::vector<Rung> run_cnn_on_gpu(const fs::path& weights, const Floats& images) {
  const std::size_t count = images.size() / (kScaledSide * kScaledSide);
  const fs::path f32 = weights / "cnn-f32.safetensors";
  const auto tensor = LOAD(tensor_cnn, weights / "cnn-f16.safetensors");
  std::vector<Rung> rungs{
      measure<float>("Naive CUDA", LOAD(naive_cnn, f32), FUNCTIONS_OF(naive_cnn), images, count),
      measure<float>("Tuned f32", LOAD(tiled_cnn, f32), FUNCTIONS_OF(tiled_cnn), images, count),
      measure<__half>("Tensor cores", tensor, FUNCTIONS_OF(tensor_cnn), images, count)};

  const auto pipeline = own(fashion_cnn_destroy, fashion_cnn_create, tensor.get());
  stream(
      "Pipeline", images, count,
      [&](auto... arguments) { return fashion_cnn_run(pipeline.get(), arguments...); }, rungs);
  stream_shuffled(own(fashion_shuffled_cnn_destroy, fashion_shuffled_cnn_create, tensor.get()).get(), images,
                  count, rungs);
  return rungs;
}

Rung stream_alone(const fs::path& weights, const Floats& images) {
  const auto tensor = LOAD(tensor_cnn, weights / "cnn-f16.safetensors");
  const auto pipeline = own(fashion_cnn_destroy, fashion_cnn_create, tensor.get());
  return stream_pinned("Pipeline", images, images.size() / (kScaledSide * kScaledSide),
                       [&](auto... arguments) { return fashion_cnn_run(pipeline.get(), arguments...); });
}

std::vector<Rung> run_mlp_on_gpu(const fs::path& weights, const Floats& images) {
  const std::size_t count = images.size() / (kSide * kSide);
  const fs::path f32 = weights / "mlp-f32.safetensors";
  const auto tensor = LOAD(tensor_mlp, weights / "mlp-f16.safetensors");
  std::vector<Rung> rungs{
      measure<float>("Naive CUDA", LOAD(naive_mlp, f32), FUNCTIONS_OF(naive_mlp), images, count),
      measure<float>("Tuned f32", LOAD(tiled_mlp, f32), FUNCTIONS_OF(tiled_mlp), images, count),
      measure<__half>("Tensor cores", tensor, FUNCTIONS_OF(tensor_mlp), images, count)};

  const auto pipeline = own(fashion_mlp_destroy, fashion_mlp_create, tensor.get());
  stream(
      "Pipeline", images, count,
      [&](auto... arguments) { return fashion_mlp_run(pipeline.get(), arguments...); }, rungs);
  return rungs;
}
