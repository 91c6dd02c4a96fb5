#include "plugins/common/spaces/hopper/starts.hpp"

#include "plugins/common/spaces/hopper/memory.hpp"
#include "plugins/common/spaces/hopper/pairs.hpp"

namespace tilesmith::plugin::hopper {
namespace {

struct Guess {
  std::int64_t height, width, consumers;
  bool ping_pong;
  std::int64_t cluster_m = 1, cluster_n = 1, splits = 1, parts = 1;

  std::int64_t cluster_size() const { return cluster_m * cluster_n * splits; }
  std::int64_t tile_sharers() const { return ping_pong ? 1 : consumers; }
  std::int64_t slabs() const { return ceil_div(height / tile_sharers(), 64); }
};

class Model {
 public:
  Model(const Product& product, const Options& options, const Gpu& gpu)
      : p_(product), options_(options), gpu_(gpu) {}

  std::vector<Guess> tiles() const {
    std::vector<Guess> found;
    for (const std::int64_t height : options_.heights) {
      for (const std::int64_t width : options_.widths) {
        const Guess together{height, width, height == 256 ? 2 : ceil_div(height, 64), false};
        const Guess in_turn{height, width, 2, true};
        if (fits_registers(together)) found.push_back(together);
        if (options_.starts_ping_pong && height <= 128 && !p_.is_scaled() && fits_registers(in_turn) &&
            blocks(in_turn) > gpu_.sms)
          found.push_back(in_turn);
      }
    }
    return found;
  }

  /// Within the constraints of the space, with room to spare.
  bool allows(const Guess& g) const {
    const std::int64_t pieces = g.splits * g.parts;
    const bool teams_fit = g.cluster_m <= ceil_div(p_.m, g.height) && g.cluster_n <= ceil_div(p_.n, g.width);
    const bool pieces_fit =
        !g.ping_pong && blocks(g) <= gpu_.sms && (pieces - 1) * steps(g) * options_.line_terms < p_.k;
    const bool swizzles = g.height % (8 * g.cluster_n) == 0 && g.width % (8 * g.cluster_m) == 0;
    // Its blocks would wait for each other longer than a shared load saves.
    if (options_.is_brief && g.cluster_m * g.cluster_n > 1) return false;
    return teams_fit && swizzles && g.cluster_size() <= 4 && (pieces == 1 || pieces_fit) && stages(g) >= 3;
  }

  /// The busiest SM's steps, each bound by the tensor cores or by its loads; then what does not overlap them.
  double clocks(const Guess& g) const {
    const std::int64_t rounds = gpu_.waves(blocks(g), g.cluster_size()), lines = g.height + read_width(g);
    const double products =
        p_.has_pairs()
            ? pair_step_clocks(g.slabs(), g.width, g.consumers, g.tile_sharers())
            : real(ceil_div(g.height, 64)) * std::max(tensor_clocks(real(64 * g.width), 128),
                                                      shared_memory_clocks(real(128 * (64 + g.width))));
    const double served = gpu_.l2_clocks_for_lines(real(requests(g)) * real(ceil_div(blocks(g), rounds)));
    const double step =
        std::max({products, real(128 * lines) / matrix_intake, served}) + served / 10 + real(lines) / 4;
    const double memory = gpu_.memory_clocks_by_tma(
        real(p_.batch_count) * real(p_.m + p_.n * p_.lines_of_b()) * real(p_.k * size_of(p_.dtype)) +
        real(p_.batch_count) * real(p_.m) *
            real(p_.n * size_of(p_.out_dtype) * p_.epilogue.large_operands()));
    // Over many rounds power sets the clock, and the SMs that idle in the last one leave theirs to the
    // others.
    const double paid_rounds =
        rounds < 3 ? real(rounds)
                   : (real(rounds) + real(blocks(g)) / real(gpu_.usable_sms(g.cluster_size()))) / 2;
    const double loop = paid_rounds * real(steps(g)) * step;

    const double area = real(g.height * g.width);
    const bool is_slow = options_.stores.front() != "tma" ||
                         (p_.activation != Activation::none && p_.activation != Activation::relu);
    // Plain loads of an operand are waited for in turn.
    const std::int64_t unstaged = p_.epilogue.large_operands() - (operand_stages(g) > 0 ? 1 : 0);
    const double epilogue = (area / (is_slow ? 8 : 24) + area / 10 * real(g.parts == 1 ? unstaged : 0)) *
                            real(g.ping_pong ? 2 : rounds);
    const double in_cluster = g.splits > 1 ? area / 10 : 0;
    const double in_workspace =
        g.parts > 1 ? launch_clocks + gpu_.l2_clocks_for_lines(area / 8 * real(blocks(g) / g.splits)) : 0;
    return std::max(loop, memory) + std::min(loop, memory) / 8 + epilogue + in_cluster + in_workspace +
           (g.cluster_size() > 1 ? 400 : 0);
  }

  Table candidate(const Guess& g) const {
    // Small stages are over too soon to pay for their barriers.
    const std::int64_t line = options_.line_terms, pieces = g.splits * g.parts;
    const bool divides = p_.k % (2 * line * pieces) == 0;
    const bool doubles = options_.is_brief
                             ? g.height + g.width <= 128 && steps(g) >= 4 && (divides || pieces == 1)
                             : options_.reads_b_once && stages(g, 2) >= 5 && divides && steps(g) >= 16;
    // After a split, one warp may store a wide strip in narrow boxes, and would wait for TMA again and again.
    const bool stores_directly = options_.is_brief && g.splits > 1 && g.width > 64 &&
                                 g.width % (16 * g.splits) != 0 && options_.stores.front() == "tma";
    const bool lags = g.consumers > 1 && !g.ping_pong && pieces == 1 && !doubles && !p_.is_scaled() &&
                      stages(g) <= 6 && steps(g) >= 12;
    Table table = {{"BLOCK_M", g.height},
                   {"BLOCK_N", g.width},
                   {"CONSUMERS", g.consumers},
                   {"PING_PONG", g.ping_pong},
                   {"CLUSTER_M", g.cluster_m},
                   {"CLUSTER_N", g.cluster_n},
                   {"SPLITS", g.splits},
                   {"PARTS", g.parts},
                   {"PERSISTENT", g.splits == 1},
                   {"BLOCK_K", doubles ? 2 * line : line},
                   {"STORE", stores_directly ? "direct" : options_.stores.front()},
                   {"STAGES", "max"},
                   {"LAG", lags ? std::min<std::int64_t>(3, stages(g) - 1) : 0},
                   {"PREFETCH", std::min<std::int64_t>(g.width <= 64 ? 4 : 2, options_.prefetches.back())},
                   {"BAND", 8},
                   {"EVICT_B", options_.reads_b_once}};
    if (options_.can_stage_operand) table.emplace_back("OPERAND_STAGES", operand_stages(g));
    return table;
  }

 private:
  bool fits_registers(const Guess& g) const {
    if (p_.has_pairs()) return pairs_fit(g.slabs(), g.width, g.consumers);
    const std::int64_t slabs = g.slabs() + (p_.is_scaled() ? 1 : 0);
    return g.consumers == 3 ? g.width <= 192 && slabs * g.width / 2 <= 128 : slabs * g.width / 2 <= 192;
  }
  std::int64_t read_width(const Guess& g) const {
    return options_.b_is_k_major ? g.width * p_.lines_of_b() : round_up(g.width, 64);
  }
  /// One for each cache line that a row of a box touches.
  std::int64_t requests(const Guess& g) const {
    const bool b_straddles =
        options_.b_straddles_lines || (!options_.b_is_k_major && read_width(g) != g.width);
    return g.height / g.cluster_n * (options_.a_straddles_lines ? 2 : 1) +
           read_width(g) / g.cluster_m * (b_straddles ? 2 : 1);
  }
  /// With room for four of the largest buffers for each consumer, so the space may allow more.
  std::int64_t stages_beside(const Guess& g, std::int64_t staged_tiles, std::int64_t slices = 1) const {
    constexpr std::int64_t widest = 128, most_padded_n = 3;
    const std::int64_t buffer = options_.stores.front() == "realigned"
                                    ? realigned_buffer_bytes(widest, most_padded_n)
                                    : tma_buffer_bytes(widest);
    const Layout<std::int64_t> layout{
        4 * g.consumers * buffer + staged_operand_bytes(staged_tiles, staged_tile_bytes(g)), g.height,
        g.width, g.splits};
    return (gpu_.shared_per_block - layout.other_bytes()) /
           with_barriers(slices * slice_bytes(g.height, g.width, options_.b_is_k_major, p_.lines_of_b()));
  }
  std::int64_t stages(const Guess& g, std::int64_t slices = 1) const {
    return stages_beside(g, operand_stages(g), slices);
  }
  std::int64_t staged_tile_bytes(const Guess& g) const {
    return (g.ping_pong ? 2 : 1) * g.height * g.width * options_.stored_bytes;
  }
  /// Enough to keep memory busy, as far as the ring can spare them.
  std::int64_t operand_stages(const Guess& g) const {
    if (!options_.can_stage_operand || stages_beside(g, 1) < (steps(g) > 8 ? 4 : 3)) return 0;
    const bool wants_two = staged_tile_bytes(g) < 48 << 10 && g.splits == 1 && blocks(g) > 4 * gpu_.sms;
    return wants_two && stages_beside(g, 2) >= 4 ? 2 : 1;
  }
  std::int64_t steps(const Guess& g) const {
    return ceil_div(p_.k, options_.line_terms * g.splits * g.parts);
  }
  std::int64_t blocks(const Guess& g) const {
    return p_.batch_count * g.parts * g.cluster_size() * ceil_div(p_.m, g.height * g.cluster_m) *
           ceil_div(p_.n, g.width * g.cluster_n);
  }

  const Product& p_;
  const Options& options_;
  const Gpu& gpu_;
};

}  // namespace

std::vector<Table> choose_starts(const Product& product, const Options& options, const Gpu& gpu,
                                 const Variety& variety) {
  const Model model(product, options, gpu);
  Ranking<Guess> ranking;
  const auto offer = [&](const Guess& tile, const Sizes& team, std::int64_t splits, std::int64_t parts) {
    const Guess g{tile.height, tile.width, tile.consumers, tile.ping_pong, team[0], team[1], splits, parts};
    if (model.allows(g)) ranking.add(g, model.clocks(g), {g.height, g.width, g.ping_pong});
  };
  const std::vector<Sizes> teams = {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}};
  for_each_combination(offer, model.tiles(), teams, options.splits, options.parts);

  std::vector<Table> starts;
  for (const Guess& guess : ranking.best(variety)) starts.push_back(model.candidate(guess));
  return starts;
}

}  // namespace tilesmith::plugin::hopper
