#include "plugins/pointwise/sources.hpp"

namespace tilesmith::plugin::pointwise {
namespace {

/// Sides of whole packets that cut `length` evenly, into pieces of up to each of `limits`.
Sizes tile_sides(std::int64_t length, std::int64_t packet, const Sizes& limits) {
  Sizes sides = even_pieces(length, limits);
  // Whole sectors are worth a ragged last tile.
  for (std::int64_t& side : sides)
    side = std::min(length, round_up(side, std::max<std::int64_t>(packet, 16)));
  return sorted_unique(sides);
}

}  // namespace

std::optional<Family> transpose_family(const Problem& p) {
  const auto crossing = crossing_of(p.merged);
  if (p.integers || !crossing || p.item() > max_size) return std::nullopt;
  const std::int64_t rows = p.merged.shape[crossing->axis], columns = p.merged.shape.back();
  if (rows * columns < 128) return std::nullopt;
  const std::int64_t read_vector = std::gcd(std::min<std::int64_t>(8, 16 / crossing->element_bytes), rows);
  const std::int64_t vector = widest_packet(p.dtype, columns);

  // A short side leaves room for a longer other one.
  const auto limits = [](std::int64_t other) {
    return other <= 4 ? Sizes{512, 1024} : other <= 16 ? Sizes{128, 256} : Sizes{32, 64};
  };
  const Sizes heights = tile_sides(rows, read_vector, limits(columns));
  const Sizes widths = tile_sides(columns, vector, limits(rows));

  Family family = fast_family(p, "transpose");
  family.params = {param("TILE_ROWS", heights), param("TILE_COLUMNS", widths),
                   param("THREADS", Sizes{128, 256})};
  family.macros = {{"across", static_cast<std::int64_t>(crossing->axis)},
                   {"read_vector", read_vector},
                   {"vector", vector}};
  family.let = {{"threads", "THREADS"},
                {"blocks", fmt::format("batch * {} * ceil_div({}, TILE_ROWS) * ceil_div({}, TILE_COLUMNS)",
                                       p.item() / rows / columns, rows, columns)}};
  family.constraints = {{"THREADS == 128 or TILE_ROWS * TILE_COLUMNS >= THREADS * read_vector",
                         "most threads should have a packet"}};
  const bool fills_gpu = p.batch * p.item() >= 4 * heights.back() * widths.back() * p.gpu.sms;
  family.start = {{{"TILE_ROWS", fills_gpu ? heights.back() : heights.front()},
                   {"TILE_COLUMNS", fills_gpu ? widths.back() : widths.front()},
                   {"THREADS", 128}}};
  return family;
}

}  // namespace tilesmith::plugin::pointwise
