#pragma once

#include <memory>
#include <vector>

namespace tilesmith {

/// A point's coordinates. Along each, points are as far apart as their values, but at most 1.
using Place = std::vector<float>;

/// A Gaussian process. It learns how much each coordinate matters.
class Surrogate {
 public:
  struct Prediction {
    double mean, deviation;
  };

  /// Each coordinate's weight starts at its `usual_weight`, and stays near it without good reason.
  explicit Surrogate(const std::vector<double>& usual_weights);
  Surrogate(Surrogate&& other) noexcept;
  Surrogate& operator=(Surrogate&& other) noexcept;
  ~Surrogate();

  /// Replaces the observations, of which there must be one at least. Every few fits, it also takes some steps
  /// towards the weights that explain them best.
  void fit(const std::vector<Place>& places, const std::vector<double>& values);
  bool is_fitted() const { return fits_ > 0; }

  /// Only after `fit`.
  std::vector<Prediction> predict(const std::vector<Place>& places) const;
  /// Several times quicker than `predict`.
  std::vector<double> means(const std::vector<Place>& places) const;

 private:
  class Process;
  std::unique_ptr<Process> process_;
  std::size_t fits_ = 0;
  double centre_ = 0, scale_ = 1;  ///< The process sees values with mean 0 and variance 1.
};

}  // namespace tilesmith
