#include "attention_families.hpp"
#include "plugins/attention/layout.hpp"

namespace tilesmith::plugin::attention {
namespace {

template <class Number>
struct Pipeline {
  Number consumers, blocks, keys, schedule, stages, q_stages;
};

/// The shorter line where it needs less padding.
std::int64_t line_bytes(const Problem& p) {
  return round_up(p.head_size, 32) % 64 == 0 ? 128 : 64;
}

/// The names are those of products.cuh.
template <class Number>
struct WgmmaLayout : Layout<Number> {
  Number steps = 0;

  WgmmaLayout(const Problem& p, const Pipeline<Number>& t) {
    auto& [name, let, limits] = static_cast<Layout<Number>&>(*this);
    name("depth", p.depth());
    name("line_bytes", line_bytes(p));
    steps = let("steps", ceil_div(p.key_length, t.keys));
    const Number most_steps = let("most_steps", ceil_div(p.most_keys(), t.keys));
    const std::int64_t row_bytes = round_up(2 * p.head_size, line_bytes(p));
    const Number shared_bytes = name("shared_bytes", t.q_stages * (64 * t.consumers * row_bytes + 16) +
                                                         2 * t.stages * (t.keys * row_bytes + 16) +
                                                         64 * t.consumers * (2 * p.depth() + 16));

    // With one step, the sums take the place of the scores.
    const Number arrays =
        either(most_steps > 1, t.keys / 2 + p.depth() / 2 + either(t.schedule > 0, t.keys / 4, 0),
               larger(t.keys / 2, t.keys / 4 + p.depth() / 2));
    const Number needed = let("registers", arrays + (p.bias ? t.keys / 4 + 8 : Number(0)) + (p.mask ? 6 : 0) +
                                               (p.causal || p.keys_vary() ? 4 : 0) + 28 + t.keys / 32);
    // The producer's warp gets a whole warpgroup, and gives up its registers, only if the consumers need
    // them.
    const Number at_start = smaller(512 / ceil_div((4 * t.consumers + 1) * t.blocks, 4) / 8 * 8, 248);
    const Number after_trade = either(t.consumers > 3, 112, either(t.consumers > 2, 160, 232));
    const Number most = let("most_registers", either(t.blocks > 1, at_start, larger(at_start, after_trade)));
    const Number traded =
        name("traded_registers", either(needed + 16 > at_start, either(most > at_start, most, 0), 0));
    name("threads", 128 * t.consumers + either(traded > 0, 128, 32));
    limits = {{needed, most, "the scores and sums must fit in the registers"},
              {t.blocks * (shared_bytes + 1024), p.gpu.shared_per_sm,
               "the blocks of an SM must fit in its shared memory"},
              {t.blocks * t.consumers, 4, "an SM has at most four consumers"},
              {t.consumers, ceil_div(p.length, 64), "each consumer needs a query"},
              {t.schedule, either(steps > 1, smaller(t.consumers, 2), 0),
               "working ahead needs two steps, and taking turns two consumers"},
              {smaller(most_steps, 2), t.stages, "a step loads while another is in use"},
              {t.q_stages, t.stages, "queries need not load earlier than their keys"}};
  }
};

std::int64_t tiles_of(const Problem& p, const Pipeline<std::int64_t>& t) {
  return p.batch * p.heads * ceil_div(p.length, 64 * t.consumers);
}

double clocks_of(const Problem& p, const Pipeline<std::int64_t>& t, std::int64_t all_steps) {
  const std::int64_t rows = 64 * t.consumers, tiles = tiles_of(p, t);
  const std::int64_t waves = p.gpu.waves(tiles);
  const double diagonal = p.causal ? real(rows + t.keys) / real(2 * t.keys) : 0;
  const double steps = std::min(real(all_steps), real(all_steps) * p.visible_share() + diagonal);

  // For one step of one warpgroup. A narrow product waits for its queries from shared memory.
  const double products =
      tensor_clocks(real(64 * (t.keys + std::max(t.keys, t.keys / 2 + 32))), real(p.depth()) * 2);
  const double softmax = real(t.keys) * (p.bias ? 6 : 4) + real(p.depth()) / 2 + 50;
  const double busy = overlapped({products, softmax}, t.schedule == 2 ? 0.17 : t.schedule == 1 ? 0.2 : 0.25);
  const double alone = t.schedule > 0 ? products / 2 + 1.5 * softmax + 150 : products + 1.5 * softmax + 250;
  const double step = blended({real(t.blocks * t.consumers) * busy, alone});

  const double step_bytes = real(4 * std::min(t.keys, p.key_length) * p.head_size);
  const bool is_loaded_ahead = waves <= t.blocks || (t.q_stages > 1 && t.stages > 1);
  const double ending = 300 + real(2 * p.depth()) + (is_loaded_ahead ? 0 : 600);
  const double working = real(ceil_div(waves, t.blocks)) * (steps * step + ending);
  const double bytes_in_flight = real(t.blocks * t.stages) * step_bytes;
  const double memory =
      p.gpu.memory_clocks_by_tma(real(p.batch * p.item_bytes())) * (1 + 8192 / bytes_in_flight);
  return 1500 + (step_bytes / 2 + real(2 * rows * p.head_size)) / matrix_intake + 20 * real(t.stages) +
         blended({working, memory, p.gpu.l2_clocks_for_bytes(real(tiles) * steps * step_bytes)});
}

}  // namespace

std::optional<Family> wgmma_family(const Problem& p) {
  if (!fits_tensor_cores(p) || p.length <= 16 || p.cache > 0) return std::nullopt;
  Sizes keys;
  for (const std::int64_t squares : even_pieces(ceil_div(p.key_length, 16), {4, 5, 6, 7, 8, 10, 12, 16}))
    keys.push_back(16 * squares);
  const Sizes counts = {1, 2, 3, 4}, schedules = {0, 1, 2}, q_stages = {1, 2, 3};

  Ranking<Table> ranking;
  const auto offer = [&](auto... values) {
    const Pipeline<std::int64_t> t = {values...};
    const WgmmaLayout<std::int64_t> layout(p, t);
    if (!is_within_limits(layout) || t.blocks > p.gpu.waves(tiles_of(p, t))) return;
    ranking.add({{"CONSUMERS", t.consumers},
                 {"BLOCKS", t.blocks},
                 {"KEYS", t.keys},
                 {"SCHEDULE", t.schedule},
                 {"STAGES", t.stages},
                 {"Q_STAGES", t.q_stages}},
                clocks_of(p, t, layout.steps), {t.consumers, t.blocks, std::min<std::int64_t>(t.schedule, 1)},
                t.keys + t.schedule);
  };
  for_each_combination(offer, counts, counts, keys, schedules, counts, q_stages);

  const WgmmaLayout<Formula> layout(p, {"CONSUMERS", "BLOCKS", "KEYS", "SCHEDULE", "STAGES", "Q_STAGES"});
  const auto map = [&](const char* part, const char* tokens) {
    return Argument{
        .name = fmt::format("{}_map", part),
        .tensor_map = TensorMap{p.buffer_of(part), {1, tokens, 1, line_bytes(p) / 2}, line_bytes(p)}};
  };
  Launch launch = p.waiting_launch("attention_wgmma");
  // Blocks that start early would crowd onto the few SMs that the previous kernel leaves free.
  launch.shared_memory = p.overlap
                             ? "max(shared_bytes, device_shared_memory // 2 if tiles <= device_sms else 0)"
                             : "shared_bytes";
  launch.args = {"batch", "length", "q_map", "k_map", "v_map", "mask", "bias", "y"};
  Family family = {
      .name = "wgmma",
      .params = {param("CONSUMERS", counts), param("BLOCKS", counts), param("KEYS", keys),
                 param("SCHEDULE", schedules), param("STAGES", counts), param("Q_STAGES", q_stages)},
      .let = {{"tiles", "batch * heads * ceil_div(length, 64 * CONSUMERS)"},
              {"blocks", "min(tiles, BLOCKS * device_sms)"}},
      .constraints = {{"device_arch == 90", "only Hopper has wgmma"}},
      .valid_when = {packet_alignment(), {"tiles < 2**31", "tiles are counted in 32 bits"}},
      .start = ranking.best({.most = 6, .most_slowdown = 1.4, .leaders = 2, .skips_twins = true}),
      .scratch = {map("q", "64 * CONSUMERS"), map("k", "KEYS"), map("v", "KEYS")},
      .launches = {launch}};
  add_layout(family, layout);
  return family;
}

}  // namespace tilesmith::plugin::attention
