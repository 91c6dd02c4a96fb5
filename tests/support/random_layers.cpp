#include "tests/support/random_layers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "tests/support/layer_dice.hpp"

namespace tilesmith::test {
namespace {

class LayerDice : Dice {
 public:
  using Dice::Dice;

  /// Small and mostly odd; with a long k; the same with few rows; or with several tiles for each SM.
  std::string gemm() {
    if (chance(0.2)) return quantised_gemm();
    const bool is_tf32_in_nn = chance(0.12);  // It has a family of its own.
    std::string keys =
        is_tf32_in_nn ? common({"tf32"}) : common({"f32", "f32", "tf32", "f16", "f16", "bf16", "e4m3"});
    const double kind = unit();
    const bool is_skinny = kind < 0.2, is_deep = kind<0.45, is_large = kind> 0.7;
    const bool is_aligned = chance(is_deep || is_large ? 0.75 : 0.3);
    const std::string layout = is_tf32_in_nn                   ? "nn"
                               : chance(is_skinny ? 0.8 : 0.3) ? "nt"
                                                               : one_of({"nt", "nn", "tn", "tt"});
    const auto side = [&](int most, bool is_row) {
      return is_row && is_aligned ? 8 * between(1, most / 8) : size(most);
    };
    const int most_m = is_large ? 3000 : is_deep && chance(0.6) ? 64 : 300;
    const int most_k = is_deep ? 9000 : is_large && chance(0.7) ? 1000 : 300;
    keys += fmt::format("layout = '{}'\n", layout);
    keys += fmt::format("m = {}\n",
                        is_skinny ? between(1, chance(0.7) ? 4 : 16) : side(most_m, layout[0] == 't'));
    keys += fmt::format("n = {}\n", side(is_large ? 3000 : 300, layout[1] == 'n' || chance(0.4)));
    // Whole slices take paths of their own, without tests for the end.
    keys +=
        fmt::format("k = {}\n", chance(0.25) ? 64 * between(1, most_k / 64) : side(most_k, layout != "tn"));
    return keys +
           fmt::format("batch_count = {}\nweights = {}\n", chance(0.7) ? 1 : between(2, 4), chance(0.5));
  }

  /// Small and of any type; narrow with several tiles for each SM; with few rows; or wide.
  std::string mlp() {
    const double kind = unit();
    has_images_ = false;
    const bool is_tall = kind < 0.25, is_short = !is_tall && kind < 0.5, is_wide = kind >= 0.8;
    const std::string keys = is_tall || is_short ? common({"f16", "bf16"}) : common();
    const int widest = is_wide ? 1500 : is_tall ? (chance(0.7) ? 130 : 400) : chance(0.3) ? 700 : 150;
    std::vector<int> widths(between(2, is_wide || chance(0.7) ? 5 : chance(0.8) ? 9 : 24));
    std::int64_t weights = 0;
    for (std::size_t i = 0; i < widths.size(); ++i) {
      widths[i] = i > 0 && chance(widths.size() > 9 ? 0.8 : 0.25) ? widths[i - 1] : size(widest);
      if (i > 0) weights += std::int64_t{widths[i]} * widths[i - 1];
    }
    const int batch = is_tall ? between(5000, 120'000)
                              : size(is_short                 ? 70
                                     : is_wide && chance(0.5) ? 5000
                                                              : 400);
    return keys +
           fmt::format("batch = {}\nwidths = [{}]\n", affordable(batch, weights), fmt::join(widths, ", "));
  }

  /// Small and of any type; with few channels of 16 bits; with many channels; or depthwise.
  std::string conv2d() {
    if (chance(0.08)) return stem();
    if (chance(0.15)) return chance(0.5) ? pointwise() : embedding();
    const double kind = unit();
    const bool has_few = kind < 0.25, has_many = !has_few && kind < 0.5, is_depthwise = kind >= 0.8;
    std::string keys = has_few    ? common({"f16", "bf16"})
                       : has_many ? common({"f16", "f16", "bf16", "tf32", "f32"})
                                  : common();
    const int groups = is_depthwise ? 2 * size(100) : has_few || chance(0.7) ? 1 : between(2, 6);
    const bool is_nhwc = chance(has_few || has_many || is_depthwise ? 0.75 : 0.25);
    keys += fmt::format("layout = '{}'\ngroups = {}\n", is_nhwc ? "nhwc" : "nchw", groups);
    if (chance(has_few ? 0.3 : 0.05)) keys += fmt::format("input_layout = '{}'\n", is_nhwc ? "nchw" : "nhwc");
    const auto [channels, filters] =
        is_depthwise ? std::pair(1, chance(0.85) ? 1 : 2)
        : has_few    ? std::pair(chance(0.6) ? between(1, 4) : size(32), size(chance(0.8) ? 40 : 300))
        : !has_many  ? std::pair(size(groups == 1 ? 40 : 9), size(groups == 1 ? 40 : 9))
        : groups > 1 ? std::pair(8 * between(1, 5), chance(0.5) ? 8 << between(0, 4) : size(100))
                     : std::pair(8 * between(1, chance(0.5) ? 12 : 64),
                                 has_operands_ && chance(0.6) ? 8 * between(1, 40) : size(300));
    keys += fmt::format("channels = {}\nfilters = {}\n", groups * channels, groups * filters);

    const int longest = has_many && channels > 96 ? 15 : has_few && chance(0.2) ? 150 : 37;
    const std::int64_t terms = add_windows(keys, longest,
                                           has_operands_  ? 0
                                           : is_depthwise ? 0.2
                                                          : 0.6) *
                               groups * std::max(channels, 8) * filters;
    // With many images, a persistent block has several tiles.
    return keys + fmt::format("batch = {}\n", affordable(chance(0.35) ? between(30, 900) : size(9), terms));
  }

 private:
  /// With few rows, or with several tiles for each SM. Most have groups of the usual sizes.
  std::string quantised_gemm() {
    std::string keys = common({"f16", "f16", "f16", "bf16", "bf16", "bf16", "f32"});
    const std::string layout = one_of({"nbits", "gptq", "gptq_v2", "awq"});
    keys += fmt::format("weight_layout = '{}'\n", layout);
    keys += fmt::format("weight_dtype = 'int{}'\n", layout == "awq" || chance(0.5) ? 4 : 8);
    keys += fmt::format("zero_points = '{}'\n",
                        one_of({"packed", "none", layout == "nbits" ? "floating" : "packed"}));
    if (chance(0.9)) keys += fmt::format("group_size = {}\n", chance(0.75) ? 16 << between(0, 5) : size(200));
    const bool is_large = chance(0.3);
    const int most_k = is_large || chance(0.3) ? 700 : 6000;
    keys += fmt::format("m = {}\n", size(is_large ? 2500 : chance(0.6) ? 20 : 200));
    keys += fmt::format("n = {}\n", size(is_large ? 3000 : 700));
    keys += fmt::format("k = {}\n", chance(0.5) ? 64 * between(1, most_k / 64) : size(most_k));
    return keys + fmt::format("g_idx = {}\n", chance(0.25));
  }

  /// Few channels, and pool windows of 3 that are 2 apart.
  std::string stem() {
    std::string keys = fmt::format("dtype = '{}'\nlayout = 'nhwc'\n", one_of({"f16", "bf16"}));
    keys += fmt::format("input_layout = '{}'\n", one_of({"nchw", "nhwc"}));
    keys += fmt::format("activation = '{}'\n", activation());
    for (const char* key : {"bias", "overlap"}) keys += fmt::format("{} = {}\n", key, chance(0.5));
    const std::vector padding{between(0, 1), between(0, 1)};
    keys += fmt::format("pool = {{ size = 3, stride = 2, padding = {} }}\n", padding);
    const std::vector<std::tuple<const char*, int, int, int>> ranges{
        {"batch", 1, 12, 1},   {"channels", 1, 4, 1},    {"height", 16, 120, 1}, {"width", 8, 150, 2},
        {"filters", 1, 12, 8}, {"filter_size", 1, 7, 1}, {"stride", 1, 2, 2},    {"padding", 0, 3, 1}};
    for (const auto& [key, low, high, step] : ranges)
      keys += fmt::format("{} = {}\n", key, step * between(low, high));
    return keys;
  }

  std::string pointwise() {
    const bool is_f32 = chance(0.25);
    const std::string keys = is_f32 ? common({"f32"}) + "layout = 'nhwc'\n" : common({"f16", "bf16"});
    const int channels = is_f32 ? 4 * size(150) : size(600), filters = size(600);
    const int height = 2 * between(2, 20), width = 4 * between(1, 10);
    const std::int64_t terms = std::int64_t{channels} * filters * height * width;
    return keys +
           fmt::format("channels = {}\nfilters = {}\nheight = {}\nwidth = {}\nfilter_size = 1\nbatch = {}\n",
                       channels, filters, height, width, affordable(size(chance(0.5) ? 200 : 9), terms));
  }

  /// Windows that overlap little or not at all.
  std::string embedding() {
    std::string keys = common({"f16", "f16", "bf16", "tf32", "f32"});
    for (const char* key : {"layout", "input_layout"})
      keys += fmt::format("{} = '{}'\n", key, one_of({"nchw", "nhwc"}));
    const int stride = chance(0.5) ? 1 << between(0, 4) : between(1, 16), filters = 47 + size(400);
    const bool cuts_patches = chance(0.6);
    const int taps = cuts_patches ? stride : between(1, 2 * stride),
              dilation = cuts_patches ? 1 : between(1, 2);
    const int channels = size(stride > 4 ? 5 : 100);
    std::int64_t terms = std::int64_t{channels} * filters * taps * taps;
    for (const char* side : {"height", "width"}) {
      const int outputs = between(1, 20);
      keys += fmt::format("{} = {}\n", side, (outputs - 1) * stride + (taps - 1) * dilation + 1);
      terms *= outputs + 2;
    }
    keys += fmt::format("channels = {}\nfilters = {}\nfilter_size = {}\nstride = {}\ndilation = {}\n",
                        channels, filters, taps, stride, dilation);
    return keys + fmt::format("padding = {}\nbatch = {}\n", cuts_patches ? 0 : between(0, 3),
                              affordable(size(chance(0.5) ? 200 : 9), terms));
  }

  /// Adds the image's sides, the filter and the pool. Gives about the taps of all positions in one image.
  std::int64_t add_windows(std::string& keys, int longest, double pooled_share) {
    const int pool = chance(pooled_share) ? between(2, 3) : 1;
    if (pool > 1) keys += fmt::format("pool = {{ size = {}, stride = {}", pool, between(1, 3));
    if (pool > 1) keys += fmt::format(", padding = {} }}\n", between(0, 1));
    std::vector<int> taps, strides, dilations, padding;
    const bool cuts_all_patches = chance(0.1), is_flat = chance(0.1);
    std::int64_t all_taps = 1;
    for (const char* side : {"height", "width"}) {
      // A filter of one row cuts the height into patches of one pixel.
      const bool is_one_row = is_flat && taps.empty(), cuts_patches = cuts_all_patches || is_one_row;
      const int patch = is_one_row ? 1 : 2 << between(0, 3);
      taps.push_back(cuts_patches ? patch : between(1, chance(0.85) ? 5 : 12));
      strides.push_back(cuts_patches ? patch : chance(0.6) ? 1 : between(2, chance(0.8) ? 3 : 9));
      dilations.push_back(cuts_patches || chance(0.75) ? 1 : between(2, 3));
      const int before = cuts_patches ? 0 : between(0, 2),
                after = is_one_row || chance(0.7) ? before : between(0, 3);
      padding.insert(padding.end(), {before, after});
      const int least =
          (taps.back() - 1) * dilations.back() + 1 + (pool - 1) * strides.back() - before - after;
      int length = std::max(least, chance(0.5) ? size(longest) : between(1, longest));
      if (cuts_patches) length += patch - length % patch;
      keys += fmt::format("{} = {}\n", side, length);
      all_taps *= std::int64_t{length / strides.back() + 1} * taps.back();
    }
    keys += fmt::format("filter_size = {}\nstride = {}\ndilation = {}\npadding = {}\n", taps, strides,
                        dilations, padding);
    return all_taps;
  }

  /// As much of `batch` as keeps the reference quick.
  static std::int64_t affordable(std::int64_t batch, std::int64_t terms_of_each) {
    return std::clamp<std::int64_t>(4'000'000'000 / terms_of_each, 1, batch);
  }

  std::string common(const std::vector<std::string>& dtypes = {"f32", "tf32", "f16", "bf16"}) {
    std::string keys = fmt::format("dtype = '{}'\n", one_of(dtypes));
    if (chance(0.2)) keys += fmt::format("out_dtype = '{}'\n", one_of({"f32", "f16", "bf16"}));
    keys += fmt::format("overlap = {}\n", chance(0.5));
    has_operands_ = chance(0.5);
    if (has_operands_ && chance(0.5)) return keys + epilogue();
    keys += fmt::format("bias = {}\nresidual = {}\n", chance(0.5), has_operands_);
    return keys + fmt::format("activation = '{}'\n", activation());
  }

  /// Its terms each have an operand of any kind.
  std::string epilogue() {
    std::string text = "acc";
    std::vector<std::string> operands;
    for (int i = chance(0.1) ? 0 : between(1, 4); i > 0; --i) {
      text = fmt::format(fmt::runtime(one_of(
                             {"{0} + v{1}", "({0}) * v{1}", "v{1} - silu({0})", "clamp({0}, -2, 3) + v{1}"})),
                         text, i);
      const std::string kind =
          one_of({"scalar", "channel", "row", has_images_ ? "image_channel" : "row", "output", "output"});
      operands.push_back(fmt::format("v{} = {{ kind = '{}'{} }}", i, kind,
                                     kind != "output" && chance(0.3) ? ", dtype = 'f32'" : ""));
    }
    if (operands.empty()) text = "acc if acc > 0 else acc / 4";
    return fmt::format("epilogue = '{}'\noperands = {{ {} }}\n", text, fmt::join(operands, ", "));
  }

  bool has_images_ = true, has_operands_ = false;
};

}  // namespace

std::string random_layer(const std::string& plugin, Random& random) {
  LayerDice dice(random);
  const std::string keys = plugin == "gemm"     ? dice.gemm()
                           : plugin == "mlp"    ? dice.mlp()
                           : plugin == "conv2d" ? dice.conv2d()
                                                : random_operator_keys(plugin, random);
  return fmt::format("[[layer]]\nname = 'random'\nplugin = '{}'\n{}", plugin, keys);
}

bool needs_hopper(const std::string& family) {
  const std::set<std::string> families{"wgmma",         "wgmma_split_k", "repacked",       "patch_wgmma",
                                       "patch_sliding", "halo",          "wgmma_chain",    "throughput",
                                       "latency",       "streamed",      "decode_cluster", "quantised_wgmma",
                                       "swapped",       "unfolded",      "folded"};
  return families.contains(family.substr(0, family.find("_then_pool")));
}

}  // namespace tilesmith::test
