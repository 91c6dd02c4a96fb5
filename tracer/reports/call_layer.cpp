#include "tracer/reports/call_layer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/lists.hpp"

namespace tilesmith::trace {
namespace {

using Strings = std::vector<std::string>;
using Sizes = std::vector<std::int64_t>;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw NoLayer(otherwise);
}

std::int64_t checked_size(std::int64_t size) {
  require(size >= 1, "it is empty");
  require(size <= std::int64_t{1} << 30, "it is too large for a layer");
  return size;
}

void add_types(Json& keys, const std::string& input, const std::string& weights, const std::string& output,
               const std::string& compute) {
  const Strings outputs{"f32", "f16", "bf16"};
  require(input == weights, fmt::format("no layer multiplies {} by {}", input, weights));
  require(contains(outputs, input) || (input == "e4m3" && keys["plugin"] == "gemm"),
          "no layer takes " + input);
  require(contains(outputs, output), "no layer gives " + output);
  require(compute != "other", "its compute type is not known");
  require(contains(Strings{"f32", "tf32", "f16"}, compute), "no layer computes in " + compute);
  keys["dtype"] = compute == "tf32" ? compute : input;
  if (output != input) keys["out_dtype"] = output;
}

/// The call computed `steps(alpha * sum + beta * old)`, where `old` is what the output held.
void add_epilogue(Json& keys, const Json& call) {
  const bool has_alpha = call.contains("alpha"), has_beta = call.value("beta", "") == "other";
  Strings steps = call.value("epilogue", Strings());
  if (call.value("beta", "") == "one") steps.insert(steps.begin(), "residual");

  std::string expression = has_alpha ? "alpha * acc" : "acc";
  Json operands = Json::object(), plain = Json::object();
  const Json scalar{{"kind", "scalar"}, {"dtype", "f32"}};
  if (has_alpha) operands["alpha"] = scalar;
  if (has_beta) {
    expression += " + beta * old";
    operands.update({{"beta", scalar}, {"old", "output"}});
  }
  bool is_plain = !has_alpha && !has_beta;
  for (const std::string& step : steps) {
    is_plain = is_plain && !plain.contains("activation");
    if (step == "bias" || step == "residual") {
      require(!operands.contains(step), "it adds more than one " + step);
      expression += " + " + step;
      operands[step] = step == "bias" ? "channel" : "output";
      plain[step] = true;
    } else {
      require(contains(Strings{"relu", "relu6", "tanh", "sigmoid", "silu", "gelu", "gelu_tanh"}, step),
              fmt::format("no layer has the step '{}' of its epilogue", step));
      expression = fmt::format("{}({})", step, expression);
      plain["activation"] = step;
    }
  }
  keys.update(is_plain ? plain
                       : Json{{"epilogue", expression}, {"operands", operands.empty() ? Json() : operands}});
}

/// One matrix of a product, as it is stored.
struct StoredMatrix {
  char letter;                    ///< In the call's keys.
  std::int64_t rows, columns;     ///< After any transposition.
  bool is_stored_by_row = false;  ///< Of those rows.

  StoredMatrix(const Json& call, char letter, std::int64_t rows, std::int64_t columns)
      : letter(letter), rows(rows), columns(columns) {
    const std::string order = call.value(fmt::format("{}_order", letter), "column");
    require(order != "tiled", "its matrices are stored in tiles");
    is_stored_by_row = (order == "row") != (call.value(fmt::format("trans{}", letter), "n") != "n");
  }

  bool is_dense(const Json& call, std::int64_t batch_count) const {
    const std::int64_t length = is_stored_by_row ? columns : rows, lines = is_stored_by_row ? rows : columns;
    return (lines == 1 || call.value(fmt::format("ld{}", letter), length) == length) &&
           (batch_count == 1 ||
            call.value(fmt::format("stride_{}", letter), std::int64_t{-1}) == rows * columns);
  }
};

CallLayer product_layer(const Json& call) {
  const std::int64_t m = checked_size(call.at("m")), n = checked_size(call.at("n")),
                     k = checked_size(call.at("k"));
  const std::int64_t batch_count = checked_size(call.value("batch_count", std::int64_t{1}));
  const StoredMatrix a(call, 'a', m, k), b(call, 'b', k, n), c(call, 'c', m, n);

  // A layer stores C by row. A C that is stored by column is the layer's B^T A^T.
  const bool swaps = !c.is_stored_by_row;
  const auto letter_of = [&](const StoredMatrix& matrix) {
    // A vector is the same in both layouts. More families take it as in "nt".
    if (matrix.rows == 1 || matrix.columns == 1) return (&matrix == &a) != swaps ? 'n' : 't';
    return matrix.is_stored_by_row != swaps ? 'n' : 't';
  };
  CallLayer layer{{{"plugin", "gemm"}}, "m"};
  add_types(layer.keys, call.at("a_type"), call.at("b_type"), call.at("c_type"), call.at("compute"));
  layer.keys.update({{"layout", std::string{letter_of(swaps ? b : a), letter_of(swaps ? a : b)}},
                     {"m", swaps ? n : m},
                     {"n", swaps ? m : n},
                     {"k", k}});
  if (batch_count > 1) layer.keys["batch_count"] = batch_count;
  add_epilogue(layer.keys, call);
  for (const StoredMatrix* matrix : {&a, &b, &c}) {
    if (!matrix->is_dense(call, batch_count))
      layer.differences.push_back(
          fmt::format("the call's {} is not one dense array", static_cast<char>(matrix->letter - 'a' + 'A')));
  }
  if (call.contains("r_type")) {
    const StoredMatrix residual(call, 'r', m, n);
    const bool has_same_order = residual.is_stored_by_row == c.is_stored_by_row || m == 1 || n == 1;
    if (call.at("r_type") != call.at("c_type") || !has_same_order || !residual.is_dense(call, batch_count))
      layer.differences.emplace_back(
          "the matrix that the call adds has another type or layout than the layer's output");
  }
  if (call.contains("bias_type"))
    layer.differences.push_back("the call's bias is in " + call.at("bias_type").get<std::string>());
  return layer;
}

/// As the product of a matrix with a matrix of one column.
CallLayer vector_product_layer(Json call) {
  const bool transposes = call.at("transa") != "n";
  const Json rows = call.at(transposes ? "n" : "m"), terms = call.at(transposes ? "m" : "n");
  call.update({{"m", rows}, {"n", 1}, {"k", terms}});
  CallLayer layer = product_layer(call);
  if (call.at("incx") != 1 || call.at("incy") != 1)
    layer.differences.emplace_back("the call's vectors have gaps");
  return layer;
}

/// A number, if it is the same in both directions.
Json pair_key(const Sizes& pair) {
  require(pair.size() == 2, "it does not have two dimensions");
  return pair[0] == pair[1] ? Json(pair[0]) : Json(pair);
}

void add_layouts(CallLayer& layer, const Json& call) {
  const std::string x = call.at("x_layout"), w = call.at("w_layout"), y = call.at("y_layout");
  const auto is_known = [](const std::string& layout) { return layout == "nchw" || layout == "nhwc"; };
  const std::string layout = is_known(y) ? y : is_known(w) ? w : is_known(x) ? x : "nchw";
  layer.keys["layout"] = layout;
  if (is_known(x) && x != layout) layer.keys["input_layout"] = x;
  if (is_known(w) && w != layout) layer.differences.push_back("the call's filters are in " + w);
  if (contains(Strings{x, w, y}, "strided"))
    layer.differences.emplace_back("the call's tensors are not dense");
  if (call.contains("filter")) layer.differences.emplace_back("the call's filters are flipped");
}

CallLayer convolution_layer(const Json& call) {
  const Sizes x = transformed(call.at("x").get<Sizes>(), checked_size);
  const Sizes w = transformed(call.at("w").get<Sizes>(), checked_size);
  require(x.size() == 4 && w.size() == 4, "it does not have two dimensions");
  require(x[1] % w[1] == 0, "its filters do not fit its channels");
  CallLayer layer{{{"plugin", "conv2d"}}, "batch"};
  Json& keys = layer.keys;
  add_types(keys, call.at("x_type"), call.at("w_type"), call.at("y_type"), call.at("compute"));
  add_layouts(layer, call);
  keys.update({{"batch", x[0]},
               {"channels", x[1]},
               {"height", x[2]},
               {"width", x[3]},
               {"filters", w[0]},
               {"filter_size", pair_key({w[2], w[3]})}});
  const Sizes start = call.at("padding"), end = call.value("end_padding", start);
  const Json padding =
      pair_key(start) == pair_key(end) ? pair_key(start) : Json{start[0], end[0], start[1], end[1]};
  if (padding != 0) keys["padding"] = padding;
  for (const char* key : {"stride", "dilation"}) {
    if (const Json pair = pair_key(call.at(key)); pair != 1) keys[key] = pair;
  }
  if (x[1] != w[1]) keys["groups"] = x[1] / w[1];
  add_epilogue(keys, call);
  return layer;
}

}  // namespace

std::optional<CallLayer> layer_of_call(const Json& arguments) try {
  const std::string operation = arguments.value("operation", "");
  if (operation == "gemm") return product_layer(arguments);
  if (operation == "gemv") return vector_product_layer(arguments);
  if (operation == "convolution") return convolution_layer(arguments);
  require(!operation.starts_with("convolution"), "no layer computes a convolution's gradient");
  require(operation != "graph", "it is not a single matrix product or convolution");
  return std::nullopt;
} catch (const Json::exception&) {
  throw NoLayer("its record is damaged");
}

}  // namespace tilesmith::trace
