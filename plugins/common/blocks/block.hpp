#pragma once

// The keys and checks that all fused blocks have.

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "plugins/common/layer.hpp"
#include "plugins/common/precision.hpp"
#include "plugins/common/spaces/cost_model.hpp"
#include "plugins/common/spaces/formula.hpp"

namespace tilesmith::plugin {

inline Key half_dtype_key() {
  return {.name = "dtype",
          .type = "choice",
          .help = "Type of the inputs, weights and outputs. Sums are kept in f32",
          .fallback = "f16",
          .choices = {"f16", "bf16"},
          .aliases = {{"fp16", "f16"}, {"half", "f16"}, {"float16", "f16"}, {"bfloat16", "bf16"}}};
}

inline DType read_half_dtype(const KeyReader& keys) {
  return keys.choice("dtype", half_dtype_key().choices) == 0 ? DType::f16 : DType::bf16;
}

inline Key switch_key(std::string name, std::string help, bool fallback = false) {
  return {.name = std::move(name), .type = "boolean", .help = std::move(help), .fallback = fallback};
}

inline Key block_overlap_key() {
  return switch_key("overlap", "On Hopper, set up while the stream's previous kernel still runs");
}

/// It takes only `choices`, of which the first is the default.
inline Key choice_key(std::string name, const std::vector<std::string>& choices, std::string help) {
  return {.name = std::move(name),
          .type = "choice",
          .help = std::move(help),
          .fallback = choices.front(),
          .choices = choices};
}

inline Key out_activation_key() {
  return choice_key("out_activation", {"none", "relu", "relu6"}, "Applied last, after the residual");
}

inline Activation read_named_activation(const KeyReader& keys, const Key& key) {
  const std::vector<std::string> all = activation_key({}, "").choices;
  const std::string& name = key.choices[keys.choice(key.name, key.choices)];
  return static_cast<Activation>(std::ranges::find(all, name) - all.begin());
}

/// In a narrower norm, some rows have so little variance that it magnifies a rounding beyond any tolerance.
inline constexpr std::int64_t least_normalised = 16;

inline Key epsilon_key() {
  return {.name = "epsilon", .type = "number", .help = "Added to the norm's variance", .fallback = 1e-5};
}

inline double read_epsilon(const Json& keys) {
  const double epsilon = keys.at("epsilon").get<double>();
  if (epsilon < 1e-30 || epsilon > 1e30)
    KeyReader(keys).reject("epsilon", fmt::format("takes numbers from 1e-30 to 1e30, not {}", epsilon));
  return epsilon;
}

/// For a launch's arguments. Its family must have a `null_pointer` called "nothing".
inline std::string buffer_if(bool is_present, const char* name) {
  return is_present ? name : "nothing";
}

/// Adds `<layer>_w` and `<layer>_bias`. On random inputs, which have been through the activation `before`,
/// the sums have a variance near 1. In the exact check they have about `exact_terms` terms.
inline void add_weights(std::vector<Argument>& args, DType dtype, const std::string& layer,
                        const Sizes& shape, std::optional<Activation> before, double exact_terms) {
  const std::int64_t length = std::reduce(shape.begin() + 1, shape.end(), std::int64_t{1}, std::multiplies());
  // The rectifiers drop half of the variance, which the weights make up for.
  const double gain = before && has_trait(*before, Trait::rectifies) ? 6 : 3;
  args.push_back({.name = layer + "_w",
                  .type = storage_of(dtype),
                  .shape = {shape.begin(), shape.end()},
                  .magnitude = before ? std::sqrt(gain / real(length)) : weight_magnitude(length),
                  .density = std::min(0.5, exact_terms / real(length)),
                  .weights = true});
  args.push_back(bias_argument(layer + "_bias", true, dtype, shape.front()));
}

/// A layer inside a block, whose sums are rounded.
struct HiddenLayer {
  std::int64_t width, sum_length;
};

/// The least error in a hidden sum can tip its rounding. That counts most in a narrow layer, since each of
/// its values has a large weight.
inline Tolerance block_tolerance(DType dtype, const std::vector<HiddenLayer>& hidden,
                                 std::int64_t last_sum_length) {
  double variance = 0;
  for (const auto& [width, sum_length] : hidden) {
    const double tipped = unit_roundoff(dtype) * (8 + 32 / std::sqrt(real(width)));
    variance += std::pow(tipped + 2 * sum_error(dtype, sum_length), 2);
  }
  const Tolerance last = sum_tolerance(dtype, dtype, last_sum_length);
  return {.rtol = last.rtol + std::sqrt(variance) / 2, .atol = last.atol + std::sqrt(variance)};
}

/// For the exact check. Hidden values that are not whole numbers can be several times as large there as on
/// random inputs.
inline std::optional<Tolerance> exact_block_tolerance(const Tolerance& tolerance, bool has_whole_values) {
  if (has_whole_values) return std::nullopt;
  return Tolerance{.rtol = tolerance.rtol, .atol = 4 * tolerance.atol};
}

/// Gives names to the sizes of a layout. As formulas they become the kernel's macros, and as integers they
/// serve the cost model.
template <class Number>
struct NamedSizes {
  Table macros;

  Number operator()(const char* name, const Number& value) {
    if constexpr (std::same_as<Number, Formula>) {
      macros.emplace_back(name, value.text);
      return {name};
    } else {
      return value;
    }
  }
};

/// Those of the `sizes` of cluster that leave no block without one of so many `parts`.
inline Sizes cluster_sizes(const Gpu& gpu, std::int64_t parts, Sizes sizes = {1, 2, 3, 4, 6, 8}) {
  std::erase_if(sizes, [&](std::int64_t size) {
    return size > 1 && (gpu.arch < 90 || (size - 1) * ceil_div(parts, size) >= parts);
  });
  return sizes;
}

}  // namespace tilesmith::plugin
