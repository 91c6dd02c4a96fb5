#include <fmt/format.h>

#include "plugins/common/layer.hpp"
#include "plugins/conv2d/patch/starts.hpp"

namespace tilesmith::plugin::conv2d {
namespace patch {

bool fits(const Problem& p) {
  constexpr std::int64_t most_channels = 48, most_filters = 4096, longest_window = 64;
  return p.groups == 1 && size_of(p.dtype) == 2 && p.channels <= most_channels && p.filters <= most_filters &&
         p.pool_y.pad_before == 0 && p.pool_x.pad_before == 0 && p.has_small_windows(longest_window);
}

namespace {

Options options_of(const Problem& p) {
  Options options = {.patch_h = up_to_covering({1, 2, 3, 4}, p.out_height()),
                     .patch_w = up_to_covering({1, 2, 3, 4, 6, 8}, std::max<std::int64_t>(p.out_width(), 2))};
  for (const auto filters : even_pieces(p.filters, {32, 64, 128, 256}))
    options.tile_f.push_back(filters == p.filters ? filters : round_up(filters, 8));
  for (const auto patch_w : options.patch_w)
    append(options.band_w, even_pieces(ceil_div(p.out_width(), patch_w), {16, 40, 128}));
  options.tile_f = sorted_unique(options.tile_f);
  options.band_w = sorted_unique(options.band_w);
  return options;
}

/// As layout.cuh uses them.
void add_product(Family& family) {
  append(family.let, {{"patches_across", "ceil_div(out_w, PATCH_W)"},
                      {"run_channels", "channels // line_runs"},
                      {"step_elements", "PATCH_W * pool_stride_w * stride_w * run_channels"},
                      {"run_elements",
                       "(((PATCH_W - 1) * pool_stride_w + pool_w - 1) * stride_w + (filter_w - 1) * "
                       "dilation_w + 1) * run_channels"},
                      {"columns", "PATCH_H * pool_h * pool_w * line_columns"},
                      {"image_patches", "bands * patch_rows * BAND_W"}});
  append(family.macros,
         {{"filter_tiles", "ceil_div(filters, TILE_F)"},
          {"line_columns", "ceil_div(PATCH_W * TILE_F, 8) * 8"},
          {"packet_columns", false},
          {"patch_rows", "ceil_div(out_h, PATCH_H)"},
          {"bands", "ceil_div(patches_across, BAND_W)"},
          {"line_runs", "1 if x_nhwc else channels"},
          {"step_lines", "PATCH_H * pool_stride_h * stride_h"},
          {"patch_lines",
           "((PATCH_H - 1) * pool_stride_h + pool_h - 1) * stride_h + (filter_h - 1) * dilation_h + 1"},
          {"step_words", "step_elements // 2"},
          {"run_words", "ceil_div(pad_left * run_channels % 2 + run_elements, 2)"},
          {"steps", "ceil_div(patch_lines * line_runs * run_words, 8)"},
          {"burst", fmt::format("ceil_div(steps, ceil_div(steps, {}))", max_burst)}});
}

void add_shared_memory(Family& family, const Problem& p) {
  append(family.let,
         {{"tile_patches", "16 * TEAM_WARPS * PASSES"},
          {"further_rows", "ceil_div(tile_patches - 1, BAND_W)"},
          {"stage_lines",
           "further_rows * step_lines + patch_lines + ceil_div(further_rows, patch_rows) * max(patch_lines - "
           "step_lines, 0)"},
          {"band_words", "band_elements // 2 + (band_elements - 1) // step_elements * gap_words"},
          {"weight_bytes", "128 * columns * ceil_div(steps, 4)"},
          {"buffer_bytes", fmt::format("16 * (line_columns // 16 * 16 + 8) * {}", size_of(p.out_dtype))}});
  append(
      family.macros,
      {{"odd_rows", "width * run_channels % 2 == 1"},
       {"vector",
        "max([2] + [v for v in [4, 8] if width * run_channels % v == 0 and (bands == 1 or BAND_W * "
        "step_elements % v == 0)])"},
       {"skew", "-pad_left * run_channels % vector"},
       {"band_elements",
        "ceil_div(skew // 2 * 2 + (BAND_W - 1) * step_elements + 2 * run_words + odd_rows, vector) * vector"},
       {"gap_words", "4 if step_words % 8 == 0 else 0"},
       // If it can, the pitch keeps the patches evenly spaced over the banks, from one row into the next. In
       // NCHW it matters more that a lane's neighbour is often in the next run.
       {"pitch_words",
        fmt::format("([pitch for pitch in range(band_words, band_words + 32, vector // 2) if {}] + "
                    "[band_words])[0]",
                    p.x_nhwc ? "(step_lines * pitch - BAND_W * (step_words + gap_words)) % 32 == 0"
                             : "11 <= pitch % 32 <= 21")},
       {"stage_bytes", "ceil_div(stage_lines * line_runs * pitch_words, 4) * 16"},
       {"threads", "32 * TEAM_WARPS * TEAMS"},
       {"shared_bytes",
        "weight_bytes + 4 * line_columns + TEAMS * (TEAM_WARPS * buffer_bytes + STAGES * stage_bytes)"}});
}

std::vector<Rule> constraints(Instruction instruction, std::int64_t most_products) {
  return {
      instruction == Instruction::wgmma ? Rule{"device_arch == 90", "only Hopper has wgmma"}
                                        : Rule{"device_arch >= 80", "it needs cp.async"},
      {"step_elements % 2 == 0", "patches must start at whole words"},
      {"TILE_F == filters or PATCH_W == 1 or not nhwc", "a line of a patch's outputs must be contiguous"},
      {fmt::format("columns <= 256 and steps <= {}", max_steps),
       "a strip's sums stay in registers, and its steps are unrolled"},
      {fmt::format("not TRIM or (PATCH_H * pool_h > 1 and steps >= {})", least_trimmed_steps),
       "only a tall patch with a long sum has enough zeros to skip"},
      {"BAND_W == ceil_div(patches_across, bands)", "narrower bands would cover the image in as many"},
      {fmt::format("image_patches * filter_tiles * columns * steps <= {}", 2 * most_products),
       "too many of the products would be with zeros"},
      {"threads <= 1024 and threads // 128 * ceil_div(columns // 2 + 4 * burst + 36, 8) * 8 <= 512",
       "the warps' sums and fragments must fit in registers"},
      {"shared_bytes <= device_shared_memory",
       "the weights and each team's stages must fit in shared memory"},
  };
}

/// Of the kernel in `conv2d/patch_<instruction>/kernel.cu`, which is built on product.cuh.
std::optional<Family> describe(const Problem& p, Instruction instruction) {
  if (!fits(p)) return std::nullopt;
  const Options options = options_of(p);
  const Starts starts = choose_starts(p, options, instruction);
  if (starts.candidates.empty()) return std::nullopt;

  const bool is_wgmma = instruction == Instruction::wgmma;
  Family family = {
      .name = is_wgmma ? "patch_wgmma" : "patch_mma",
      .params = {param("PATCH_H", options.patch_h),
                 param("PATCH_W", options.patch_w),
                 param("TILE_F", options.tile_f),
                 param("BAND_W", options.band_w),
                 {"TRIM", {false, true}},
                 {"TEAM_WARPS", {4, 8}},
                 {"TEAMS", {1, 2, 3, 4, 5, 6, 8}},
                 {"PASSES", {1, 2, 4}},
                 {"STAGES", {2, 3}}},
      .let = {{"packed_size", "filter_tiles * weight_bytes // 2"}},
      .constraints = constraints(instruction, starts.most_products),
      .valid_when = {packet_alignment(),
                     {"batch * image_patches < 2**30", "patches are numbered in 32 bits"}},
      .start = starts.candidates,
      .scratch =
          {{.name = "packed", .type = storage_of(p.dtype), .shape = {"packed_size"}, .role = "packed"}},
      .prepare = {strided_launch("conv2d_pack_patch_weights", "packed_size", {"w", "packed"})},
      .launches = {{.entry = is_wgmma ? "conv2d_patch<Wgmma>" : "conv2d_patch<Mma>",
                    .grid = {"filter_tiles * min(ceil_div(batch * image_patches, tile_patches), "
                             "max(device_sms // filter_tiles, 1))"},
                    .shared_memory = "shared_bytes",
                    .args = {"batch", "x", "packed", p.epilogue.argument(), "y"},
                    .overlap = overlap_if(p.overlap)}},
  };
  add_product(family);
  add_shared_memory(family, p);
  return family;
}

}  // namespace
}  // namespace patch

std::optional<Family> patch_mma_family(const Problem& p) {
  return patch::describe(p, patch::Instruction::mma);
}

std::optional<Family> patch_wgmma_family(const Problem& p) {
  return patch::describe(p, patch::Instruction::wgmma);
}

}  // namespace tilesmith::plugin::conv2d
