#pragma once

#include "plugins/common/blocks/block.hpp"

namespace tilesmith::plugin {

/// The launches that run a block one layer at a time: those of its reference, or of its naive family.
/// The kernels are in device/blocks, in reference.cuh and naive.cuh.
class LayerByLayer {
 public:
  /// A buffer of `rows` (an expression) by `width`.
  struct Values {
    std::string name, rows;
    std::int64_t width;
    DType type;
  };

  /// What follows a linear layer's bias. The first two name buffers.
  struct Finish {
    std::string scale = "nothing", residual = "nothing";
    Activation activation = Activation::none;
  };

  LayerByLayer(DType dtype, bool is_reference) : dtype_(dtype), is_reference_(is_reference) {}

  Values input(std::string name, std::string rows, std::int64_t width) const {
    return {std::move(name), std::move(rows), width, dtype_};
  }

  Values output(std::string name, std::string rows, std::int64_t width) const {
    return {std::move(name), std::move(rows), width, is_reference_ ? DType::f32 : dtype_};
  }

  Values workspace(std::string name, std::string rows, std::int64_t width, bool needs_f32 = false) {
    Values values = output(std::move(name), std::move(rows), width);
    if (needs_f32) values.type = DType::f32;
    scratch_.push_back({.name = values.name,
                        .type = storage_of(values.type),
                        .shape = {values.rows, width},
                        .role = "workspace"});
    return values;
  }

  /// One thread for each of `to`. `arguments` are those of the kernel's template.
  void launch(const std::string& kernel, const std::string& arguments, const Values& to,
              std::vector<std::string> args) {
    const std::string entry = fmt::format(
        fmt::runtime(is_reference_ ? "reference::{}_reference<{}>" : "naive_{}<{}>"), kernel, arguments);
    launches_.push_back(strided_launch(entry, fmt::format("{} * {}", to.rows, to.width), std::move(args)));
  }

  /// With the weights of `add_weights`. The reference rounds all but y.
  void linear(const std::string& layer, const Values& from, const Values& to, const Finish& finish) {
    scratch_.push_back({.name = layer + "_rows", .type = "i64", .value = to.rows});
    launch(
        "linear",
        fmt::format("{}, {}, {}, {}, {}, {}", cuda_type_of(from.type), cuda_type_of(dtype_),
                    cuda_type_of(to.name == "y" ? to.type : dtype_), from.width, to.width,
                    enumerator(finish.activation)),
        to,
        {layer + "_rows", from.name, layer + "_w", layer + "_bias", finish.scale, finish.residual, to.name});
  }

  /// A convolution of x, whose constants are those of a `Stem`.
  void stem(const std::string& layer, const Values& to, Activation activation) {
    launch("stem", fmt::format("{}, {}, {}", cuda_type_of(dtype_), to.width, enumerator(activation)), to,
           {"batch", "x", layer + "_w", layer + "_bias", to.name});
  }

  void depthwise(const Values& from, const Values& to, Activation activation) {
    launch("depthwise",
           fmt::format("{}, {}, {}, {}", cuda_type_of(from.type), cuda_type_of(dtype_), to.width,
                       enumerator(activation)),
           to, {"batch", from.name, "depthwise_w", "depthwise_bias", to.name});
  }

  /// Squeeze-and-excite, with the weights of `add_weights`.
  void excite(const Values& from, const Values& to, std::int64_t squeeze, Activation squeeze_activation,
              Activation gate_activation) {
    const auto means = workspace("means", "batch", from.width, /*needs_f32=*/true);
    const auto squeezed = workspace("squeezed", "batch", squeeze),
               gates = workspace("gates", "batch", from.width);
    launch("mean", fmt::format("{}, {}", cuda_type_of(from.type), from.width), means,
           {"batch", from.name, "means"});
    linear("squeeze", means, squeezed, {.activation = squeeze_activation});
    linear("excite", squeezed, gates, {.activation = gate_activation});
    launch("gate",
           fmt::format("{}, {}, {}", cuda_type_of(from.type), cuda_type_of(to.name == "y" ? to.type : dtype_),
                       from.width),
           to, {"batch", "gates", from.name, to.name});
  }

  /// A layer norm from `from` to y, with the weights in the buffers of these names.
  void normalise(const Values& from, const std::string& scale, const std::string& bias) {
    scratch_.push_back({.name = "norm_rows", .type = "i64", .value = from.rows});
    launch("normalise", fmt::format("{}, {}", cuda_type_of(dtype_), from.width), output("y", from.rows, 1),
           {"norm_rows", from.name, scale, bias, "y"});
  }

  Reference as_reference(std::string source) const { return {std::move(source), scratch_, launches_}; }

  Family as_naive_family() const {
    const Table only = {{"THREADS", 256}};
    Family family = {.name = "naive",
                     .params = {{"THREADS", {256}}},
                     .start = {only},
                     .portable = only,
                     .scratch = scratch_,
                     .launches = launches_};
    for (Launch& each : family.launches) each.block = {"THREADS"};
    return family;
  }

 private:
  static std::string enumerator(Activation kind) { return "activation::Activation::" + name_of(kind); }

  DType dtype_;
  bool is_reference_;
  std::vector<Argument> scratch_ = {null_pointer("nothing")};
  std::vector<Launch> launches_;
};

}  // namespace tilesmith::plugin
