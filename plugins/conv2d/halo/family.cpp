#include <fmt/format.h>

#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/hopper/pairs.hpp"
#include "plugins/common/spaces/hopper/space.hpp"
#include "plugins/conv2d/halo/starts.hpp"

namespace tilesmith::plugin::conv2d {
namespace halo {
namespace {

bool fits(const Problem& p) {
  const auto is_near = [](const Window& filter, const Window& pool) {
    return filter.stride <= 8 && filter.size <= 64 &&
           std::max({filter.dilation, pool.size, pool.stride}) <= 256;
  };
  // With so few channels most of a line is zeros, but the patch kernels cannot pad a pool.
  const bool is_worthwhile = p.channels > 4 || p.pool_y.pad_before > 0 || p.pool_x.pad_before > 0;
  return p.on_tensor_cores && is_worthwhile && p.has_small_images() && is_near(p.filter_y, p.pool_y) &&
         is_near(p.filter_x, p.pool_x);
}

/// A filter of one row never looks up or down. If each row counts as an image, a tile can run on into the
/// next image, and the tiles divide more evenly among the SMs.
bool takes_rows_as_images(const Problem& p) {
  const Window& down = p.filter_y;
  return p.nhwc && p.x_nhwc && !p.pooled() && down.is_identity() && down.pad_before + down.pad_after == 0 &&
         p.filter_x.size > 1;
}

/// A halo is a choice only along an axis in which two taps can share a plane.
std::vector<bool> halos_of(const Window& filter) {
  const bool can_share = filter.size > filter.stride / std::gcd(filter.stride, filter.dilation);
  return can_share ? std::vector{false, true} : std::vector{false};
}

/// TMA's box must start at a multiple of 16 bytes, which is the first channel of a tile's first group.
bool tiles_start_at_packets(const Problem& p, std::int64_t filters) {
  const std::int64_t groups_apart = filters % p.group_filters() == 0 ? filters / p.group_filters() : 1;
  return p.groups == 1 || filters >= p.filters ||
         groups_apart * p.group_channels() % widest_packet(p.dtype) == 0;
}

Options options_of(const Problem& p) {
  Options options = {.tile_w = even_pieces(p.out_width(), {4, 8, 14, 16, 30, 32, 62, 64, 126, 128, 256}),
                     .tile_h = even_pieces(p.out_height(), {1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 32}),
                     .tile_n = up_to_covering(
                         p.out_height() == 1 ? Sizes{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 24, 32, 64}
                                             : Sizes{1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64},
                         p.out_height() * p.out_width() <= 128 ? p.batch : 1),
                     .splits = {1, 2, 3, 4, 8},
                     .plane_stages = {2, 3, 4, 6, 8, 12},
                     .operand_stages = stages_operand(p) ? Sizes{1, 2} : Sizes{0},
                     .halo_h = halos_of(p.filter_y),
                     .halo_w = halos_of(p.filter_x)};
  for (const auto filters : up_to_covering({64, 128, 256}, p.filters)) {
    if (tiles_start_at_packets(p, filters)) options.tile_f.push_back(filters);
  }
  // A narrower line is worth its more frequent barriers only if it leaves out zeros.
  const std::int64_t channels = channels_under(p, options.tile_f.empty() ? 64 : options.tile_f.front());
  for (std::int64_t width = 128 / size_of(p.dtype); width * size_of(p.dtype) >= 32; width /= 2) {
    if (options.tile_c.empty() || round_up(channels, width) < round_up(channels, options.tile_c.front()))
      options.tile_c.insert(options.tile_c.begin(), width);
  }
  return options;
}

/// The tile along the axis whose names end in `axis`, as layout.cuh uses it.
void add_side(Family& family, char axis, const Window& filter, const Window& pool, std::int64_t inputs) {
  const std::int64_t common = std::gcd(filter.stride, filter.dilation);
  const auto text = [&](const char* pattern) {
    return fmt::format(fmt::runtime(pattern), fmt::arg("a", axis), fmt::arg("A", axis == 'h' ? 'H' : 'W'),
                       fmt::arg("period", filter.stride / common), fmt::arg("pad", filter.pad_before),
                       fmt::arg("inputs", inputs));
  };
  const bool can_share = filter.stride == 1 && pool.pad_before == 0;
  append(family.let,
         {{text("sums_{a}"), text("(TILE_{A} - 1) * pool_stride_{a} + pool_{a}")},
          {text("reach_{a}"), text("(ceil_div(filter_{a}, period_{a}) - 1) * shift_{a}")},
          {text("shared_{a}"), text(can_share ? "min({pad}, max(sums_{a} + reach_{a} - {pad} - {inputs}, 0), "
                                                "reach_{a}) if TILE_{A} == out_{a} else 0"
                                              : "0")},
          {text("span_{a}"), text("(box_{a} - 1) * stride_{a} + 1")}});
  append(family.macros, {{text("period_{a}"), text("{period} if HALO_{A} else filter_{a}")},
                         {text("shift_{a}"), filter.dilation / common},
                         {text("box_{a}"), text("sums_{a} + reach_{a} - shared_{a}")}});
}

void add_schedule(Family& family, const Problem& p) {
  append(
      family.let,
      {{"tile_channels", fmt::format("[{}, {}, {}][TILE_F // 128]", channels_under(p, 64),
                                     channels_under(p, 128), channels_under(p, 256))},
       {"sum_registers", has_pairs(p) ? hopper::pair_registers<Formula>("slabs", "pixels", "pass_n").text
                                      : "slabs * pixels // 2"},
       {"steps", "chunks * filter_h * filter_w"},
       {"tile_planes", "chunks * min(period_h, filter_h) * min(period_w, filter_w)"},

       {"cluster_size", "SPLITS * SHARERS"},
       {"cluster_tiles",
        "ceil_div(ceil_div(images, TILE_N) * ceil_div(out_h, TILE_H) * ceil_div(out_w, TILE_W), SHARERS)"},
       {"rounds",
        "1 if SPLITS > 1 else ceil_div(cluster_tiles, max(device_sms // (filter_tiles * cluster_size), 1))"},
       // As few as can finish in that number of rounds.
       {"blocks", "ceil_div(cluster_tiles, rounds) * filter_tiles * cluster_size"}});
  append(
      family.macros,
      {{"pixels", columns_for<Formula>(p, "(((TILE_N - 1) * box_h + sums_h - 1) * box_w + sums_w)").text},
       {"slabs", "TILE_F // 64 // (1 if PING_PONG else CONSUMERS)"},
       {"shares_padding", "shared_h + shared_w > 0"},
       {"filter_tiles", "ceil_div(filters, TILE_F)"},
       {"chunks", "ceil_div(tile_channels, TILE_C * SPLITS)"},
       {"has_pairs", has_pairs(p)},
       {"loader_groups", has_pairs(p) ? Value("LOADERS") : Value(1)},
       {"pass_n", has_pairs(p) ? hopper::pass_width<Formula>("slabs", "pixels", "CONSUMERS").text : "pixels"},
       {"trades_registers",
        "CONSUMERS + loader_groups > 2 and sum_registers > (96 if CONSUMERS + loader_groups == 3 else 64)"},
       {"threads", "128 * CONSUMERS + (128 * loader_groups if trades_registers or has_pairs else 32)"}});
}

void add_shared_memory(Family& family, const Problem& p) {
  const Memory<Formula> memory{p,
                               "TILE_F",
                               "TILE_C",
                               "CONSUMERS",
                               "SPLITS",
                               "pixels",
                               "(TILE_N * box_h * box_w)",
                               "(reach_h * box_w + reach_w)",
                               "slabs",
                               "(TILE_N * staged_h * box_w)",
                               "staged_tiles"};
  append(family.let, {{"line_bytes", memory.line_bytes().text},
                      {"step_bytes", memory.step_bytes().text},
                      {"most_stages", memory.most_stages("device_shared_memory", "PLANE_STAGES").text}});
  append(family.macros,
         {{"staged_pixels", memory.staged_pixels().text},
          {"staged_tiles", stages_operand(p) ? Value("OPERAND_STAGES") : Value(0)},
          {"staged_h", "box_h if TILE_N > 1 else TILE_H"},
          {"staged_f", fmt::format("16 if SPLITS > 1 else {}", 128 / size_of(p.out_dtype))},
          {"plane_bytes", memory.plane_bytes().text},
          {"weight_stages", "steps if steps <= min(most_stages, 64) else min(most_stages, 16)"},
          {"ring_stages", "PLANE_STAGES + weight_stages"}});
  hopper::add_layout(family, "PLANE_STAGES" * memory.stage_bytes() + "weight_stages * step_bytes",
                     memory.layout());
}

/// The workspace of repack.cuh, and its launch.
void add_repacking(Family& family, const Problem& p) {
  family.let.emplace_back(
      "repack_blocks",
      fmt::format("ceil_div(ceil_div(images * height * width, 32) * ceil_div(padded_channels, {}), 8)",
                  32 / size_of(p.dtype)));
  family.valid_when.push_back({"repack_blocks < 2**31", "the blocks that repack are numbered along x alone"});
  family.scratch.push_back({.name = "x_copy",
                            .type = storage_of(p.dtype),
                            .shape = {"images", "height", "width", "padded_channels"},
                            .role = "workspace"});
  family.launches.push_back({.entry = "conv2d_repack",
                             .grid = {"repack_blocks"},
                             .block = {256},
                             .args = {"image_count", "x", "x_copy"},
                             .overlap = p.overlap});
}

void add_product(Family& family, const Problem& p, bool repacks) {
  if (!has_pairs(p)) {
    family.scratch.push_back(
        {.name = "x_map",
         .tensor_map = TensorMap{.buffer = repacks ? "x_copy" : "x",
                                 .box = {"TILE_N", "span_h", "span_w", "TILE_C"},
                                 .swizzle = "line_bytes",
                                 .tf32 = p.dtype == DType::tf32,
                                 .steps = {1, p.filter_y.stride, p.filter_x.stride, 1},
                                 .shape = {"images", "height", "width", "padded_channels"}}});
  }
  if (stages_operand(p)) {
    family.scratch.push_back(
        {.name = "operand_map",
         .tensor_map = TensorMap{.buffer = p.epilogue.staged_name(),
                                 .box = {"TILE_N", "staged_h", "box_w", "staged_f"},
                                 .swizzle = fmt::format("staged_f * {}", size_of(p.out_dtype)),
                                 .shape = {"images", "out_h", "out_w", "filters"}}});
  }
  family.launches.push_back(
      {.entry = "conv2d_halo",
       .grid = {"blocks"},
       .block = {"threads"},
       .shared_memory = "shared_bytes",
       .args = {"image_count", has_pairs(p) ? "x" : "x_map", "packed", p.epilogue.argument(), "y",
                stages_operand(p) ? "operand_map" : "y", has_pairs(p) ? "w" : "packed"},
       .cluster = {"cluster_size"},
       .overlap = repacks || p.overlap});
}

std::vector<Rule> constraints(const Starts& starts) {
  return {
      {"device_arch == 90", "only Hopper has wgmma"},
      {"TILE_N == 1 or (TILE_H == out_h and TILE_W == out_w)", "a tile of several images takes them whole"},
      {"pixels <= 256 and span_h <= 256 and span_w <= 256",
       "wgmma takes 256 columns, and a side of TMA's box 256 elements"},
      {fmt::format("pixels >= {}", starts.fewest_pixels / 2),
       "smaller tiles reuse too little of the weights"},
      {fmt::format("TILE_N * sums_h * sums_w >= {:.2f} * pixels", 0.85 * starts.least_use),
       "too many of the sums would be the halo's"},
      {"CONSUMERS == 2 or not PING_PONG", "two consumers take turns"},
      {"1 <= slabs <= 2 and sum_registers <= (200 if has_pairs else 192) and pass_n % 8 == 0",
       "a consumer takes one or two slabs of 64 filters, whose sums must fit in its registers"},
      {"(SPLITS - 1) * chunks * TILE_C < tile_channels", "every part of the sum should have channels"},
      {"SPLITS == 1 or SHARERS == 1", "a cluster either splits the sum or shares the weights"},
      {"SPLITS == 1 or blocks <= 2 * device_sms", "the tiles alone keep the GPU busy"},
      {"rounds > 1 or not PING_PONG", "taking turns needs several tiles for a block"},
      {"PLANE_STAGES <= max(rounds * tile_planes, 2)", "further stages would stay empty"},
      {"staged_tiles < 2 or rounds > (2 if PING_PONG else 1)",
       "a second stage of the operand would stay empty"},
      {"most_stages >= min(steps, 3)", "three stages of weights must fit in shared memory"},
      {"SHARERS == 1 or weight_stages < steps", "weights that stay are not worth sharing"},
      {"not EVICT_X or (filter_tiles == 1 and reach_h + reach_w == 0 and tile_planes == chunks)",
       "only an input that is read once should leave L2 first"},
  };
}

}  // namespace
}  // namespace halo

std::optional<Family> halo_family(const Problem& layer) {
  if (!halo::fits(layer)) return std::nullopt;
  const std::int64_t images_of_each = halo::takes_rows_as_images(layer) ? layer.height : 1;
  Problem p = layer;
  p.batch *= images_of_each;
  p.height /= images_of_each;
  const halo::Options options = halo::options_of(p);
  const halo::Starts starts = halo::choose_starts(p, options);
  if (starts.candidates.empty()) return std::nullopt;

  const std::int64_t padded_channels = round_up(p.channels, widest_packet(p.dtype));
  const bool repacks = !halo::has_pairs(p) && (!p.x_nhwc || padded_channels != p.channels);
  Family family = {
      .name = "halo",
      .source = "conv2d/halo/kernel.cu",
      // In the order in which the constraints can rule them out.
      .params = {param("TILE_W", options.tile_w),
                 param("TILE_H", options.tile_h),
                 param("TILE_N", options.tile_n),
                 param("HALO_W", options.halo_w),
                 param("HALO_H", options.halo_h),
                 param("TILE_F", options.tile_f),
                 {"CONSUMERS", {1, 2}},
                 {"PING_PONG", {false, true}},
                 param("TILE_C", options.tile_c),
                 param("SPLITS", options.splits),
                 {"SHARERS", {1, 2}},
                 param("PLANE_STAGES", options.plane_stages),
                 param("EVICT_X", halo::has_pairs(p) ? std::vector{false} : std::vector{false, true})},
      .let = {{"images", fmt::format("batch * {}", images_of_each)},
              {"packed_chunks", "filter_tiles * SPLITS * chunks * TILE_F * TILE_C"}},
      .macros = {{"repacks", repacks}, {"padded_channels", padded_channels}},
      .constraints = halo::constraints(starts),
      .valid_when = {{"alignment >= 16", "TMA needs it"},
                     {"images < 2**30 and cluster_tiles * filter_tiles * cluster_size < 2**30",
                      "images and tiles are numbered in 32 bits"}},
      .start = starts.candidates,
      .scratch = {{.name = "image_count", .type = "i64", .value = "images"},
                  {.name = "packed",
                   .type = storage_of(p.dtype),
                   .shape = {"packed_chunks", "filter_h * filter_w"},
                   .role = "packed"}},
      .prepare = {strided_launch("conv2d_pack_halo_weights", "packed_chunks", {"w", "packed"})},
  };
  if (images_of_each > 1) family.constants = {{"height", 1}, {"conv_h", 1}, {"out_h", 1}};
  if (halo::stages_operand(p))
    family.params.insert(family.params.end() - 2, param("OPERAND_STAGES", options.operand_stages));
  if (halo::has_pairs(p)) family.params.push_back({"LOADERS", {1, 2}});
  halo::add_side(family, 'h', p.filter_y, p.pool_y, p.height);
  halo::add_side(family, 'w', p.filter_x, p.pool_x, p.width);
  halo::add_schedule(family, p);
  halo::add_shared_memory(family, p);
  if (repacks) halo::add_repacking(family, p);
  halo::add_product(family, p, repacks);
  return family;
}

}  // namespace tilesmith::plugin::conv2d
