#include "plugins/conv2d/halo/starts.hpp"

#include <array>

#include "plugins/common/spaces/hopper/pairs.hpp"

namespace tilesmith::plugin::conv2d::halo {
namespace {

/// A tile along one axis.
struct Side {
  std::int64_t outputs;
  bool has_halo;
  std::int64_t tiles, sums, planes, reach, box;
};

struct Box {
  Side y, x;
  std::int64_t images, pixels;
};

struct Roles {
  std::int64_t tile_f, tile_c, consumers;
  bool ping_pong;
  std::int64_t splits, sharers;

  std::int64_t slabs() const { return tile_f / 64 / (ping_pong ? 1 : consumers); }
};

struct Estimate {
  Box box;
  Roles roles;
  std::int64_t plane_stages, operand_stages;
  std::int64_t loaders;  ///< 0 without the parameter.
};

/// How much L2 holds a kernel back is hard to tell, so the starts come from both ends.
struct Rankings {
  Ranking<Estimate> by_sm, with_memory;
};

std::vector<Side> sides_of(const Window& filter, const Window& pool, std::int64_t inputs, const Sizes& tiles,
                           const std::vector<bool>& halos) {
  const std::int64_t outputs = pool.outputs(filter.outputs(inputs)),
                     common = std::gcd(filter.stride, filter.dilation);
  std::vector<Side> sides;
  for (const auto tile : tiles) {
    for (const bool has_halo : halos) {
      const std::int64_t sums = pool.reach(tile), period = has_halo ? filter.stride / common : filter.size;
      const std::int64_t reach = (ceil_div(filter.size, period) - 1) * filter.dilation / common;
      const bool shares = tile == outputs && filter.stride == 1 && pool.pad_before == 0;
      const std::int64_t zeros_after = std::max<std::int64_t>(sums + reach - filter.pad_before - inputs, 0);
      const std::int64_t box =
          sums + reach - (shares ? std::min({filter.pad_before, zeros_after, reach}) : 0);
      if ((box - 1) * filter.stride < 256)
        sides.push_back(
            {tile, has_halo, ceil_div(outputs, tile), sums, std::min(period, filter.size), reach, box});
    }
  }
  return sides;
}

std::vector<Box> boxes_of(const Problem& p, const Options& options) {
  std::vector<Box> boxes;
  for (const Side& y : sides_of(p.filter_y, p.pool_y, p.height, options.tile_h, options.halo_h)) {
    for (const Side& x : sides_of(p.filter_x, p.pool_x, p.width, options.tile_w, options.halo_w)) {
      for (const auto images : options.tile_n) {
        const std::int64_t pixels = columns_for(p, ((images - 1) * y.box + y.sums - 1) * x.box + x.sums);
        if (pixels <= 256 && (images == 1 || x.tiles * y.tiles == 1)) boxes.push_back({y, x, images, pixels});
      }
    }
  }
  return boxes;
}

std::vector<Roles> roles_of(const Problem& p, const Options& options) {
  std::vector<Roles> all;
  for (const auto tile_f : options.tile_f) {
    for (const auto tile_c : options.tile_c) {
      const std::int64_t chunks = ceil_div(channels_under(p, tile_f), tile_c),
                         consumers = tile_f > 64 ? 2 : 1;
      for (const auto splits : options.splits) {
        if ((splits - 1) * ceil_div(chunks, splits) < chunks)
          all.push_back({tile_f, tile_c, consumers, false, splits, 1});
      }
      all.push_back({tile_f, tile_c, consumers, false, 1, 2});
      if (tile_f <= 128) append(all, {{tile_f, tile_c, 2, true, 1, 1}, {tile_f, tile_c, 2, true, 1, 2}});
    }
  }
  return all;
}

/// What a block moves and keeps for one tile.
struct Traffic {
  std::int64_t planes, steps;
  Memory<std::int64_t> memory;

  std::int64_t weight_stages(std::int64_t plane_stages) const {
    return memory.most_stages(memory.p.gpu.shared_per_block, plane_stages);
  }
  bool weights_stay(std::int64_t plane_stages) const {
    return steps <= std::min<std::int64_t>(weight_stages(plane_stages), 64);
  }
};

Traffic traffic_of(const Problem& p, const Box& b, const Roles& r, std::int64_t operand_stages) {
  const std::int64_t chunks = ceil_div(channels_under(p, r.tile_f), r.tile_c * r.splits);
  return {.planes = chunks * b.y.planes * b.x.planes,
          .steps = chunks * p.filter_y.size * p.filter_x.size,
          .memory = {p, r.tile_f, r.tile_c, r.consumers, r.splits, b.pixels, b.images * b.y.box * b.x.box,
                     b.y.reach * b.x.box + b.x.reach, r.slabs(),
                     b.images * (b.images > 1 ? b.y.box : b.y.outputs) * b.x.box, operand_stages}};
}

/// The stages of planes that let both rings look furthest ahead, in tiles, and how far that is.
std::pair<std::int64_t, double> best_stages(const Traffic& t, const Sizes& choices, std::int64_t rounds) {
  std::pair<std::int64_t, double> best{0, 0};
  for (const auto stages : choices) {
    if (stages > std::max<std::int64_t>(rounds * t.planes, 2) ||
        t.weight_stages(stages) < std::min<std::int64_t>(t.steps, 3))
      break;
    const double planes = stages >= rounds * t.planes ? 1e3 : real(stages - 1) / real(t.planes);
    const double weights =
        t.weights_stay(stages)
            ? 1e3
            : real(std::min<std::int64_t>(t.weight_stages(stages), 16) - 1) / real(t.steps);
    if (std::min(planes, weights) > best.second) best = {stages, std::min(planes, weights)};
  }
  return best;
}

void offer(Rankings& rankings, const Problem& p, const Options& options, const Box& b, const Roles& r,
           std::int64_t operand_stages) {
  const std::int64_t slabs = r.slabs(), cluster = r.splits * r.sharers;
  const std::int64_t tiles = ceil_div(p.batch, b.images) * b.y.tiles * b.x.tiles,
                     filter_tiles = ceil_div(p.filters, r.tile_f);
  const std::int64_t blocks = round_up(tiles, r.sharers) * filter_tiles * r.splits;
  const std::int64_t lanes = std::max<std::int64_t>(p.gpu.sms / (filter_tiles * cluster), 1);
  const std::int64_t rounds = r.splits > 1 ? 1 : ceil_div(ceil_div(tiles, r.sharers), lanes);
  if (slabs * b.pixels > 384 || blocks >= 1 << 30 || (r.ping_pong && rounds == 1) ||
      (r.splits > 1 && blocks > p.gpu.sms) || (operand_stages == 2 && rounds <= (r.ping_pong ? 2 : 1)))
    return;
  if (has_pairs(p) && !hopper::pairs_fit(slabs, b.pixels, r.consumers)) return;
  const Traffic t = traffic_of(p, b, r, operand_stages);
  const auto [plane_stages, lead] = best_stages(t, options.plane_stages, rounds);
  const bool stay = t.weights_stay(plane_stages);
  if (plane_stages == 0 || (stay && r.sharers > 1)) return;

  const std::int64_t box_bytes = t.memory.box_pixels * t.memory.line_bytes(),
                     step_bytes = t.memory.step_bytes();
  const double x_bytes = real(t.planes * box_bytes),
               w_bytes = real(t.steps * step_bytes) / (stay ? real(rounds) : 1);
  const double instructions = real(t.steps * step_bytes) / (64 * 32);
  const double products =
      has_pairs(p)
          ? real(t.steps) * hopper::pair_step_clocks(slabs, b.pixels, r.consumers,
                                                     r.ping_pong ? 1 : r.consumers, t.memory.line_bytes())
          : std::max({tensor_clocks(real(64 * b.pixels), 32 * instructions),
                      shared_memory_clocks(32 * instructions * real(64 + b.pixels) + (x_bytes + w_bytes)),
                      real(t.steps) * 110});
  const std::int64_t large = p.epilogue.large_operands();
  const double operand_bytes =
      real(large * t.memory.operand_pixels * r.tile_f * size_of(p.out_dtype) / r.splits);
  const double epilogue = real(slabs) * (250 + real(b.pixels * ((r.splits > 1 ? 7 : 5) + large)));
  // A warp that splits f32 mostly waits for shared memory, so a second warpgroup nearly halves the time.
  const double alone = has_pairs(p) ? real(t.planes * ceil_div(t.memory.box_pixels, 24)) *
                                          real(200 + r.tile_c * (p.x_nhwc ? 6 : 15))
                                    : 0;
  const std::int64_t loaders = !has_pairs(p) ? 0 : alone > products / 2 ? 2 : 1;
  const double splitting = loaders == 2 ? 0.55 * alone : alone;
  const double main = std::max(
      {products + alone / 8, splitting, (x_bytes + w_bytes + operand_bytes) / image_intake, 1500 / lead});
  // An only slot is refilled at the end of its epilogue, and the next one then waits for memory.
  const double own =
      operand_stages * slabs == 1 && rounds > 1 ? std::max(main, 1500.0) + epilogue : main + epilogue;
  const double tile = r.ping_pong ? std::max(main, own / 2) : own;

  const double waves = real(p.gpu.waves(std::min(blocks, lanes * filter_tiles * cluster), cluster));
  const double sm = waves * real(rounds) * tile + (r.ping_pong ? epilogue : 0);
  const double l2 =
      p.gpu.l2_clocks_for_bytes(real(blocks) * (x_bytes + operand_bytes + w_bytes / real(r.sharers))) +
      epilogue;
  const double memory = p.gpu.memory_clocks_by_tma(p.data_bytes());
  const double start = real(box_bytes + step_bytes) / 25 + (r.splits > 1 ? 1200 : r.sharers > 1 ? 500 : 0);
  const Sizes kind{r.tile_f, r.consumers, r.ping_pong, r.splits, r.sharers};
  rankings.by_sm.add({b, r, plane_stages, operand_stages, loaders}, start + sm, kind, b.pixels);
  rankings.with_memory.add({b, r, plane_stages, operand_stages, loaders},
                           start + std::max({sm, l2, memory}) + 0.15 * (sm + l2), kind, b.pixels);
}

Table candidate_of(const Estimate& e) {
  Table table = {{"TILE_W", e.box.x.outputs},
                 {"TILE_H", e.box.y.outputs},
                 {"TILE_N", e.box.images},
                 {"HALO_W", e.box.x.has_halo},
                 {"HALO_H", e.box.y.has_halo},
                 {"TILE_F", e.roles.tile_f},
                 {"CONSUMERS", e.roles.consumers},
                 {"PING_PONG", e.roles.ping_pong},
                 {"TILE_C", e.roles.tile_c},
                 {"SPLITS", e.roles.splits},
                 {"SHARERS", e.roles.sharers},
                 {"PLANE_STAGES", e.plane_stages},
                 {"EVICT_X", false}};
  if (e.operand_stages > 0) table.emplace_back("OPERAND_STAGES", e.operand_stages);
  if (e.loaders > 0) table.emplace_back("LOADERS", e.loaders);
  return table;
}

}  // namespace

std::int64_t channels_under(const Problem& p, std::int64_t filters) {
  const std::int64_t latest_start =
      p.group_filters() - std::gcd(filters, p.group_filters());  // Within a group.
  return std::min(ceil_div(latest_start + filters, p.group_filters()), p.groups) * p.group_channels();
}

Starts choose_starts(const Problem& p, const Options& options) {
  // Among equals, wide tiles come first.
  std::vector<Box> boxes = boxes_of(p, options);
  std::ranges::stable_sort(boxes, std::greater(), [](const Box& box) { return box.x.outputs; });
  Rankings rankings;
  for_each_combination([&](const auto&... choice) { offer(rankings, p, options, choice...); }, boxes,
                       roles_of(p, options), options.operand_stages);

  // A few boxes for each way to use the warps and the cluster.
  const Variety variety{.most = 8, .most_of_a_kind = 2, .most_slowdown = 1.4, .skips_twins = true};
  const std::array lists{rankings.by_sm.best(variety), rankings.with_memory.best(variety)};
  std::vector<Estimate> promising =
      rankings.with_memory.best({.most = 12, .most_of_a_kind = 3, .most_slowdown = 1.4});
  Starts starts;
  for (std::size_t place = 0; place < variety.most; ++place) {
    for (const std::vector<Estimate>& list : lists) {
      if (place >= list.size()) continue;
      promising.push_back(list[place]);
      if (Table candidate = candidate_of(list[place]); std::ranges::count(starts.candidates, candidate) == 0)
        starts.candidates.push_back(std::move(candidate));
    }
  }
  for (const Estimate& e : promising) {
    starts.fewest_pixels = std::min(starts.fewest_pixels, e.box.pixels);
    starts.least_use =
        std::min(starts.least_use, real(e.box.images * e.box.y.sums * e.box.x.sums) / real(e.box.pixels));
  }
  return starts;
}

}  // namespace tilesmith::plugin::conv2d::halo
