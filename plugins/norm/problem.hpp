#pragma once

#include "plugins/common/spaces/team.hpp"
#include "plugins/norm/kinds.cuh"

namespace tilesmith::plugin::norm {

using kinds::Kind;

/// In the order of the enum.
inline std::vector<std::string> kind_names() {
  return {"layer", "rms", "group", "softmax", "log_softmax"};
}

/// Buffers, in order: x, scale and bias if it has them ([columns]), y.
/// x and y are [rows, columns, inner], or with `nhwc` [rows, inner, columns].
struct Problem : Operator {
  Kind kind;
  bool nhwc;
  std::int64_t rows, columns, inner, groups;
  double epsilon;
  bool scale, bias;
  Activation activation;

  bool is_softmax() const { return kind == Kind::softmax || kind == Kind::log_softmax; }
  std::int64_t set_size() const { return kind == Kind::group ? columns / groups * inner : columns; }

  Sets sets() const {
    if (kind != Kind::group) return {"rows", rows, columns, inner, 1};
    if (nhwc) return {"rows", rows, inner, groups, columns / groups};
    return {"rows * groups", rows * groups, 1, 1, set_size()};
  }
};

Problem parse_problem(const Json& keys, const tilesmith_device& device);

}  // namespace tilesmith::plugin::norm
