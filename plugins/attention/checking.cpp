#include "plugins/attention/checking.hpp"

namespace tilesmith::plugin::attention {
namespace {

/// The standard deviation of the scores of random inputs.
constexpr double score_spread = 3;

/// The score of a query and a key whose products are all `product`, with random signs.
double typical_score(const Problem& p, double product) {
  return p.scale * std::sqrt(real(p.head_size)) * product;
}

/// Every type holds it.
double power_of_two_above(double value) {
  return std::exp2(std::ceil(std::log2(value)));
}

/// An output is a weighted mean of values. This bounds its error, as a share of the mean of their sizes.
double weighing_error(const Problem& p, double largest_score) {
  const double keys = real(p.most_keys());
  const double scores = (largest_score + bias_magnitude) * (4 + std::sqrt(real(p.head_size)));
  double error = (scores + 16 + 8 * std::sqrt(keys)) * 0x1p-24;
  // The weights are rounded for the tensor cores, which truncate as they add.
  if (p.dtype != DType::f32) error += unit_roundoff(p.dtype) + keys * 0x1p-24;
  return error;
}

ExactInputs inputs_of(const Problem& p, std::string name, std::vector<ExactValues> buffers,
                      double largest_output, double largest_score) {
  const Tolerance tolerance = p.rounded_tolerance(0, largest_output * weighing_error(p, largest_score));
  return {std::move(name), std::move(buffers), tolerance.atol + tolerance.rtol * largest_output};
}

std::vector<ExactValues> for_q_k_and_v(const Problem& p, double low, double high, double density = 1) {
  std::vector<std::string> names{"q", "k", "v"};
  if (p.packed) names = {"qkv"};
  if (p.cache > 0) append(names, {"k_cache", "v_cache"});
  std::vector<ExactValues> buffers;
  buffers.reserve(names.size());
  for (const std::string& name : names) buffers.push_back({name, low, high, density});
  return buffers;
}

/// The exponential of these overflows, unless the largest score is subtracted first.
ExactInputs large_scores(const Problem& p) {
  const double size = power_of_two_above(std::sqrt(200 / typical_score(p, 1)));
  return inputs_of(p, "inputs with large scores", for_q_k_and_v(p, -size, size), size,
                   6 * typical_score(p, size * size));
}

/// A key past the end, which loads as zeros, outweighs all of these. So does a maximum that starts at 0.
ExactInputs low_scores(const Problem& p) {
  const double terms = p.scale * real(p.head_size), size = power_of_two_above(std::sqrt(120 / terms));
  std::vector<ExactValues> buffers{{"q", size, size}, {"k", -1.125 * size, -size}, {"v", -1, 1}};
  if (p.cache > 0) append(buffers, {{"k_cache", -1.125 * size, -size}, {"v_cache", -1, 1}});
  return inputs_of(p, "inputs with scores far below zero", buffers, 1, 1.125 * terms * size * size);
}

/// Every key has the same weight, and few have a value. So each of those shows, however many keys there are.
ExactInputs equal_weights(const Problem& p) {
  constexpr double values_in_a_column = 8, most_in_a_column = 40;
  const double size = power_of_two_above(input_magnitude(p) / 32);
  std::vector<ExactValues> buffers =
      for_q_k_and_v(p, size, size, std::min(0.5, values_in_a_column / real(p.key_length)));
  if (p.mask) buffers.push_back({"mask", 1, 1});
  if (p.bias) buffers.push_back({"bias", 1, 1});
  if (p.cache > 0) buffers.push_back({"past", real(p.cache), real(p.cache)});
  const double fewest_keys = real(p.causal ? p.key_length - p.length + 1 : p.key_length);
  return inputs_of(p, "inputs with equal scores", buffers,
                   size * most_in_a_column / std::max(most_in_a_column, fewest_keys), 1);
}

}  // namespace

double input_magnitude(const Problem& p) {
  return std::sqrt(3 * score_spread / typical_score(p, 1));
}

Tolerance tolerance_within(const Problem& p, double magnitude) {
  return p.rounded_tolerance(0, magnitude * weighing_error(p, 2 * typical_score(p, magnitude * magnitude)));
}

std::vector<ExactInputs> designed_inputs(const Problem& p) {
  std::vector<ExactInputs> sets = {large_scores(p), equal_weights(p)};
  if (!p.packed) sets.push_back(low_scores(p));

  // These leave whole blocks of keys hidden, and some queries with no key at all.
  const double few = std::min(0.5, 1.5 / real(p.key_length)), magnitude = input_magnitude(p);
  const double minus_infinity = -1e300;  // In every type.
  if (p.mask) {
    sets.push_back(
        inputs_of(p, "inputs with most keys masked", {{"mask", 2, 255, few}}, magnitude, 6 * score_spread));
  }
  if (p.cache > 0) {
    // Among few keys, the new ones and the first that is not there both show.
    for (const auto& [name, least, most] :
         {std::tuple{"an empty cache", -1, 0}, {"a nearly empty cache", 1, 17}})
      sets.push_back(inputs_of(p, fmt::format("inputs with {}", name), {{"past", real(least), real(most)}},
                               magnitude, 6 * score_spread));
  }
  if (p.bias) {
    sets.push_back(inputs_of(p, "inputs with a bias of minus infinity",
                             {{"bias", minus_infinity, minus_infinity, p.bias->has_key ? 1 - few : 0.5}},
                             magnitude, 6 * score_spread));
  }
  return sets;
}

Reference reference_of(const Problem& p) {
  // The fields of `AttentionShape`, in its order.
  Argument shape = {.name = "shape", .fields = {"batch", "queries", "key_length"}};
  std::vector<Argument> scratch = {{.name = "queries", .type = "i64", .value = "length"},
                                   {.name = "key_length", .type = "i64", .value = p.new_keys()}};
  for (const std::string name :
       {"heads", "kv_heads", "packed", "causal", "cache", "bias_period", "bias_item_stride",
        "bias_head_stride", "bias_query_stride", "bias_key_stride", "scale"}) {
    const bool is_whole = name != "scale";
    scratch.push_back(
        {.name = name, .type = is_whole ? "i64" : "f64", .value = is_whole ? "0 + " + name : name});
    shape.fields.push_back(name);
  }
  scratch.push_back(shape);
  std::vector<std::string> args = p.pointers();
  args.insert(args.begin(), "shape");
  return {
      .source = "attention/reference.cu",
      .scratch = scratch,
      .launches = {{.entry = fmt::format("attention_reference<{}, {}>", cuda_type_of(p.dtype), p.head_size),
                    .grid = {"min(ceil_div(batch * heads * length, 32), 2**20)"},
                    .block = {32},
                    .args = args}}};
}

}  // namespace tilesmith::plugin::attention
