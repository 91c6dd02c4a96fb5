#include "models/functions.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tilesmith::importing {

double logistic(double x) {
  return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

const std::map<std::string, double (*)(double)>& activations() {
  static const std::map<std::string, double (*)(double)> all{
      {"relu", [](double x) { return std::max(x, 0.0); }},
      {"tanh", [](double x) { return std::tanh(x); }},
      {"sigmoid", logistic},
      {"silu", [](double x) { return x * logistic(x); }},
      {"gelu", [](double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }},
      {"relu6", [](double x) { return std::clamp(x, 0.0, 6.0); }},
      {"hardswish", [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }},
      {"hardsigmoid", [](double x) { return std::clamp(x + 3, 0.0, 6.0) / 6; }},
      {"leaky_relu", [](double x) { return std::max(x, 0.01 * x); }},
      {"mish", [](double x) { return x * std::tanh(softplus(x)); }},
      {"quick_gelu", [](double x) { return x * logistic(1.702 * x); }},
      {"gelu_tanh", [](double x) {
         return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
       }}};
  return all;
}

}  // namespace tilesmith::importing
