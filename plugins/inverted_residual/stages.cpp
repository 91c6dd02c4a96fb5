#include "plugins/inverted_residual/stages.hpp"

namespace tilesmith::plugin::inverted_residual {

Cost hidden_cost(const Problem& p, const HiddenLayout<std::int64_t>& layout) {
  const std::int64_t inputs = layout.planes.most_inputs, chunks = p.channels / 8;
  Load slice = filter_load(p.filter, layout.planes.strip, p.activation), copy;
  if (p.expands) {
    const Load group = {.tensor = real(chunks) * mma_clocks,
                        .shared = real(2 * chunks + 6),
                        .issue = issue_clocks(real(2 * chunks + 14))};
    slice = slice + real(ceil_div(inputs, 16)) * (group + 2 * activation_load(p.activation));
    copy = {.shared = real(inputs * chunks) / 4, .issue = real(inputs * chunks) / 10};
  } else {
    slice = slice + plane_load(inputs);
  }
  const std::int64_t weight_bytes = expansion_bytes(p) + tap_bytes(p.filter);
  slice.shared += real(weight_bytes) / 64;
  copy.issue += issue_clocks(150 * real(layout.warps));

  const Load load = real(layout.slices) * slice + copy;
  const std::int64_t rounds = ceil_div(layout.slices, layout.warps);
  const double input_bytes = real(inputs * (p.expands ? 2 * p.channels : 32 * layout.slices));
  // A scheduler's warps share its tensor core, so the fullest scheduler sets the time.
  const double fullest = real(round_up(layout.slices, 4)) * slice.together();
  return {.load = load,
          .bytes = input_bytes +
                   real(layout.slices * weight_bytes) / (layout.slices * weight_bytes < 32768 ? 4 : 1),
          .alone = 1100 + 400 * real(rounds) + input_bytes / run_intake +
                   blended({real(rounds) * (slice.alone() + 200), fullest})};
}

Cost projection_cost(const ProjectionLayout<std::int64_t>& layout, std::int64_t warps) {
  const double tiles = real(ceil_div(layout.pixels, 16) * layout.units), share = real(layout.share(warps));
  // Warps stay idle rather than take a share that would read its operands too often.
  const double busy_share = std::max(share, std::min(6.0, tiles / 4));
  const Load step = {
      .tensor = 2 * tiles * mma_clocks, .shared = 8 * tiles / std::sqrt(busy_share), .issue = tiles};
  const Load load =
      real(layout.steps) * step + Load{.shared = real(8 * layout.steps * layout.units), .issue = 20 * tiles};
  const double exchange = layout.cluster > 1 ? 700 + 1024 * tiles / 32 : 0;
  return {
      .load = load + Load{.shared = layout.cluster > 1 ? 24 * tiles : 0},
      .bytes = real(512 * layout.steps * layout.units + 32 * layout.pixels * layout.units / layout.cluster),
      .alone =
          400 + exchange + blended({load.together(), real(layout.steps) * (35 + 15 * share) + 100 * share})};
}

void add_packed_front(Family& family, const Problem& p, const std::string& slices) {
  add_packed_taps(family, p.hidden, slices);
  if (p.expands) {
    const std::string bytes = fmt::format("{} * {}", slices, expansion_bytes(p));
    family.scratch.push_back({.name = "packed_expansion", .type = "u8", .shape = {bytes}, .role = "packed"});
    family.prepare.push_back(
        strided_launch(fmt::format("pack_expansion<{}>", p.hidden), bytes,
                       {"packed_slices", "expand_w", "expand_bias", "packed_expansion"}));
  } else {
    family.scratch.push_back(null_pointer("packed_expansion"));
  }
}

void add_packed_projection(Family& family, const Problem& p, const std::string& columns) {
  const std::string length = columns + " * CLUSTER * steps * units * 256";
  append(family.scratch,
         {{.name = "projection_length", .type = "i32", .value = length},
          {.name = "packed_projection", .type = storage_of(p.dtype), .shape = {length}, .role = "packed"}});
  family.prepare.push_back(strided_launch(fmt::format("pack_projection<{}>", p.hidden), length,
                                          {"projection_length", "project_w", "packed_projection"}));
}

}  // namespace tilesmith::plugin::inverted_residual
