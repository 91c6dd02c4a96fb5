// Runs the exported classifier in a CUDA graph, at a batch size that it was not tuned for.
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <layers.h>

#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <vector>

namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

void check(layers_status status) {
  if (status != LAYERS_OK) throw std::runtime_error(layers_status_string(status));
}

std::vector<__half> filled(std::size_t count, float value) {
  std::vector<__half> values(count, __float2half(value));
  return values;
}

void classify(std::size_t batch) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));

  // The handle copies the weights, from the host or the device.
  const auto w0 = filled(128UL * 256, 1.0F / 256), b0 = filled(128, 1);
  const auto w1 = filled(10UL * 128, 1.0F / 128), b1 = filled(10, 0.5F);
  layers_classifier_t* classifier = nullptr;
  check(layers_classifier_create(&classifier, w0.data(), b0.data(), w1.data(), b1.data(), stream));

  const auto n = static_cast<std::int64_t>(batch);
  const std::vector<__half> images = filled(batch * 256, 2);
  __half* x = nullptr;
  __half* y = nullptr;
  void* workspace = nullptr;
  check(cudaMalloc(&x, images.size() * sizeof(__half)));
  check(cudaMalloc(&y, batch * 10 * sizeof(__half)));
  check(cudaMalloc(&workspace, layers_classifier_workspace_size(classifier, n)));
  check(cudaMemcpyAsync(x, images.data(), images.size() * sizeof(__half), cudaMemcpyDefault, stream));

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  check(layers_classifier_run(classifier, n, x, y, workspace, stream));
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphLaunch(executable, stream));

  __half score{};
  check(cudaMemcpyAsync(&score, y, sizeof score, cudaMemcpyDefault, stream));
  check(cudaStreamSynchronize(stream));
  const bool exact = layers_classifier_match(classifier, n, 256) == LAYERS_MATCH_EXACT;
  std::cout << "The first score is " << __half2float(score) << ", from the kernel of "
            << (exact ? "this" : "another") << " batch size\n";

  check(cudaGraphExecDestroy(executable));
  check(cudaGraphDestroy(graph));
  for (void* memory : {static_cast<void*>(x), static_cast<void*>(y), workspace}) check(cudaFree(memory));
  layers_classifier_destroy(classifier);
  check(cudaStreamDestroy(stream));
}

}  // namespace

int main() {
  try {
    classify(200);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
