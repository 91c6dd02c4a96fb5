#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "search/space/random.hpp"

namespace tilesmith::test {

/// The choices that random layers are made of.
class Dice {
 public:
  explicit Dice(Random& random) : random_(random) {}

 protected:
  double unit() { return random_.unit(); }
  bool chance(double share) { return unit() < share; }
  int between(int low, int high) { return low + static_cast<int>(random_.below(high - low + 1)); }
  std::string one_of(const std::vector<std::string>& choices) {
    return choices[random_.below(choices.size())];
  }

  /// Some sizes are multiples of 8, since only those reach the vector loads.
  int size(int most) {
    if (chance(0.08)) return 1;
    return chance(0.3) ? 8 * between(1, std::max(1, most / 8)) : between(1, most) | 1;
  }

  std::string activation() {
    return one_of({"none", "none", "none", "relu", "relu", "relu", "tanh", "sigmoid", "silu", "gelu",
                   "gelu_tanh", "relu6", "hardswish", "hardsigmoid", "leaky_relu", "mish", "quick_gelu"});
  }

 private:
  Random& random_;
};

/// The keys of a valid layer of pool, norm or pointwise.
std::string random_operator_keys(const std::string& plugin, Random& random);

}  // namespace tilesmith::test
