// The networks on the exported kernels.
#include <cuda_fp16.h>

#include <functional>
#include <numeric>
#include <random>
#include <tuple>

#include "gpu.hpp"
#include "rung.hpp"

#define FUNCTIONS_OF(layer) \
  fashion_##layer##_create, fashion_##layer##_workspace_size, fashion_##layer##_run, fashion_##layer##_destroy

namespace {

constexpr std::size_t kConv1Outputs = 12UL * 33 * 33, kConv2Outputs = 24UL * 14 * 14;

// ---- Weights

template <class T>
std::vector<T> converted(const Floats& values) {
  return {values.begin(), values.end()};
}

/// Orders each output's terms by pixel and then by channel, as layers in `nhwc` need them.
Weights channels_last(const Weights& layer, std::size_t channels) {
  Weights moved = layer;
  const std::size_t pixels = layer.terms / channels;
  for (std::size_t i = 0; i < layer.w.size(); ++i) {
    const std::size_t term = i % layer.terms;
    moved.w[i - term + term % pixels * channels + term / pixels] = layer.w[i];
  }
  return moved;
}

// ---- Layers

template <class T>
struct Step {
  std::shared_ptr<T> y;
  std::function<void(const T* x, cudaStream_t stream)> enqueue;
};

/// A chain of exported layers, for images that are on the GPU. A copy shares them.
template <class T>
class Network {
 public:
  Network(const Floats& images, std::size_t pixels)
      : count_(images.size() / pixels), x_(device_array<T>(images.size())) {
    check(cudaMemcpy(x_.get(), converted<T>(images).data(), images.size() * sizeof(T), cudaMemcpyDefault));
  }

  /// Returns the layer's handle, which the network owns.
  template <class Create, class WorkspaceSize, class Run, class Handle, class... Arrays>
  const Handle* add(Create create, WorkspaceSize workspace_size, Run run, void (*destroy)(Handle*),
                    std::size_t outputs, const Arrays&... weights) {
    const auto handle = own(destroy, create, converted<T>(weights).data()..., nullptr);
    const auto workspace = device_array<char>(workspace_size(handle.get(), count_));
    const auto y = device_array<T>(count_ * outputs);
    steps_.push_back({y, [=, count = count_](const T* x, cudaStream_t stream) {
                        check(run(handle.get(), count, x, y.get(), workspace.get(), stream));
                      }});
    return handle.get();
  }

  Rung measure(const std::string& name) const {
    Rung rung{name, {}, gpu_time_us([this](cudaStream_t stream) { enqueue(0, steps_.size(), stream); }), {}};
    for (std::size_t i = 0; i < steps_.size(); ++i)
      rung.layer_us.push_back(gpu_time_us([&](cudaStream_t stream) { enqueue(i, i + 1, stream); }));
    std::vector<T> scores(count_ * kClasses);
    check(cudaMemcpy(scores.data(), steps_.back().y.get(), scores.size() * sizeof(T), cudaMemcpyDefault));
    rung.scores.assign(scores.begin(), scores.end());
    return rung;
  }

 private:
  void enqueue(std::size_t first, std::size_t end, cudaStream_t stream) const {
    for (std::size_t i = first; i < end; ++i)
      steps_[i].enqueue(i == 0 ? x_.get() : steps_[i - 1].y.get(), stream);
  }

  std::size_t count_;
  std::shared_ptr<T> x_;
  std::vector<Step<T>> steps_;
};

auto add_tensor_layers(Network<__half>& network, const Cnn& cnn) {
  const auto& [first, second, hidden, scores] = cnn;
  return std::tuple{network.add(FUNCTIONS_OF(tensor_conv1), kConv1Outputs, first.w, first.bias),
                    network.add(FUNCTIONS_OF(tensor_conv2), kConv2Outputs,
                                channels_last(second, first.outputs).w, second.bias),
                    network.add(FUNCTIONS_OF(tensor_head), kClasses, channels_last(hidden, second.outputs).w,
                                hidden.bias, scores.w, scores.bias)};
}

// ---- Pipelines

template <class Run>
Rung time_calls(const std::string& name, std::size_t count, const Run& run, const __half* x, __half* y) {
  const double time_us = median_of_rounds([&] { return host_time_us([&] { check(run(count, x, y)); }); });
  return {name, {}, time_us, Floats(y, y + count * kClasses)};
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
  rungs.push_back(time_calls(name + ", pageable", count, run, converted<__half>(images).data(),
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

std::vector<Rung> run_on_gpu(const Cnn& cnn, const Floats& images) {
  constexpr std::size_t kPixels = kScaledSide * kScaledSide;
  const auto& [first, second, hidden, scores] = cnn;
  Network<float> naive(images, kPixels), tiled = naive;
  naive.add(FUNCTIONS_OF(naive_conv1), kConv1Outputs, first.w, first.bias);
  naive.add(FUNCTIONS_OF(naive_conv2), kConv2Outputs, second.w, second.bias);
  naive.add(FUNCTIONS_OF(naive_head), kClasses, hidden.w, hidden.bias, scores.w, scores.bias);
  tiled.add(FUNCTIONS_OF(tiled_conv1), kConv1Outputs, first.w, first.bias);
  tiled.add(FUNCTIONS_OF(tiled_conv2), kConv2Outputs, second.w, second.bias);
  tiled.add(FUNCTIONS_OF(tiled_head), kClasses, hidden.w, hidden.bias, scores.w, scores.bias);

  Network<__half> tensor(images, kPixels);
  const auto [conv1, conv2, head] = add_tensor_layers(tensor, cnn);
  std::vector<Rung> rungs{naive.measure("Naive CUDA"), tiled.measure("Tuned f32"),
                          tensor.measure("Tensor cores")};

  const std::size_t count = images.size() / kPixels;
  const auto pipeline = own(fashion_cnn_destroy, fashion_cnn_create, conv1, conv2, head);
  stream(
      "Pipeline", images, count,
      [&](auto... arguments) { return fashion_cnn_run(pipeline.get(), arguments...); }, rungs);
  stream_shuffled(own(fashion_shuffled_cnn_destroy, fashion_shuffled_cnn_create, conv1, conv2, head).get(),
                  images, count, rungs);
  return rungs;
}

Rung stream_alone(const Cnn& cnn, const Floats& images) {
  constexpr std::size_t kPixels = kScaledSide * kScaledSide;
  Network<__half> tensor(Floats(kPixels), kPixels);  // It only holds the layers.
  const auto [conv1, conv2, head] = add_tensor_layers(tensor, cnn);
  const auto pipeline = own(fashion_cnn_destroy, fashion_cnn_create, conv1, conv2, head);
  return stream_pinned("Pipeline", images, images.size() / kPixels,
                       [&](auto... arguments) { return fashion_cnn_run(pipeline.get(), arguments...); });
}

std::vector<Rung> run_on_gpu(const Mlp& mlp, const Floats& images) {
  constexpr std::size_t kPixels = kSide * kSide;
  const auto& [hidden, scores] = mlp;
  Network<float> naive(images, kPixels), tiled = naive;
  Network<__half> tensor(images, kPixels);
  naive.add(FUNCTIONS_OF(naive_mlp), kClasses, hidden.w, hidden.bias, scores.w, scores.bias);
  tiled.add(FUNCTIONS_OF(tiled_mlp), kClasses, hidden.w, hidden.bias, scores.w, scores.bias);
  const auto* layers =
      tensor.add(FUNCTIONS_OF(tensor_mlp), kClasses, hidden.w, hidden.bias, scores.w, scores.bias);
  std::vector<Rung> rungs{naive.measure("Naive CUDA"), tiled.measure("Tuned f32"),
                          tensor.measure("Tensor cores")};

  const auto pipeline = own(fashion_mlp_destroy, fashion_mlp_create, layers);
  stream(
      "Pipeline", images, images.size() / kPixels,
      [&](auto... arguments) { return fashion_mlp_run(pipeline.get(), arguments...); }, rungs);
  return rungs;
}
