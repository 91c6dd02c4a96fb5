// The networks in plain loops, with the images shared among the CPU's threads.
#include <algorithm>
#include <functional>
#include <numeric>
#include <thread>

#include "rung.hpp"

namespace {

constexpr std::size_t kTaps = 5;

struct CpuLayer {
  std::size_t inputs, outputs;  ///< For one image.
  std::function<void(const float* x, float* y)> apply;
};

/// One filter's sums over an image, of which `out` rows and columns are needed.
void convolve(const float* x, std::size_t side, const float* filter, std::size_t terms, std::size_t out,
              float* sums) {
  for (std::size_t term = 0; term < terms; ++term) {
    const std::size_t channel = term / (kTaps * kTaps), down = term / kTaps % kTaps, across = term % kTaps;
    const float* corner = x + (channel * side + down) * side + across;
    for (std::size_t row = 0; row < out; ++row) {
      for (std::size_t column = 0; column < out; ++column)
        sums[row * out + column] += filter[term] * corner[row * side + column];
    }
  }
}

CpuLayer conv_relu_pool(const Weights& layer, std::size_t side) {
  const std::size_t pooled = (side - kTaps + 1) / 2, out = 2 * pooled;
  const auto apply = [&layer, side, pooled, out](const float* x, float* y) {
    Floats sums;
    for (std::size_t filter = 0; filter < layer.outputs; ++filter) {
      sums.assign(out * out, layer.bias[filter]);
      convolve(x, side, &layer.w[filter * layer.terms], layer.terms, out, sums.data());
      for (std::size_t pixel = 0; pixel < pooled * pooled; ++pixel) {
        const float* window = &sums[2 * (pixel / pooled * out + pixel % pooled)];
        *y++ = std::max({0.0F, window[0], window[1], window[out], window[out + 1]});
      }
    }
  };
  return {layer.terms / (kTaps * kTaps) * side * side, layer.outputs * pooled * pooled, apply};
}

void linear(const Weights& layer, const float* x, float* y) {
  for (std::size_t unit = 0; unit < layer.outputs; ++unit)
    y[unit] = std::inner_product(x, x + layer.terms, &layer.w[unit * layer.terms], layer.bias[unit]);
}

CpuLayer dense(const Weights& hidden, const Weights& scores) {
  const auto apply = [&hidden, &scores](const float* x, float* y) {
    Floats values(hidden.outputs);
    linear(hidden, x, values.data());
    for (float& value : values) value = std::max(value, 0.0F);
    linear(scores, values.data(), y);
  };
  return {hidden.terms, scores.outputs, apply};
}

Rung run(const std::vector<CpuLayer>& layers, Floats values) {
  const std::size_t images = values.size() / layers.front().inputs;
  std::vector<std::thread> threads(std::max(1U, std::thread::hardware_concurrency()));
  Rung rung{"CPU, " + std::to_string(threads.size()) + " threads", 0, {}};
  for (const CpuLayer& layer : layers) {
    Floats next(images * layer.outputs);
    const auto work = [&](std::size_t first) {
      for (std::size_t i = first; i < images; i += threads.size())
        layer.apply(&values[i * layer.inputs], &next[i * layer.outputs]);
    };
    rung.total_us += host_time_us([&] {
      for (std::size_t i = 0; i < threads.size(); ++i) threads[i] = std::thread(work, i);
      for (std::thread& thread : threads) thread.join();
    });
    values = std::move(next);
  }
  rung.scores = std::move(values);
  return rung;
}

}  // namespace

Rung run_on_cpu(const Cnn& cnn, const Floats& images) {
  return run(
      {conv_relu_pool(cnn.conv1, kScaledSide), conv_relu_pool(cnn.conv2, 33), dense(cnn.hidden, cnn.scores)},
      images);
}

Rung run_on_cpu(const Mlp& mlp, const Floats& images) {
  return run({dense(mlp.hidden, mlp.scores)}, images);
}
