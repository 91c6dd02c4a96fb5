#include <fmt/format.h>

#include <algorithm>

#include "conv2d_families.hpp"
#include "plugins/common/layer.hpp"

namespace tilesmith::plugin::conv2d {
namespace {

bool is_costly_to_fuse(const Window& pool) {
  return pool.size > pool.stride || pool.pad_before > 0;
}

void add_pool(Family& family, const Problem& p) {
  family.source = fmt::format("conv2d/then_pool/{}.cu", family.name);
  family.name += "_then_pool";
  family.macros.emplace_back("late_vector", p.nhwc ? widest_packet(p.out_dtype, p.filters) : 1);
  append(family.macros, late_pool_constants(p));
  family.scratch.push_back({.name = "unpooled",
                            .type = storage_of(p.out_dtype),
                            .shape = {"batch", "filters * conv_h * conv_w"},
                            .role = "workspace"});
  std::ranges::replace(family.launches.back().args, std::string("y"), std::string("unpooled"));
  family.launches.push_back(strided_launch(
      "conv2d_pool", "batch * filters // late_vector * late_out_h * late_out_w", {"batch", "unpooled", "y"}));
  family.launches.back().overlap = overlap_if(p.overlap);
}

template <std::optional<Family> (*Describe)(const Problem&)>
std::optional<Family> then_pool(const Problem& problem) {
  const bool is_costly = is_costly_to_fuse(problem.pool_y) || is_costly_to_fuse(problem.pool_x);
  if (!problem.pooled() || (!is_costly && Describe(problem))) return std::nullopt;
  const Problem unpooled = problem.without_pool();
  std::optional<Family> family = Describe(unpooled);
  if (!family || !family->constants.empty()) return std::nullopt;  // The pool needs the true shape.
  family->constants = pool_constants(unpooled);
  add_pool(*family, problem);
  return family;
}

}  // namespace

std::vector<Family> then_pool_families(const Problem& problem) {
  return fitting_families(problem, then_pool<direct_family>, then_pool<patch_mma_family>,
                          then_pool<patch_wgmma_family>, then_pool<halo_family>);
}

std::optional<Family> patch_mma_then_pool_family(const Problem& problem) {
  return then_pool<patch_mma_family>(problem);
}

}  // namespace tilesmith::plugin::conv2d
