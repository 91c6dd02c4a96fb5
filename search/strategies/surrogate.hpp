#pragma once

#include <memory>
#include <vector>

#include "search/space/family_space.hpp"

namespace tilesmith {

/// A Gaussian process over one family's parameters. It learns how much each of them matters, from their
/// values alone.
class Surrogate {
 public:
  struct Prediction {
    double mean, deviation;
  };

  explicit Surrogate(const std::vector<Parameter>& params);
  Surrogate(Surrogate&& other) noexcept;
  Surrogate& operator=(Surrogate&& other) noexcept;
  ~Surrogate();

  /// Replaces the observations, whose `targets` have mean 0 and variance 1. First it takes `steps` towards
  /// the weights that explain them best.
  void fit(const std::vector<Choices>& points, const std::vector<double>& targets, int steps);

  /// Only after `fit`.
  std::vector<Prediction> predict(const std::vector<Choices>& points) const;

  /// How many parameters with over four values are at a number that is no power of two.
  int odd_values(const Choices& point) const;

 private:
  class Process;
  std::unique_ptr<Process> process_;
};

}  // namespace tilesmith
