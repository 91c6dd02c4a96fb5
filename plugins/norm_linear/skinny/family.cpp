#include "norm_linear_families.hpp"

namespace tilesmith::plugin::norm_linear {

std::optional<Family> skinny_family(const Problem& p) {
  constexpr std::int64_t most_channels = 4096;
  if (p.channels % 8 != 0 || p.channels > most_channels) return std::nullopt;
  const std::int64_t chunks = ceil_div(p.channels, 32), pairs = p.pairs();
  Sizes warps = {2};
  for (const std::int64_t steps : {1, 2, 3, 4, 6, 8, 12, 16}) {
    if (const std::int64_t count = ceil_div(chunks, steps); count > 2 && count <= 24) warps.push_back(count);
  }
  warps = sorted_unique(warps);
  const auto fits = [&](std::int64_t count, std::int64_t strips) {
    return count >= 2 * strips && ceil_div(chunks, count) * (8 * strips + 4) + 44 <=
                                      std::min<std::int64_t>(512 / ceil_div(count, 4), 255);
  };

  std::vector<std::string> args = p.pointers("x");
  append(args, {"scale", "bias", buffer_if(p.keeps_norm, "h")});
  Family family = {
      .name = "skinny",
      .params = {param("WARPS", warps), param("STRIPS", up_to_covering({1, 2, 4}, ceil_div(pairs, 8)))},
      .let = {{"blocks", "ceil_div(batch, 8) * ceil_div(pairs, 8 * STRIPS)"}},
      .macros = {{"pairs", pairs},
                 {"steps", fmt::format("ceil_div({}, WARPS)", chunks)},
                 {"threads", "32 * WARPS"}},
      .constraints = {{"device_arch >= 80", "mma.sync needs compute capability 8.0"},
                      {"WARPS >= 2 * STRIPS", "a thread finishes each pair of sums"},
                      {"4 * channels + 64 * WARPS * (8 * STRIPS + 3) <= 48 * 1024",
                       "the sums must fit in shared memory"},
                      {"steps * (8 * STRIPS + 4) + 44 <= min(512 // ceil_div(WARPS, 4), 255)",
                       "a block's weights must fit in its registers"}},
      .valid_when = tiled_validity("blocks"),
      .scratch = {null_pointer("nothing")},
      .launches = {{.entry = "norm_linear_skinny", .args = args, .overlap = overlap_if(p.overlap)}}};
  // Each block repeats the norm, so strips pay once the blocks fill the GPU. Few steps make a short chain.
  const bool is_full = ceil_div(p.batch, 8) * ceil_div(pairs, 8) > 2 * p.gpu.sms;
  for (const std::int64_t most_steps : {2, 4, 16}) {
    const auto count = std::ranges::find_if(
        warps, [&](std::int64_t each) { return ceil_div(chunks, each) <= most_steps && fits(each, 1); });
    if (count == warps.end()) continue;
    const Table start = {{"WARPS", *count}, {"STRIPS", is_full && pairs > 8 && fits(*count, 2) ? 2 : 1}};
    if (std::ranges::find(family.start, start) == family.start.end()) family.start.push_back(start);
  }
  if (!family.start.empty()) family.fallback = family.start.front();
  return family;
}

}  // namespace tilesmith::plugin::norm_linear
