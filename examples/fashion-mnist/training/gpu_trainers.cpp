// Training on the exported networks. One call is a step, and one CUDA graph is an epoch.
#include <cuda_fp16.h>
#include <sgd.h>

#include <numeric>
#include <type_traits>

#include "../gpu.hpp"
#include "trainer.hpp"

#define FUNCTIONS_OF(network) \
  sgd_##network##_create, sgd_##network##_workspace_size, sgd_##network##_run, sgd_##network##_destroy

inline void check(sgd_status status) {
  if (status != SGD_OK) throw std::runtime_error(sgd_status_string(status));
}

namespace {

/// Widens rows of kPixels to kInputs. `last` has the value that follows each.
Floats widened(const Floats& rows, const Floats& last) {
  Floats wide(last.size() * kInputs);
  for (std::size_t row = 0; row < last.size(); ++row)
    *std::copy_n(&rows[row * kPixels], kPixels, &wide[row * kInputs]) = last[row];
  return wide;
}

void narrow(const Floats& wide, Weights& layer) {
  for (std::size_t row = 0; row < kHidden; ++row) {
    std::copy_n(&wide[row * kInputs], kPixels, &layer.w[row * kPixels]);
    layer.bias[row] = wide[row * kInputs + kPixels];
  }
}

template <class T, class Create, class WorkspaceSize, class Run, class Handle>
std::vector<Epoch> train(Create create, WorkspaceSize workspace_size, Run run, void (*destroy)(Handle*),
                         Mlp& mlp, const DataSet& set, const Floats& schedule) {
  const std::size_t images = set.labels.size() / kBatch * kBatch;
  const Floats hidden = widened(mlp.hidden.w, mlp.hidden.bias);
  const auto x = upload<T>(widened(set.images, Floats(images, 1)));
  const auto labels = upload<std::int32_t>(set.labels);
  const auto w1 = upload<float>(hidden), w2 = upload<float>(mlp.scores.w),
             b2 = upload<float>(mlp.scores.bias);
  const auto w1_half = upload<__half>(hidden);
  const auto rates = device_array<float>(kHidden), losses = device_array<float>(images);

  const auto stream = own(cudaStreamDestroy, cudaStreamCreate);
  const auto network = own(destroy, create, nullptr, stream.get());
  const auto workspace = device_array<char>(workspace_size(network.get()));
  const auto graph = capture(stream.get(), [&] {
    for (std::size_t first = 0; first < images; first += kBatch) {
      const auto step = [&](auto*... copy) {
        check(run(network.get(), x.get() + first * kInputs, labels.get() + first, rates.get(), w1.get(),
                  w2.get(), b2.get(), copy..., losses.get() + first, workspace.get(), stream.get()));
      };
      if constexpr (std::is_same_v<T, __half>) {
        step(w1_half.get());
      } else {
        step();
      }
    }
  });

  std::vector<Epoch> epochs;
  for (const float rate : schedule) {
    check(cudaMemcpy(rates.get(), Floats(kHidden, rate).data(), kHidden * sizeof(float), cudaMemcpyDefault));
    const double time_us = launch_time_us(graph.get(), stream.get());
    const Floats all = download(losses.get(), images);
    epochs.push_back({time_us, std::accumulate(all.begin(), all.end(), 0.0) / static_cast<double>(images)});
  }
  narrow(download(w1.get(), hidden.size()), mlp.hidden);
  mlp.scores.w = download(w2.get(), mlp.scores.w.size());
  mlp.scores.bias = download(b2.get(), kScores);
  return epochs;
}

}  // namespace

std::vector<Epoch> train_naive(Mlp& mlp, const DataSet& set, const Floats& rates) {
  return train<float>(FUNCTIONS_OF(naive), mlp, set, rates);
}

std::vector<Epoch> train_in_f32(Mlp& mlp, const DataSet& set, const Floats& rates) {
  return train<float>(FUNCTIONS_OF(tiled), mlp, set, rates);
}

std::vector<Epoch> train_on_tensor_cores(Mlp& mlp, const DataSet& set, const Floats& rates) {
  return train<__half>(FUNCTIONS_OF(tensor), mlp, set, rates);
}
