#pragma once

#include <algorithm>
#include <chrono>
#include <string>

#include "data_set.hpp"

/// One way of running a network, and how it did.
struct Rung {
  std::string name;
  double total_us = 0;
  Floats scores;  ///< kClasses for each image.

  std::size_t guess(std::size_t image) const {
    const float* first = &scores[image * kClasses];
    return std::max_element(first, first + kClasses) - first;
  }
};

template <class Action>
double host_time_us(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

Rung run_on_cpu(const Cnn& cnn, const Floats& images);
Rung run_on_cpu(const Mlp& mlp, const Floats& images);

/// The naive kernels, the tuned ones in f32 and on tensor cores, and the last from host memory.
/// `weights` is the folder that train.py writes.
std::vector<Rung> run_cnn_on_gpu(const std::filesystem::path& weights, const Floats& images);
std::vector<Rung> run_mlp_on_gpu(const std::filesystem::path& weights, const Floats& images);

/// Only the CNN's pipeline from pinned memory, for a trace that holds nothing else.
Rung stream_alone(const std::filesystem::path& weights, const Floats& images);
