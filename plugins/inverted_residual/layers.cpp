#include "plugins/inverted_residual/problem.hpp"

namespace tilesmith::plugin::inverted_residual {

Reference layer_by_layer(const Problem& p, bool is_reference) {
  const std::string type = cuda_type_of(p.dtype), kept = is_reference ? "float" : type;
  const DType kept_type = is_reference ? DType::f32 : p.dtype;
  const std::string in_rows = fmt::format("batch * {}", p.filter.in_pixels());
  const std::string out_rows = fmt::format("batch * {}", p.filter.out_pixels());
  Reference layers = {.source = "inverted_residual/reference.cu",
                      .scratch = {{.name = "in_rows", .type = "i64", .value = in_rows},
                                  {.name = "out_rows", .type = "i64", .value = out_rows},
                                  null_pointer("nothing")}};
  const auto add_workspace = [&](const char* name, DType element, const std::string& rows, std::int64_t width) {
    layers.scratch.push_back({.name = name, .type = storage_of(element), .shape = {rows, width}, .role = "workspace"});
  };
  const auto add_launch = [&](std::string entry, const std::string& rows, std::int64_t width, std::vector<std::string> args) {
    layers.launches.push_back(strided_launch(std::move(entry), fmt::format("{} * {}", rows, width), std::move(args)));
  };
  const auto linear = [&](const std::string& in, const std::string& stored, std::int64_t inputs, std::int64_t outputs, Activation kind) {
    return is_reference ? fmt::format("reference::linear_reference<{}, {}, {}, {}, {}, reference::Activation::{}>", in, type, stored, inputs, outputs, name_of(kind))
                        : fmt::format("naive_linear<{}, {}, {}, Activation::{}>", in, inputs, outputs, name_of(kind));
  };

  if (p.expands) {
    add_workspace("expanded", kept_type, in_rows, p.hidden);
    add_launch(linear(type, type, p.channels, p.hidden, p.activation), in_rows, p.hidden,
               {"in_rows", "x", "expand_w", "expand_bias", "nothing", "expanded"});
  }
  add_workspace("filtered", kept_type, out_rows, p.hidden);
  add_launch(is_reference ? fmt::format("reference::depthwise_reference<{}, {}, {}, reference::Activation::{}>", p.expands ? kept : type, type, p.hidden, name_of(p.activation))
                          : fmt::format("naive_depthwise<{}, Activation::{}>", p.hidden, name_of(p.activation)),
             out_rows, p.hidden, {"batch", p.expands ? "expanded" : "x", "depthwise_w", "depthwise_bias", "filtered"});
  if (p.gated()) {
    add_workspace("means", DType::f32, "batch", p.hidden);
    add_workspace("squeezed", kept_type, "batch", p.squeeze);
    add_workspace("gates", kept_type, "batch", p.hidden);
    add_launch(is_reference ? fmt::format("mean_reference<{}>", p.hidden) : "naive_mean", "batch", p.hidden, {"batch", "filtered", "means"});
    add_launch(linear("float", type, p.hidden, p.squeeze, p.squeeze_activation), "batch", p.squeeze,
               {"batch", "means", "squeeze_w", "squeeze_bias", "nothing", "squeezed"});
    add_launch(linear(kept, type, p.squeeze, p.hidden, p.gate_activation), "batch", p.hidden,
               {"batch", "squeezed", "excite_w", "excite_bias", "nothing", "gates"});
    add_launch(is_reference ? fmt::format("gate_reference<{}, {}>", type, p.hidden) : "naive_gate", out_rows, p.hidden, {"batch", "gates", "filtered"});
  }
  add_launch(linear(kept, "float", p.hidden, p.filters, p.out_activation), out_rows, p.filters,
             {"out_rows", "filtered", "project_w", "project_bias", p.residual ? "x" : "nothing", "y"});
  return layers;
}

}  // namespace tilesmith::plugin::inverted_residual
