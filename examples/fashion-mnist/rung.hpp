#pragma once

#include <chrono>
#include <string>

#include "data_set.hpp"

/// One way of running a network, and how it did.
struct Rung {
  std::string name;
  std::vector<double> layer_us;  ///< None for a pipeline.
  double total_us = 0;
  Floats scores;  ///< kClasses for each image.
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
std::vector<Rung> run_on_gpu(const Cnn& cnn, const Floats& images);
std::vector<Rung> run_on_gpu(const Mlp& mlp, const Floats& images);

/// Only the CNN's pipeline from pinned memory, for a trace that holds nothing else.
Rung stream_alone(const Cnn& cnn, const Floats& images);
