#pragma once

#include <fmt/format.h>

#include "search/space/random.hpp"

namespace tilesmith::test {

/// Most widths are multiples of 8, since only those reach the fused kernels.
class BlockDice {
 public:
  explicit BlockDice(Random& random) : random_(random) {}

  std::string keys_of(const std::string& plugin) {
    const std::string keys =
        fmt::format("dtype = '{}'\n", one_of({"f16", "f16", "bf16"})) + flag("overlap", chance(0.5));
    if (plugin == "norm_linear") return keys + norm_linear();
    if (plugin == "patch_norm") return keys + patch_norm();
    if (plugin == "squeeze_excite") return keys + squeeze_excite();
    return keys + (plugin == "linear_pair"      ? linear_pair()
                   : plugin == "depthwise_norm" ? depthwise_norm()
                                                : inverted_residual());
  }

 private:
  std::string norm_linear() {
    const std::string keys = number("batch", between(1, std::array{2, 40, 700}.at(between(0, 2)))) +
                             number("channels", 16 + width(chance(0.2) ? 4080 : 800)) +
                             fmt::format("kind = '{}'\n", one_of({"layer", "rms"})) +
                             flag("keep_norm", chance(0.3));
    if (chance(0.65))
      return keys + number("filters", between(1, chance(0.2) ? 600 : 50) << between(0, 3)) +
             flag("gated", chance(0.5)) +
             fmt::format("activation = '{}'\n", one_of({"none", "silu", "gelu", "relu"}));
    const int half = between(1, 12) << between(0, 3), heads = between(1, 15);
    return keys + number("filters", 2 * half * heads) + number("head_size", 2 * half) +
           number("rotated", 2 * half * between(1, heads)) + number("angles", half * between(1, 2)) +
           (chance(0.4) ? number("period", between(1, 200)) : "");
  }

  std::string inverted_residual() {
    const bool is_wide = chance(0.3), expands = chance(0.75), residual = chance(0.35);
    if (chance(0.15)) return stem() + gates(false) + activations();
    const int channels = width(is_wide ? 200 : 48);
    std::string keys =
        images(is_wide ? 15 : 60, residual) + number("channels", channels) + flag("expand", expands);
    if (expands) keys += number("hidden", width(is_wide ? 1200 : 200));
    keys += flag("residual", residual) + number("stride", residual ? 1 : between(1, 2));
    keys += number("filters", residual ? channels : width(is_wide ? 320 : 64));
    return keys + gates(is_wide) + activations();
  }

  std::string stem() {
    const int size = between(1, 4);
    std::string keys = number("batch", between(1, 5)) + number("stem_size", size);
    for (const char* key : {"height", "width"}) keys += number(key, between(4, 90));
    keys += number("stem_stride", chance(0.7) ? 2 : 1);
    keys += padding("stem_padding", size);
    keys += fmt::format("input_layout = '{}'\n", one_of({"nchw", "nchw", "nhwc"}));
    keys += number("channels", between(1, 4));
    for (const char* key : {"hidden", "filters"}) keys += number(key, width(64));
    return keys + number("filter_size", 3) + number("stride", between(1, 2));
  }

  std::string gates(bool is_wide) {
    if (chance(0.5)) return "";
    std::string keys = number("squeeze", between(1, is_wide ? 150 : 20));
    keys += fmt::format("gate_activation = '{}'\n", one_of({"sigmoid", "hardsigmoid"}));
    return keys + (chance(0.3) ? "squeeze_activation = 'relu'\n" : "");
  }

  std::string patch_norm() {
    std::string keys = number("batch", between(1, chance(0.7) ? 3 : 60));
    keys += number("patch_size", chance(0.8) ? 4 : between(1, 8));
    keys += number("height", between(8, 130));
    keys += number("width", chance(0.9) ? 4 * between(2, 30) : between(8, 60));
    keys += number("channels", between(1, 4));
    keys += number("filters", 16 + width(240));
    return keys + fmt::format("input_layout = '{}'\n", one_of({"nchw", "nhwc"}));
  }

  std::string squeeze_excite() {
    const bool is_wide = chance(0.4);
    std::string keys = number("batch", between(1, chance(0.7) ? 3 : 40));
    for (const char* key : {"height", "width"}) keys += number(key, between(1, is_wide ? 15 : 70));
    keys += number("channels", width(is_wide ? 2000 : 200));
    keys += number("squeeze", between(1, is_wide ? 256 : 40));
    keys += fmt::format("squeeze_activation = '{}'\n", one_of({"relu", "silu"}));
    return keys + fmt::format("gate_activation = '{}'\n", one_of({"sigmoid", "hardsigmoid"}));
  }

  std::string depthwise_norm() {
    const bool is_wide = chance(0.3);
    return images(is_wide ? 15 : 60, chance(0.6)) + number("channels", 16 + width(is_wide ? 1100 : 200)) +
           fmt::format("epsilon = {}\n", one_of({"1e-6", "1e-5", "0.1"}));
  }

  /// With many rows, a block has several tiles.
  std::string linear_pair() {
    const bool is_tall = chance(0.3);
    std::string keys = number("batch", is_tall ? between(10'000, 80'000) : between(1, 700));
    keys += number("channels", width(is_tall ? 130 : 512));
    keys += number("hidden", width(is_tall ? 400 : 1100));
    const int filters = width(chance(0.5) ? 100 : 256);
    keys += number("filters", filters);
    for (const char* key : {"skip", "keep_hidden", "scale", "residual"}) keys += flag(key, chance(0.5));
    if (filters < 16 || chance(0.75)) return keys + activations();
    return keys + flag("norm", true) + fmt::format("activation = '{}'\n", one_of({"relu", "gelu"}));
  }

  std::string images(int longest, bool keeps_shape) {
    const int size = keeps_shape || chance(0.7) ? 1 + 2 * between(chance(0.9) ? 1 : 0, 3) : between(1, 7);
    std::string keys = number("batch", between(1, chance(0.7) ? 3 : 20)) + number("filter_size", size);
    for (const char* side : {"height", "width"})
      keys += number(side, between(keeps_shape ? 1 : size, longest));
    return keeps_shape ? keys : keys + padding("padding", size);
  }

  std::string padding(const std::string& key, int size) {
    if (chance(0.5)) return "";
    std::string keys = key + " = [";
    for (int side = 0; side < 4; ++side) keys += fmt::format("{}, ", between(0, size - 1));
    return keys + "]\n";
  }

  std::string activations() {
    const std::string keys =
        fmt::format("out_activation = '{}'\n", one_of({"none", "none", "relu", "relu6"}));
    return keys +
           fmt::format("activation = '{}'\n", one_of({"relu", "relu", "relu6", "relu6", "silu", "silu",
                                                      "gelu", "hardswish", "none", "leaky_relu", "tanh"}));
  }

  static std::string number(const char* key, int value) { return fmt::format("{} = {}\n", key, value); }
  static std::string flag(const char* key, bool value) { return fmt::format("{} = {}\n", key, value); }

  bool chance(double share) { return random_.unit() < share; }
  int between(int low, int high) { return low + static_cast<int>(random_.below(high - low + 1)); }
  std::string one_of(const std::vector<std::string>& choices) {
    return choices[random_.below(choices.size())];
  }
  int width(int most) {
    if (chance(0.05)) return between(1, most);
    return chance(0.3) ? 32 * between(1, most / 32) : 8 * between(1, most / 8);
  }

  Random& random_;
};

/// A valid `[[layer]]` of a fused block's plugin.
inline std::string random_block(const std::string& plugin, Random& random) {
  return fmt::format("[[layer]]\nname = 'random'\nplugin = '{}'\n{}", plugin,
                     BlockDice(random).keys_of(plugin));
}

}  // namespace tilesmith::test
