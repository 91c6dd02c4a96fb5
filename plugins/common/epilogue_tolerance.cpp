// The error that a right kernel can show after a user's expression, by interval arithmetic.
#include <fmt/format.h>

#include <cmath>
#include <queue>

#include "plugins/common/epilogue.hpp"
#include "plugins/common/formula/expression.hpp"
#include "plugins/common/precision.hpp"

namespace tilesmith::plugin {
namespace {

/// Sums of random inputs have a variance of about 1. Those of the exact check have one of at most 2^15.
constexpr double largest_random_sum = 10, largest_exact_sum = 2048;

struct SumRange {
  double low, high;
  double atol;  ///< What its outputs need.

  bool operator<(const SumRange& other) const { return atol < other.atol; }
};

/// The `atol` that outputs need beside `rtol`, if sums lie within `reach` of zero and are as accurate as
/// `of_sums` says. It is infinite if the outputs may be. Narrow intervals give tight bounds, so the worst is
/// halved again and again.
double absolute_error(const formula::Expression& expression, std::vector<formula::Bounds> variables,
                      double reach, const Tolerance& of_sums, double rtol) {
  const auto measured = [&](double low, double high) {
    variables.front() = {low, high, of_sums.atol + of_sums.rtol * std::max(-low, high)};
    const formula::Bounds output = expression.bounds(variables);
    if (!output.is_finite()) return SumRange{low, high, HUGE_VAL};
    return SumRange{low, high, output.error - rtol * std::abs(std::clamp(0.0, output.low, output.high))};
  };
  std::priority_queue<SumRange> ranges;
  ranges.push(measured(-reach, reach));
  for (int cuts = 0; cuts < 256; ++cuts) {
    const SumRange worst = ranges.top();
    ranges.pop();
    ranges.push(measured(worst.low, (worst.low + worst.high) / 2));
    ranges.push(measured((worst.low + worst.high) / 2, worst.high));
  }
  return std::max(ranges.top().atol, 0.0);
}

}  // namespace

std::pair<double, double> fit_checks_to(const Epilogue& epilogue, DType out_dtype, Layer& layer) {
  const formula::Expression expression = epilogue.parsed();
  const double rounding = 1.25 * unit_roundoff(out_dtype);
  const auto fitted = [&](double low, double high, double reach, const Tolerance& of_outputs) {
    constexpr double own_rtol = 2e-6;  // Spares a steep function the `atol` of its largest output.
    const Tolerance of_sums{std::max(of_outputs.rtol - rounding, 0.0), of_outputs.atol};
    const std::vector variables(epilogue.operands.size() + 1, formula::Bounds{low, high});
    const double error = absolute_error(expression, variables, reach, of_sums, of_sums.rtol + own_rtol);
    // The smallest values of f16 have fewer bits.
    return Tolerance{of_sums.rtol + own_rtol + rounding,
                     (1 + rounding) * error + (out_dtype == DType::f16 ? 0x1p-24 : 0)};
  };

  const Tolerance exact = fitted(-1, 1, largest_exact_sum, layer.exact_tolerance.value_or(Tolerance{}));
  layer.has_exact_check = std::isfinite(exact.atol);
  layer.exact_tolerance = exact;
  layer.exact_inputs.clear();  // They allow no error at all.

  // Positive operands suit a divisor or a variance.
  for (const auto& [centre, magnitude] : {std::pair{0.0, 1.0}, {1.0, 0.5}}) {
    const Tolerance tolerance =
        fitted(centre - magnitude, centre + magnitude, largest_random_sum, layer.tolerance);
    if (!std::isfinite(tolerance.atol)) continue;
    layer.tolerance = tolerance;
    return {centre, magnitude};
  }
  throw BadProblem("epilogue",
                   fmt::format("epilogue may be infinite or NaN for sums from -{0} to {0}, so it cannot be "
                               "verified; guard it, as in log(max(acc, 1e-6))",
                               largest_random_sum));
}

}  // namespace tilesmith::plugin
