#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

// Owners and timers around the CUDA runtime. A file that uses an export adds a `check` for its status.

inline void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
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

template <class T, class Value>
std::shared_ptr<T> upload(const std::vector<Value>& values) {
  const std::vector<T> converted(values.begin(), values.end());
  auto array = device_array<T>(values.size());
  check(cudaMemcpy(array.get(), converted.data(), values.size() * sizeof(T), cudaMemcpyDefault));
  return array;
}

template <class T>
std::vector<float> download(const T* array, std::size_t count) {
  std::vector<T> values(count);
  check(cudaMemcpy(values.data(), array, count * sizeof(T), cudaMemcpyDefault));
  return {values.begin(), values.end()};
}

/// A graph of what `enqueue()` puts on `stream`.
template <class Enqueue>
auto capture(cudaStream_t stream, const Enqueue& enqueue) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  enqueue();
  const auto graph =
      own(cudaGraphDestroy, [&](cudaGraph_t* made) { return cudaStreamEndCapture(stream, made); });
  return own(cudaGraphExecDestroy, cudaGraphInstantiateWithFlags, graph.get(), 0);
}

inline double launch_time_us(cudaGraphExec_t graph, cudaStream_t stream) {
  const auto start = own(cudaEventDestroy, cudaEventCreateWithFlags, 0),
             end = own(cudaEventDestroy, cudaEventCreateWithFlags, 0);
  check(cudaEventRecord(start.get(), stream));
  check(cudaGraphLaunch(graph, stream));
  check(cudaEventRecord(end.get(), stream));
  check(cudaEventSynchronize(end.get()));
  float ms = 0;
  check(cudaEventElapsedTime(&ms, start.get(), end.get()));
  return 1000.0 * ms;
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
  const auto calls = capture(stream.get(), [&] {
    for (int i = 0; i < kCalls; ++i) enqueue(stream.get());
  });
  return median_of_rounds([&] {
    check(cudaGraphLaunch(calls.get(), stream.get()));  // Keeps the GPU busy while the rest is enqueued.
    return launch_time_us(calls.get(), stream.get()) / kCalls;
  });
}
