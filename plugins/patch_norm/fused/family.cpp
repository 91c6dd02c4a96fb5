#include "plugins/patch_norm/problem.hpp"

namespace tilesmith::plugin::patch_norm {

std::optional<Family> fused_family(const Problem& p) {
  const Window& w = p.stem.window;
  if (w.size != 4 || w.width % 4 != 0 || p.channels > 4 || p.filters % 8 != 0 || p.filters > 256 ||
      w.in_pixels() >= 1 << 28)
    return std::nullopt;
  // A lane keeps its sums, and the words of two rounds.
  const std::int64_t registers = p.filters / 2 + 8 * p.channels + 48;
  const std::int64_t warps = std::min<std::int64_t>(resident_warps(registers), 16);
  return Family{
      .name = "fused",
      .params = {param("WARPS", Sizes{2, 4, 8}), param("BLOCKS", Sizes{1, 2, 3, 4, 6, 8})},
      .let = {{"blocks", "min(ceil_div(batch * stem_h * stem_w, 16 * WARPS), BLOCKS * device_sms)"}},
      .macros = {{"weight_bytes", p.filters * (32 * p.channels + 12)}},
      .constraints = {{"device_arch >= 80", "it needs mma.sync and cp.async"},
                      {fmt::format("WARPS * BLOCKS <= {}", resident_warps(registers)),
                       "an SM's warps must fit in the registers"}},
      .valid_when = {packet_alignment(),
                     {"batch * stem_h * stem_w < 2**30", "patches are counted in 32 bits"}},
      .start = {{{"WARPS", 4}, {"BLOCKS", warps / 4}},
                {{"WARPS", 8}, {"BLOCKS", warps / 8}},
                {{"WARPS", 2}, {"BLOCKS", warps / 2}}},
      .scratch = {{.name = "packed", .type = "u8", .shape = {"weight_bytes"}, .role = "packed"}},
      .prepare = {strided_launch("pack_weights", "16 * channels * filters",
                                 {"patch_w", "patch_bias", "scale", "bias", "packed"})},
      .launches = {{.entry = "patch_norm_fused",
                    .block = {"32 * WARPS"},
                    .shared_memory = "weight_bytes",
                    .args = {"batch", "x", "packed", "y"},
                    .overlap = overlap_if(p.overlap)}}};
}

}  // namespace tilesmith::plugin::patch_norm
