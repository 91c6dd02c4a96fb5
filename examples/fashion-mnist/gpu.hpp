#pragma once

#include <cuda_runtime.h>
#include <fashion.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

// Owners and timers around the CUDA runtime.

inline void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

inline void check(fashion_status status) {
  if (status != FASHION_OK) throw std::runtime_error(fashion_status_string(status));
}

/// Owns what `create` puts in its first argument.
template <class Object, class Result, class Create, class... Arguments>
std::shared_ptr<Object> own(Result (*destroy)(Object*), Create create, Arguments... arguments) {
  Object* object = nullptr;
  check(create(&object, arguments...));
  return {object, destroy};
}

template <class T>
std::shared_ptr<T> device_array(std::size_t count) {
  const auto allocate = [count](void** memory) { return cudaMalloc(memory, count * sizeof(T)); };
  return std::static_pointer_cast<T>(own(cudaFree, allocate));
}

template <class T>
std::shared_ptr<T> pinned_array(std::size_t count) {
  return std::static_pointer_cast<T>(own(fashion_free_pinned, fashion_alloc_pinned, count * sizeof(T)));
}

/// Of 21 rounds, or of as few as 3 if they are long.
template <class Measure>
double median_of_rounds(const Measure& measure) {
  std::vector<double> times;
  for (double total_us = 0; times.size() < (total_us < 100'000 ? 21 : 3); total_us += times.back())
    times.push_back(measure());
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

/// Of what `enqueue(stream)` puts on a stream. A graph of several calls keeps launch costs out of it.
template <class Enqueue>
double gpu_time_us(const Enqueue& enqueue) {
  constexpr int kCalls = 4;
  const auto stream = own(cudaStreamDestroy, cudaStreamCreate);
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
  for (int i = 0; i < kCalls; ++i) enqueue(stream.get());
  const auto graph =
      own(cudaGraphDestroy, [&](cudaGraph_t* made) { return cudaStreamEndCapture(stream.get(), made); });
  const auto calls = own(cudaGraphExecDestroy, cudaGraphInstantiateWithFlags, graph.get(), 0);
  const auto start = own(cudaEventDestroy, cudaEventCreateWithFlags, 0),
             end = own(cudaEventDestroy, cudaEventCreateWithFlags, 0);
  return median_of_rounds([&] {
    check(cudaGraphLaunch(calls.get(), stream.get()));  // Keeps the GPU busy while the rest is enqueued.
    check(cudaEventRecord(start.get(), stream.get()));
    check(cudaGraphLaunch(calls.get(), stream.get()));
    check(cudaEventRecord(end.get(), stream.get()));
    check(cudaEventSynchronize(end.get()));
    float ms = 0;
    check(cudaEventElapsedTime(&ms, start.get(), end.get()));
    return 1000.0 * ms / kCalls;
  });
}
