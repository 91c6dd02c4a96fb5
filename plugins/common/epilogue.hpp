#pragma once

// A residual, or a user's expression with its operands: the host's side of device/epilogue_operands.cuh.

#include <string>
#include <vector>

#include "plugins/common/device/operand_kind.cuh"
#include "plugins/common/sdk/description.hpp"
#include "plugins/common/sdk/keys.hpp"
#include "plugins/common/types.hpp"

namespace tilesmith::plugin {

namespace formula {
class Expression;
}

struct EpilogueOperand {
  std::string name;
  OperandKind kind;
  DType type;

  auto operator<=>(const EpilogueOperand&) const = default;
};

/// What happens to a sum between its bias and its activation. Most layers have nothing there.
struct Epilogue {
  std::string text;  ///< Over `acc` and the operands.
  std::vector<EpilogueOperand> operands;
  bool is_residual = false;

  bool exists() const { return !text.empty(); }
  bool is_custom() const { return exists() && !is_residual; }
  /// How many operands are as large as the output.
  std::int64_t large_operands() const {
    return std::ranges::count(operands, OperandKind::output, &EpilogueOperand::kind);
  }
  /// The name of the first of those, which Hopper's kernels load by TMA.
  const std::string& staged_name() const {
    return std::ranges::find(operands, OperandKind::output, &EpilogueOperand::kind)->name;
  }
  /// What a kernel's `Finish::Argument` is given, in a layer whose bias has this name.
  std::string argument(const std::string& bias = "bias") const { return exists() ? "epilogue" : bias; }

  /// Its variables are `acc` and then the operands.
  formula::Expression parsed() const;
  /// The values of the macros EPILOGUE, WIDE_EPILOGUE and OPERANDS.
  std::string kernel_code() const;
  std::string reference_code() const;
  std::string operand_list() const;

  auto operator<=>(const Epilogue&) const = default;
};

/// `keys`, and then `residual`, `epilogue`, `operands` and `overlap`.
std::vector<Key> with_epilogue_keys(std::vector<Key> keys, const std::string& residual_help);

/// Unless it `keeps_bias`, an expression takes the place of the keys `bias` and `activation`.
Epilogue read_epilogue(const Json& problem, DType out_dtype, bool keeps_bias = false);

/// A layer's output is [images, rows of an image, channels], or with `inner` rows after the channels.
struct OutputAxes {
  std::vector<Expr> images, rows;  ///< As shapes. `rows` includes the images.
  std::int64_t channels, inner;
  Expr image_size;
};

/// Puts the operands and the struct `epilogue` before the output, which is the layer's last argument, and
/// amends its constants, bytes and checks. `bias` is the argument that the struct holds too.
void add_epilogue(Layer& layer, const Epilogue& epilogue, DType out_dtype, const OutputAxes& axes,
                  const std::string& bias = "bias");

/// The fields of that struct.
std::vector<std::string> epilogue_fields(const Epilogue& epilogue, const std::string& bias);

/// The last template argument of a reference kernel, with its comma. It is empty if the default will do.
std::string reference_epilogue(const Epilogue& epilogue, DType out_dtype);

/// Turns the tolerances of the layer's sums into those of the expression. Gives the range of the operands'
/// random values, as a centre and a magnitude.
std::pair<double, double> fit_checks_to(const Epilogue& epilogue, DType out_dtype, Layer& layer);

}  // namespace tilesmith::plugin
