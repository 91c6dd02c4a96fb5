#pragma once

// The registers and clocks of device/hopper/pair_step.cuh, for a consumer with `slabs` of `width` columns.

#include "plugins/common/spaces/cost_model.hpp"
#include "plugins/common/spaces/formula.hpp"

namespace tilesmith::plugin::hopper {

/// A thread's sums, its fresh sums and its pairs of A.
template <class Number>
Number pair_registers(const Number& slabs, const Number& width, const Number& pass_width) {
  return (slabs * width + pass_width) / 2 + 32;
}

template <class Number>
Number most_pair_registers(const Number& consumers) {
  return either(consumers > 2, 128, 200);
}

/// All columns if their fresh sums fit, and else half of them.
template <class Number>
Number pass_width(const Number& slabs, const Number& width, const Number& consumers) {
  return either(pair_registers(slabs, width, width) > most_pair_registers(consumers), width / 2, width);
}

inline bool pairs_fit(std::int64_t slabs, std::int64_t width, std::int64_t consumers) {
  const std::int64_t pass = pass_width(slabs, width, consumers);
  return pass % 8 == 0 && pair_registers(slabs, width, pass) <= most_pair_registers(consumers);
}

/// For one line of terms, while `active` consumers share the tensor cores. Each leaves them to the others
/// while it splits and adds.
inline double pair_step_clocks(std::int64_t slabs, std::int64_t width, std::int64_t consumers,
                               std::int64_t active, std::int64_t line_bytes = 128) {
  const std::int64_t pass = pass_width(slabs, width, consumers), passes = width / pass;
  const double products =
      3 * tensor_clocks(real(64 * std::max<std::int64_t>(pass + 8, 32) * passes), real(line_bytes));
  const double pauses = real(100 + 100 * passes + width / 2);
  return real(slabs) * std::max(real(active) * products + pauses / 4, products + pauses);
}

}  // namespace tilesmith::plugin::hopper
