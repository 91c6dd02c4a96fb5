#include "plugins/mlp/fused.hpp"

namespace tilesmith::plugin::mlp {

std::optional<Family> mma_family(const Problem& p) {
  // Every layer is unrolled, and L1 should hold the weights.
  constexpr std::int64_t most_bytes = 256 << 10, other_registers = 40, threads = 128;
  if (!can_fuse(p)) return std::nullopt;
  std::int64_t bytes = 0, strip_registers = 0;
  for (std::size_t i = 0; i < p.layers(); ++i) {
    const std::int64_t terms = round_up(p.widths[i], 16), units = round_up(p.widths[i + 1], 16);
    bytes += units * (2 * terms + 4);
    strip_registers = std::max(strip_registers, units / 2 + (i == 0 ? 16 : terms / 4));
  }
  const auto registers = [&](std::int64_t strips) { return strips * strip_registers + other_registers; };
  if (bytes > most_bytes || registers(1) > 255) return std::nullopt;

  const Sizes blocks = {2, 3, 4, 5, 6, 8};
  Family family = {
      .name = "mma",
      .params = {{"STRIPS", {1, 2, 3, 4}}, param("MIN_BLOCKS", blocks)},
      .let = {{"blocks", "ceil_div(batch, STRIPS * threads // 2)"},
              {"registers", fmt::format("STRIPS * {} + {}", strip_registers, other_registers)}},
      .macros = {{"threads", threads}},
      .constraints = {{"device_arch >= 80", "it needs mma.sync of these shapes"},
                      {"registers <= min(255, 512 // MIN_BLOCKS)",
                       "the sums and factors must fit in registers"}},
      .valid_when = fused_validity(),
      .launches = {{.entry = "mlp_mma", .args = {"batch", "x", "packed", "y"}}},
  };
  // Taller warps read the weights less often, as long as enough of them are left for every SM.
  for (const std::int64_t strips : {2, 4, 1}) {
    if (registers(strips) > 255 || (strips > 1 && p.batch < strips * threads * p.gpu.sms)) continue;
    Sizes fitting = blocks;
    std::erase_if(fitting, [&](std::int64_t count) { return registers(strips) > 512 / count; });
    family.start.push_back({{"STRIPS", strips}, {"MIN_BLOCKS", fitting.back()}});
  }
  add_packed_network(family, p, bytes);
  complete_launch(family, p);
  return family;
}

}  // namespace tilesmith::plugin::mlp
