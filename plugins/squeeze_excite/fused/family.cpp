#include "plugins/common/blocks/load.hpp"
#include "plugins/squeeze_excite/problem.hpp"

namespace tilesmith::plugin::squeeze_excite {
namespace {

/// The names are explained in kernel.cu.
template <class Number>
struct ImageLayout {
  NamedSizes<Number> name;
  Number slices, crews = 0, items = 0, holds_pixels = 0, holds_weights = 0, shared_bytes = 0;

  ImageLayout(const Problem& p, const Number& cluster, const Number& warps)
      : slices(name("slices", name("steps", ceil_div(ceil_div(p.channels, 16), cluster)))) {
    crews = name("crews", larger(smaller(16 * warps / slices, p.pixels()), 1));
    items = name("items", ceil_div(p.pixels(), crews));
    holds_pixels = name("holds_pixels", either(items > either(warps > 16, 6, 16), 0, 1));
    const Number sums_end = 16 + crews * name("crew_bytes", 64 * slices + 16);
    const GatingLayout<Number> gating(name, p.gpu, p.squeeze, slices, cluster, sums_end);
    holds_weights = gating.holds_weights;
    shared_bytes = name("shared_bytes", gating.end);
  }
};

void offer(Ranking<Table>& ranking, const Problem& p, std::int64_t cluster, std::int64_t warps) {
  const ImageLayout<std::int64_t> layout(p, cluster, warps);
  if (layout.slices > 16 * warps || layout.shared_bytes > p.gpu.shared_per_block) return;
  const double values = real(32 * layout.slices * p.pixels()),
               weights = real(layout.slices * gate_weight_bytes(p.squeeze));
  const Load load = {.shared = weights / 32, .issue = values / 48 + weights / 80 + 60 * real(warps)};
  const double bytes =
      values * (layout.holds_pixels > 0 ? 2 : 3) + weights / (layout.holds_weights > 0 ? 4 : 0.5);
  const double round_trips = layout.holds_pixels > 0 ? 1 : real(2 * ceil_div(layout.items, 6));
  const double alone =
      1500 + 600 * round_trips + bytes / run_intake + load.together() * (1 + 4 / real(warps));
  const auto resident =
      resident_blocks<std::int64_t>(p.gpu, warps, warps > 16 ? 64 : 128, layout.shared_bytes);
  ranking.add({{"CLUSTER", cluster}, {"WARPS", warps}},
              grid_clocks(p.gpu, p.batch * cluster, cluster, resident, load, bytes, alone), {cluster});
}

}  // namespace

std::optional<Family> fused_family(const Problem& p) {
  if (p.channels % 8 != 0 || p.channels > 1 << 13 || p.squeeze > most_squeeze ||
      real(p.pixels()) * real(p.channels) > 0x1p30)
    return std::nullopt;
  const Sizes clusters = cluster_sizes(p.gpu, ceil_div(p.channels, 16)), warps = {4, 8, 16, 32};
  Ranking<Table> ranking;
  for_each_combination([&](auto... values) { offer(ranking, p, values...); }, clusters, warps);
  Family family = {
      .name = "fused",
      .params = {param("CLUSTER", clusters), param("WARPS", warps)},
      .let = {{"blocks", "batch * CLUSTER"}},
      .macros = ImageLayout<Formula>(p, "CLUSTER", "WARPS").name.macros,
      .constraints = {{"device_arch >= 80", "it needs cp.async"},
                      {"slices <= 16 * WARPS", "each chunk of 8 channels needs a thread"},
                      {"shared_bytes <= device_shared_memory", "a block's sums must fit in shared memory"}},
      .valid_when = tiled_validity("blocks"),
      .start = ranking.best({.most = 4, .leaders = 2}),
      .launches = {{.entry = "squeeze_excite_fused",
                    .block = {"32 * WARPS"},
                    .shared_memory = "shared_bytes",
                    .args = {"x", "squeeze_w", "squeeze_bias", "packed_excitation", "y"},
                    .cluster = {"CLUSTER"},
                    .overlap = overlap_if(p.overlap)}}};
  if (family.start.empty()) return std::nullopt;
  add_packed_excitation(family, p.dtype, p.channels, p.squeeze);
  return family;
}

}  // namespace tilesmith::plugin::squeeze_excite
