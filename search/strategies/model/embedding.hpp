#pragma once

#include "search/space/family_space.hpp"
#include "search/strategies/model/surrogate.hpp"

namespace tilesmith {

/// Places a family's points for a Surrogate, from the parameters' values alone.
class Embedding {
 public:
  explicit Embedding(const Description& family);

  std::vector<double> usual_weights() const;
  std::vector<Place> places(const std::vector<Choices>& points) const;

  /// Kernels tend to like powers of two. This counts the parameters with over four numbers that are at
  /// another, but for those where a `start` candidate is too.
  int odd_values(const Choices& point) const;

 private:
  /// One way in which two values of a parameter can be apart.
  struct Term {
    std::size_t param;
    std::vector<float> places;  ///< For each value. Without them, all values are equally far apart.
    double usual_weight;
  };

  std::vector<Term> terms_;
  std::vector<std::vector<float>> powers_;  ///< Empty where there is no such liking.
};

}  // namespace tilesmith
