#pragma once

// What the families that are built on fused.cuh have in common.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "plugins/common/layer.hpp"
#include "plugins/mlp/problem.hpp"

namespace tilesmith::plugin::mlp {

/// Whether the network has 16-bit values, something to fuse, and few enough weights to index in 32 bits.
inline bool can_fuse(const Problem& p) {
  constexpr std::size_t most_layers = 32;  // Depth costs compile time.
  constexpr std::int64_t most_width = 1 << 14;
  return (p.dtype == DType::f16 || p.dtype == DType::bf16) && p.layers() >= 2 && p.layers() <= most_layers &&
         std::ranges::max(p.widths) <= most_width;
}

inline std::vector<Rule> fused_validity() {
  return {packet_alignment(), {"batch <= 2**30", "rows are numbered in 32 bits"}};
}

/// Adds `FinishOutput` to the arguments of the family's one launch, and lets that overlap if it is asked to.
inline void complete_launch(Family& family, const Problem& p) {
  if (!p.epilogue.exists()) family.scratch.push_back(null_pointer("no_bias"));  // The biases are packed.
  family.launches.front().args.push_back(p.epilogue.argument("no_bias"));
  family.launches.front().overlap = overlap_if(p.overlap);
}

/// Gives the kernel the widths, and a buffer `packed` of `bytes` that `pack_layer` fills for each layer.
inline void add_packed_network(Family& family, const Problem& p, std::int64_t bytes) {
  family.macros.emplace_back("widths", fmt::format("'{}'", fmt::join(p.widths, ", ")));
  family.scratch.push_back({.name = "packed", .type = "u8", .shape = {bytes}, .role = "packed"});
  for (std::size_t i = 0; i < p.layers(); ++i) {
    family.prepare.push_back(strided_launch(fmt::format("pack_layer<{}, {}>", i, name_of(p.output_type(i))),
                                            std::to_string(p.widths[i] * p.widths[i + 1]),
                                            {fmt::format("w{}", i), fmt::format("b{}", i), "packed"}));
  }
}

}  // namespace tilesmith::plugin::mlp
