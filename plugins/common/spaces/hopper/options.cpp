#include "plugins/common/spaces/hopper/options.hpp"

namespace tilesmith::plugin::hopper {

Options options_of(const Product& p, const Sizes& parts) {
  constexpr double most_brief_products = 2.5e9;
  Options options{.b_is_k_major = p.b.is_k_major,
                  .reads_b_once = p.m <= 256,
                  .can_stage_operand = p.epilogue.large_operands() > 0 && parts.front() == 1 &&
                                       p.n * size_of(p.out_dtype) % 16 == 0,
                  .is_brief = p.is_in_chain && size_of(p.dtype) == 2 && p.m > 32 && p.m <= 256 &&
                              real(p.batch_count) * real(p.m) * real(p.n) * real(p.k) <= most_brief_products,
                  .line_terms = 128 / size_of(p.dtype),
                  .stored_bytes = parts.front() == 1 ? size_of(p.out_dtype) : 4,
                  .splits = {1, 2, 3, 4, 8},
                  .parts = parts,
                  .stores = {"direct"}};
  options.heights =
      up_to_covering(p.m <= 32 && p.a.is_k_major ? Sizes{16, 32} : Sizes{64, 128, 192, 256}, p.m);
  options.prefetches = options.reads_b_once && !p.b.is_padded && !p.preloads_b ? Sizes{0, 2, 4, 8} : Sizes{0};
  for (std::int64_t width = 16; width <= 256 && width - 16 < p.n; width += 16)
    options.widths.push_back(width);
  // Rows that start within a sector may be better off with the longer runs of "realigned".
  const std::int64_t row_bytes = p.n * options.stored_bytes;
  if (options.stored_bytes == 2 && (row_bytes % 32 != 0 || !p.c_has_three_axes))
    options.stores.insert(options.stores.begin(), "realigned");
  if (row_bytes % 16 == 0 && p.c_has_three_axes) options.stores.insert(options.stores.begin(), "tma");
  const auto straddles = [&](const Reading& operand, std::int64_t rows) {
    return !operand.is_padded && (operand.is_k_major ? p.k : rows) % options.line_terms != 0;
  };
  options.a_straddles_lines = straddles(p.a, p.m);
  options.b_straddles_lines = straddles(p.b, p.n);
  return options;
}

}  // namespace tilesmith::plugin::hopper
