#include "plugins/common/spaces/hopper/starts.hpp"

#include <map>
#include <tuple>

namespace tilesmith::plugin::hopper {
namespace {

constexpr std::size_t most_starts = 24;
constexpr int most_starts_for_a_tile = 2;

// For each clock: the bytes that an SM can take in, the cache lines that L2 serves, and the bytes that memory
// gives.
constexpr double sm_intake = 80, l2_requests = 80, memory_delivery = 2200;

struct Guess {
  std::int64_t height, width, consumers;
  bool ping_pong;
  std::int64_t cluster_m = 1, cluster_n = 1, splits = 1, parts = 1;
  double clocks = 0;

  std::int64_t cluster_size() const { return cluster_m * cluster_n * splits; }
};

class Model {
 public:
  Model(const Product& product, const Options& options) : p_(product), options_(options) {}

  std::vector<Guess> tiles() const {
    std::vector<Guess> found;
    for (const std::int64_t height : options_.heights) {
      for (const std::int64_t width : options_.widths) {
        const Guess together{height, width, height == 256 ? 2 : ceil_div(height, 64), false};
        const Guess in_turn{height, width, 2, true};
        if (fits_registers(together)) found.push_back(together);
        if (height <= 128 && !p_.is_scaled() && fits_registers(in_turn) && blocks(in_turn) > typical_sms)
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
        !g.ping_pong && blocks(g) <= typical_sms && (pieces - 1) * steps(g) * options_.line_terms < p_.k;
    const bool swizzles = g.height % (8 * g.cluster_n) == 0 && g.width % (8 * g.cluster_m) == 0;
    return teams_fit && swizzles && g.cluster_size() <= 4 && (pieces == 1 || pieces_fit) && stages(g) >= 3;
  }

  /// The busiest SM's steps, each bound by the tensor cores or by its loads; then what does not overlap them.
  double clocks(const Guess& g) const {
    const std::int64_t sms = g.cluster_size() > 2 ? typical_sms * 10 / 11 : typical_sms;
    const std::int64_t rounds = ceil_div(blocks(g), sms), lines = g.height + read_width(g);
    const std::int64_t products = ceil_div(g.height, 64) * std::max(2 * g.width, 64 + g.width);
    const double served = real(requests(g)) * real(ceil_div(blocks(g), rounds)) / l2_requests;
    const double step =
        std::max({real(products), real(128 * lines) / sm_intake, served}) + served / 10 + real(lines) / 4;
    const double memory =
        real(p_.batch_count) * real(p_.m + p_.n) * real(p_.k * size_of(p_.dtype)) / memory_delivery;
    // Over many rounds power sets the clock, and the SMs that idle in the last one leave theirs to the
    // others.
    const double paid_rounds = rounds < 3 ? real(rounds) : (real(rounds) + real(blocks(g)) / real(sms)) / 2;
    const double loop = paid_rounds * real(steps(g)) * step;

    const double area = real(g.height * g.width);
    const bool is_slow = options_.stores.front() != "tma" ||
                         (p_.activation != Activation::none && p_.activation != Activation::relu);
    const double epilogue = area / (is_slow ? 8 : 24) * real(g.ping_pong ? 2 : rounds);
    const double in_cluster = g.splits > 1 ? area / 10 : 0;
    const double in_workspace =
        g.parts > 1 ? 1500 + 8 * area * real(blocks(g) / g.splits) / (64 * l2_requests) : 0;
    return std::max(loop, memory) + std::min(loop, memory) / 8 + epilogue + in_cluster + in_workspace +
           (g.cluster_size() > 1 ? 400 : 0);
  }

  Table candidate(const Guess& g) const {
    // Small stages are over too soon to pay for their barriers.
    const std::int64_t line = options_.line_terms, pieces = g.splits * g.parts;
    const bool doubles =
        options_.reads_b_once && stages(g, 2) >= 5 && p_.k % (2 * line * pieces) == 0 && steps(g) >= 16;
    const bool lags = g.consumers > 1 && !g.ping_pong && pieces == 1 && !doubles && !p_.is_scaled() &&
                      stages(g) <= 6 && steps(g) >= 12;
    return {{"BLOCK_M", g.height},
            {"BLOCK_N", g.width},
            {"CONSUMERS", g.consumers},
            {"PING_PONG", g.ping_pong},
            {"CLUSTER_M", g.cluster_m},
            {"CLUSTER_N", g.cluster_n},
            {"SPLITS", g.splits},
            {"PARTS", g.parts},
            {"PERSISTENT", g.splits == 1},
            {"BLOCK_K", doubles ? 2 * line : line},
            {"STORE", options_.stores.front()},
            {"STAGES", "max"},
            {"LAG", lags ? std::min<std::int64_t>(3, stages(g) - 1) : 0},
            {"PREFETCH", std::min<std::int64_t>(g.width <= 64 ? 4 : 2, options_.prefetches.back())},
            {"BAND", 8},
            {"EVICT_B", options_.reads_b_once}};
  }

 private:
  bool fits_registers(const Guess& g) const {
    const std::int64_t slabs =
        ceil_div(g.height / (g.ping_pong ? 1 : g.consumers), 64) + (p_.is_scaled() ? 1 : 0);
    return g.consumers == 3 ? g.width <= 192 && slabs * g.width / 2 <= 128 : slabs * g.width / 2 <= 192;
  }
  std::int64_t read_width(const Guess& g) const {
    return options_.b_is_k_major ? g.width : round_up(g.width, 64);
  }
  /// One for each cache line that a row of a box touches.
  std::int64_t requests(const Guess& g) const {
    const bool b_straddles = options_.b_straddles_lines || read_width(g) != g.width;
    return g.height / g.cluster_n * (options_.a_straddles_lines ? 2 : 1) +
           read_width(g) / g.cluster_m * (b_straddles ? 2 : 1);
  }
  /// The space may allow more.
  std::int64_t stages(const Guess& g, std::int64_t slices = 1) const {
    const std::int64_t inbox = ceil_div(g.height / 16, g.splits) * (g.splits - 1) * 64 * g.width;
    const std::int64_t buffer = options_.stores.front() == "realigned" ? 4464 : 4096;
    return (hopper_shared_bytes - inbox - 4 * g.consumers * buffer - 8) /
           (128 * slices * (g.height + read_width(g)) + 16);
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
};

std::vector<Guess> ranked_guesses(const Model& model, const Options& options) {
  std::vector<Guess> guesses;
  for (Guess guess : model.tiles()) {
    for (const auto& team : {std::pair{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}}) {
      std::tie(guess.cluster_m, guess.cluster_n) = team;
      for (const std::int64_t splits : options.splits) {
        for (const std::int64_t parts : options.parts) {
          guess.splits = splits;
          guess.parts = parts;
          if (!model.allows(guess)) continue;
          guess.clocks = model.clocks(guess);
          guesses.push_back(guess);
        }
      }
    }
  }
  std::ranges::stable_sort(guesses, {}, &Guess::clocks);
  return guesses;
}

}  // namespace

Starts choose_starts(const Product& product, const Options& options) {
  const Model model(product, options);
  Starts starts;
  std::map<std::tuple<std::int64_t, std::int64_t, bool>, int> uses;
  for (const Guess& guess : ranked_guesses(model, options)) {
    if (++uses[{guess.height, guess.width, guess.ping_pong}] > most_starts_for_a_tile) continue;
    const std::int64_t area = guess.height * guess.width;
    starts.least_area = starts.candidates.empty() ? area : std::min(starts.least_area, area);
    starts.candidates.push_back(model.candidate(guess));
    if (starts.candidates.size() == most_starts) break;
  }
  return starts;
}

}  // namespace tilesmith::plugin::hopper
