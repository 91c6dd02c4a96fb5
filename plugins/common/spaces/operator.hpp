#pragma once

// What the operators between layers have in common: pool, norm and pointwise.

#include <fmt/format.h>

#include <string>

#include "plugins/common/layer.hpp"
#include "plugins/common/precision.hpp"
#include "plugins/common/spaces/cost_model.hpp"

namespace tilesmith::plugin {

struct Operator {
  DType dtype;   ///< Never tf32.
  bool overlap;  ///< The launch may overlap the previous kernel.
  Gpu gpu;

  Operator(const KeyReader& keys, const tilesmith_device& device)
      : dtype(stored_as(read_dtype(keys))), overlap(keys.boolean("overlap")), gpu{device} {}

  /// For a family whose kernel waits for the previous one.
  Launch waiting_launch(std::string entry) const {
    return {.entry = std::move(entry), .overlap = overlap ? Expr{"device_arch >= 90"} : Expr{false}};
  }

  /// For a result that is off by these in f32, and is then rounded to `dtype`.
  Tolerance rounded_tolerance(double relative, double absolute) const {
    const double least_step = dtype == DType::f16 ? 0x1p-24 : 0x1p-126;
    return {.rtol = relative + 1.25 * unit_roundoff(dtype), .atol = 1.01 * absolute + least_step};
  }
};

/// `own` between the keys that `Operator` reads.
inline std::vector<Key> operator_keys(const std::string& dtype_help, const std::vector<Key>& own) {
  Key dtype = out_dtype_key();
  std::vector<Key> keys = {{.name = "dtype",
                            .type = "choice",
                            .help = dtype_help + ". The arithmetic is in f32",
                            .fallback = "f32",
                            .choices = std::move(dtype.choices),
                            .aliases = std::move(dtype.aliases)}};
  append(keys, own);
  keys.push_back({.name = "overlap",
                  .type = "boolean",
                  .help = "On Hopper, set up while the stream's previous kernel still runs",
                  .fallback = false});
  return keys;
}

inline Key image_layout_key(std::string help) {
  return {.name = "layout",
          .type = "choice",
          .help = std::move(help),
          .fallback = "nchw",
          .choices = {"nchw", "nhwc"},
          .aliases = {{"channels_first", "nchw"}, {"contiguous", "nchw"}, {"channels_last", "nhwc"}}};
}

/// What a fast family needs of a call, in which no index exceeds `largest_index` (an expression).
inline std::vector<Rule> small_aligned_buffers(const std::string& largest_index) {
  return {packet_alignment(), {largest_index + " < 2**31", "elements are numbered in 32 bits"}};
}

}  // namespace tilesmith::plugin
