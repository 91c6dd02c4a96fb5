#include <fmt/format.h>

#include <algorithm>
#include <numeric>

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
  append(family.macros,
         {{"late_vector", p.nhwc ? std::gcd<std::int64_t>(p.filters, 16 / size_of(p.out_dtype)) : 1},
          {"late_pool_h", p.pool_y.size},
          {"late_pool_w", p.pool_x.size},
          {"late_stride_h", p.pool_y.stride},
          {"late_stride_w", p.pool_x.stride},
          {"late_pad_h", p.pool_y.pad_before},
          {"late_pad_w", p.pool_x.pad_before},
          {"late_out_h", p.out_height()},
          {"late_out_w", p.out_width()}});
  family.scratch.push_back({.name = "unpooled",
                            .type = storage_of(p.out_dtype),
                            .shape = {"batch", "filters * conv_h * conv_w"},
                            .role = "workspace"});
  std::ranges::replace(family.launches.back().args, std::string("y"), std::string("unpooled"));
  family.launches.push_back(strided_launch(
      "conv2d_pool", "batch * filters // late_vector * late_out_h * late_out_w", {"batch", "unpooled", "y"}));
  family.launches.back().overlap = overlap_if(p.overlap);
}

}  // namespace

std::vector<Family> then_pool_families(const Problem& problem) {
  if (!is_costly_to_fuse(problem.pool_y) && !is_costly_to_fuse(problem.pool_x)) return {};
  Problem unpooled = problem;
  unpooled.pool_y = unpooled.pool_x = {};
  std::vector<Family> families =
      fitting_families(unpooled, direct_family, patch_mma_family, patch_wgmma_family, halo_family);
  for (Family& family : families) {
    family.constants = pool_constants(unpooled);
    add_pool(family, problem);
  }
  return families;
}

}  // namespace tilesmith::plugin::conv2d
