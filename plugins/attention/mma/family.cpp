// The three families of mma/kernel.cu. They differ in how the blocks that share a query's keys merge.
#include "attention_families.hpp"
#include "plugins/attention/layout.hpp"

namespace tilesmith::plugin::attention {
namespace {

enum class Split { none, by_launch, in_cluster };

template <class Number>
struct Tiling {
  Number row_warps, strips, key_warps, keys, stages, splits;
};

std::int64_t head_rows(const Problem& p) {
  return p.length * p.group();
}

std::int64_t part_bytes(const Problem& p) {
  return 4 * p.head_size + 16;
}

/// The names are those of kernel.cu.
template <class Number>
struct MmaLayout : Layout<Number> {
  Number tiles = 0, split_steps = 0, shared_bytes = 0, resident = 0;

  /// Memory and registers are for the longest call, and the other limits for the tuned one.
  MmaLayout(const Problem& p, Split split, const Tiling<Number>& t, const Number& length) {
    auto& [name, let, limits] = static_cast<Layout<Number>&>(*this);
    name("depth", p.depth());
    name("clustered", split == Split::in_cluster ? 1 : 0);
    const Number warps = t.row_warps * t.key_warps, tile_rows = 16 * t.strips * t.row_warps;
    const Number step_keys = t.key_warps * t.keys, steps = let("steps", ceil_div(p.key_length, step_keys));
    name("threads", 32 * warps);
    tiles = let("tiles", ceil_div(length * p.group(), tile_rows));
    split_steps = let("tuned_steps", ceil_div(steps, t.splits));
    const Number most_steps = name("split_steps", ceil_div(ceil_div(p.most_keys(), step_keys), t.splits));

    const std::int64_t row_bytes = 2 * p.depth() + 16;
    const Number used_rows = smaller(tile_rows, p.most_length() * p.group());
    const Number merges = name("merges", either(t.key_warps * t.splits > 1, 1, 0));
    const Number inbox = round_up(used_rows, t.splits) * (split == Split::in_cluster ? part_bytes(p) : 0);
    shared_bytes = name("shared_bytes", tile_rows * row_bytes + inbox +
                                            larger(2 * t.stages * step_keys * row_bytes,
                                                   merges * t.key_warps * used_rows * part_bytes(p)));

    // With one step, the sums take the place of the scores.
    const Number sums =
        either(most_steps > 1, t.keys / 2 + p.depth() / 2, larger(t.keys / 2, t.keys / 4 + p.depth() / 2));
    const Number registers =
        let("registers", t.strips * (sums + t.keys / 8 + (p.bias ? t.keys / 4 + 8 : Number(0)) +
                                     (p.causal || p.mask || p.keys_vary() ? 12 : 8)) +
                             either(most_steps > 1, 40, 24) + (p.cache > 0 ? 12 : 0));
    const Number by_registers = 4 * (512 / round_up(smaller(registers, 256), 8)) / warps;
    resident = name("resident", larger(smaller(smaller(by_registers, 32 / larger(warps, 2)),
                                               p.gpu.shared_per_sm / (shared_bytes + 1024)),
                                       1));
    limits = {{warps, 8, "a block has at most eight warps"},
              {registers, 255, "the scores and sums must fit in the registers"},
              {t.row_warps, ceil_div(head_rows(p), 16 * t.strips), "each warp needs a row"},
              {t.key_warps, ceil_div(p.key_length, t.keys), "each warp needs a key"},
              {t.splits, ceil_div(steps, split_steps), "each block needs a key"},
              {t.stages, split_steps, "a step has one stage at most"}};
  }
};

double clocks_of(const Problem& p, Split split, const Tiling<std::int64_t>& t,
                 const MmaLayout<std::int64_t>& layout) {
  const std::int64_t blocks = p.batch * p.kv_heads * layout.tiles * t.splits,
                     warps = t.row_warps * t.key_warps;
  const std::int64_t waves = p.gpu.waves(blocks, split == Split::in_cluster ? t.splits : 1);
  const double steps = std::max(1.0, real(layout.split_steps) * p.visible_share());
  const double step_bytes = real(4 * std::min(t.key_warps * t.keys, p.key_length) * p.head_size);

  // For one step of one warp, on a quarter of an SM.
  const double products = real(t.strips * t.keys * p.depth()) / 10,
               reads = real((2 * t.keys + 16 * t.strips) * p.depth()) / 16,
               softmax = real(t.strips * (t.keys * (p.bias ? 6 : 4) + p.depth() / 2 + 40));
  const double busy = overlapped({products, reads, softmax}, 0.35) + step_bytes / 64 / real(warps);
  const double loading = step_bytes / run_intake,
               wait = t.stages < layout.split_steps ? 1100 / std::pow(t.stages, 2) : 0;
  const double step = std::max(products + softmax + 400, busy * real(warps) / 4) + wait;

  const bool merges = t.key_warps * t.splits > 1;
  const double rows = real(std::min(16 * t.strips * t.row_warps, head_rows(p)));
  const double ending = merges ? 200 + rows * real(p.head_size * (t.key_warps + 4)) / real(16 * warps) : 200;
  const double latency = 1200 + std::max(loading + steps * step, steps * loading + step) + ending;
  const double work = real(warps) / 4 * (steps * busy + ending);
  const double bytes = real(p.batch * p.item_bytes());
  return blended({real(ceil_div(waves, layout.resident)) * latency, real(waves) * work,
                  real(waves) * steps * loading, p.gpu.memory_clocks_by_loads(bytes),
                  p.gpu.l2_clocks_for_bytes(real(blocks) * steps * step_bytes)}) +
         (split == Split::none ? 0 : 15 * real(t.splits));
}

Sizes splits_of(Split split) {
  if (split == Split::none) return {1};
  return split == Split::in_cluster ? Sizes{2, 3, 4, 5, 6, 7, 8} : Sizes{2, 3, 4, 6, 8, 12, 16, 24, 32};
}

Family family_of(const Problem& p, const char* name, Split split, std::size_t starts) {
  const std::int64_t all_strips = ceil_div(head_rows(p), 16);
  Sizes row_warps = even_pieces(all_strips, {1, 2, 4, 8}), keys;
  append(row_warps, up_to_covering({1, 2, 4, 8}, all_strips));
  row_warps = sorted_unique(row_warps);
  for (const std::int64_t squares : even_pieces(ceil_div(p.key_length, 16), {1, 2, 4, 8}))
    keys.push_back(16 * squares);
  const Sizes strips = up_to_covering({1, 2}, split == Split::none ? all_strips : 1),
              key_warps = {1, 2, 4, 8}, stages = {1, 2, 3, 4}, splits = splits_of(split);

  Ranking<Table> ranking;
  const auto offer = [&](auto... values) {
    const Tiling<std::int64_t> t = {values...};
    const MmaLayout<std::int64_t> layout(p, split, t, p.length);
    if (layout.shared_bytes > p.gpu.shared_per_block || !is_within_limits(layout)) return;
    ranking.add({{"ROW_WARPS", t.row_warps},
                 {"STRIPS", t.strips},
                 {"KEY_WARPS", t.key_warps},
                 {"KEYS", t.keys},
                 {"STAGES", t.stages},
                 {"SPLITS", t.splits}},
                clocks_of(p, split, t, layout), {t.row_warps, t.strips, t.key_warps, t.splits});
  };
  for_each_combination(offer, row_warps, strips, key_warps, keys, stages, splits);

  const MmaLayout<Formula> layout(p, split, {"ROW_WARPS", "STRIPS", "KEY_WARPS", "KEYS", "STAGES", "SPLITS"},
                                  "length");
  Launch launch = p.waiting_launch("attention_mma");
  launch.shared_memory = "shared_bytes";
  launch.args = p.pointers(split == Split::by_launch ? "parts" : "y");
  launch.args.insert(launch.args.begin(), "length");
  Family family = {
      .name = name,
      .source = "attention/mma/kernel.cu",
      .params = {param("ROW_WARPS", row_warps), param("STRIPS", strips), param("KEY_WARPS", key_warps),
                 param("KEYS", keys), param("STAGES", stages), param("SPLITS", splits)},
      .let = {{"blocks", "batch * kv_heads * tiles * SPLITS"}},
      .constraints = {{"device_arch >= 80", "mma.sync needs compute capability 8.0"},
                      {"shared_bytes <= device_shared_memory", "the stages must fit in shared memory"}},
      .valid_when = tiled_validity("blocks"),
      .start = ranking.best({.most = starts, .most_slowdown = 1.4}),
      .launches = {launch}};
  add_layout(family, layout);
  return family;
}

/// With few queries for their keys, the tiles alone may be too few to fill the GPU.
bool is_worth_splitting(const Problem& p) {
  return fits_tensor_cores(p) && p.key_length >= std::max<std::int64_t>(4 * p.length, 64);
}

}  // namespace

std::optional<Family> mma_family(const Problem& p) {
  if (!fits_tensor_cores(p)) return std::nullopt;
  return family_of(p, "mma", Split::none, is_worth_splitting(p) ? 2 : 4);
}

std::optional<Family> decode_family(const Problem& p) {
  if (!is_worth_splitting(p)) return std::nullopt;
  Family family = family_of(p, "decode", Split::by_launch, p.gpu.arch >= 90 ? 2 : 4);
  const std::string merging_blocks = "ceil_div(batch * heads * length * head_size, 4 * 128)";
  family.valid_when.push_back(
      {merging_blocks + " < 2**31", "the blocks are numbered along the grid's x alone"});
  // The workspace is sized for the longest call that it serves.
  const std::int64_t longest = std::min(p.most_length(), std::max<std::int64_t>(4 * p.length, 16));
  family.valid_when.push_back({fmt::format("length <= {}", longest), "longer calls need no split"});
  family.scratch = {
      {.name = "parts",
       .type = "f32",
       .shape = {fmt::format("batch * heads * min(length, {})", longest), "SPLITS", part_bytes(p) / 4},
       .role = "workspace"}};
  family.launches.push_back({.entry = "attention_merge",
                             .grid = {merging_blocks},
                             .block = {128},
                             .args = {"batch", "length", "parts", "y"},
                             .overlap = overlap_if(true)});
  return family;
}

std::optional<Family> decode_cluster_family(const Problem& p) {
  if (!is_worth_splitting(p)) return std::nullopt;
  Family family = family_of(p, "decode_cluster", Split::in_cluster, 4);
  family.constraints.front() = {"device_arch >= 90", "clusters need Hopper or later"};
  family.launches.front().cluster = {"SPLITS"};
  return family;
}

}  // namespace tilesmith::plugin::attention
