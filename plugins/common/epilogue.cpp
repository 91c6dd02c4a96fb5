#include "plugins/common/epilogue.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "plugins/common/formula/expression.hpp"
#include "plugins/common/layer.hpp"

namespace tilesmith::plugin {
namespace {

constexpr std::size_t most_operands = 8;

/// In the order of the enum.
std::vector<std::string> operand_kinds() {
  return {"scalar", "channel", "row", "image_channel", "output"};
}

EpilogueOperand read_operand(const KeyReader& operands, const std::string& name, DType out_dtype) {
  const std::string objection = name == "acc" ? "is the name of the sum" : formula::objection_to_name(name);
  if (!objection.empty()) operands.reject(name, objection + "; rename it");
  if (!operands.is_table(name))
    return {name, static_cast<OperandKind>(operands.choice(name, operand_kinds())), out_dtype};

  const KeyReader fields = operands.table(name, {"kind", "dtype"});
  const auto kind = static_cast<OperandKind>(fields.choice("kind", operand_kinds()));
  std::vector<std::string> types = {name_of(out_dtype)};
  if (kind != OperandKind::output && out_dtype != DType::f32) types.emplace_back("f32");
  return {name, kind, fields.has("dtype") && fields.choice("dtype", types) == 1 ? DType::f32 : out_dtype};
}

Epilogue read_expression(const Json& problem, DType out_dtype) {
  const KeyReader keys(problem);
  if (!keys.is_text("epilogue")) keys.reject("epilogue", R"(must be text, such as "acc * scale")");
  Epilogue epilogue{.text = problem.at("epilogue").get<std::string>()};
  if (keys.has("operands")) {
    if (!keys.is_table("operands"))
      keys.reject("operands", R"(must be a table of kinds, such as { scale = "channel", skip = "output" })");
    std::vector<std::string> names;
    for (const auto& item : problem.at("operands").items()) names.push_back(item.key());
    if (names.size() > most_operands)
      keys.reject("operands", fmt::format("has {} names; give at most {}", names.size(), most_operands));
    const KeyReader operands = keys.table("operands", names);
    for (const std::string& name : names)
      epilogue.operands.push_back(read_operand(operands, name, out_dtype));
  }
  const formula::Expression expression = epilogue.parsed();
  if (!expression.uses(0)) keys.reject("epilogue", "never uses the sum; call it acc");
  for (std::size_t i = 0; i < epilogue.operands.size(); ++i) {
    if (!expression.uses(i + 1))
      keys.reject("operands",
                  fmt::format("has '{}', which epilogue never uses; remove it", epilogue.operands[i].name));
  }
  return epilogue;
}

std::vector<std::string> spellings_of(const Epilogue& epilogue) {
  std::vector<std::string> spellings = {"acc"};
  for (std::size_t i = 0; i < epilogue.operands.size(); ++i)
    spellings.push_back(fmt::format("operand[{}]", i));
  return spellings;
}

Argument operand_argument(const EpilogueOperand& operand, const Argument& output, const OutputAxes& axes) {
  Argument argument = {.name = operand.name, .type = storage_of(operand.type)};
  switch (operand.kind) {
    case OperandKind::scalar:
      argument.shape = {1};
      argument.density = 1;  // A zero could hide everything else.
      argument.weights = true;
      break;
    case OperandKind::channel:
      argument.shape = {axes.channels};
      argument.weights = true;
      break;
    case OperandKind::row:
      argument.shape = axes.rows;
      break;
    case OperandKind::image_channel:
      argument.shape = axes.images;
      argument.shape.emplace_back(axes.channels);
      break;
    case OperandKind::output:
      argument.shape = output.shape;
      argument.view = output.view;
      break;
  }
  return argument;
}

std::string bytes_of(const Argument& buffer, DType type) {
  std::string text = std::to_string(size_of(type));
  for (const Expr& side : buffer.shape)
    text += std::visit([](const auto& held) { return fmt::format(" * ({})", held); }, side);
  return text;
}

void check_names(const Epilogue& epilogue, const Layer& layer) {
  for (const EpilogueOperand& operand : epilogue.operands) {
    const auto has_name = [&](const Family& family) {
      return std::ranges::count(family.scratch, operand.name, &Argument::name) > 0;
    };
    if (std::ranges::count(layer.args, operand.name, &Argument::name) > 1 ||
        std::ranges::count(layer.reference.scratch, operand.name, &Argument::name) > 0 ||
        std::ranges::any_of(layer.families, has_name)) {
      throw BadProblem("operands", fmt::format("operands.{} is the name of another argument of this layer's "
                                               "kernels; rename it",
                                               operand.name));
    }
  }
}

}  // namespace

formula::Expression Epilogue::parsed() const {
  std::vector<std::string> names = {"acc"};
  for (const EpilogueOperand& operand : operands) names.push_back(operand.name);
  return {"epilogue", text, names};
}

std::string Epilogue::kernel_code() const {
  return parsed().kernel_code(spellings_of(*this));
}

std::string Epilogue::reference_code() const {
  return parsed().reference_code(spellings_of(*this));
}

std::string Epilogue::operand_list() const {
  std::string list;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    list += fmt::format("OPERAND({}, {}, {})", i, operand_kinds()[static_cast<std::size_t>(operands[i].kind)],
                        storage_of(operands[i].type));
  }
  return list;
}

std::vector<Key> with_epilogue_keys(std::vector<Key> keys, const std::string& residual_help) {
  append(
      keys,
      {{.name = "residual", .type = "boolean", .help = residual_help, .fallback = false},
       {.name = "epilogue",
        .type = "string",
        .help = "An expression that makes an output from its sum, acc, and the operands",
        .optional = true},
       {.name = "operands",
        .type = "any",
        .help = "The kind of each buffer that epilogue reads: scalar, channel, row, image_channel or output",
        .optional = true},
       {.name = "overlap",
        .type = "boolean",
        .help = "On Hopper, set up while the stream's previous kernel still runs",
        .fallback = false}});
  return keys;
}

Epilogue read_epilogue(const Json& problem, DType out_dtype, bool keeps_bias) {
  const KeyReader keys(problem);
  if (!keys.has("epilogue")) {
    if (keys.has("operands")) keys.reject("operands", "has no use without epilogue; add one, or remove it");
    if (!keys.boolean("residual")) return {};
    return {"acc + residual", {{"residual", OperandKind::output, out_dtype}}, true};
  }
  const auto reject = [&](const std::string& key, const std::string& way_out) {
    keys.reject(key, "cannot be combined with epilogue, which takes its place; " + way_out);
  };
  if (keys.boolean("residual")) reject("residual", R"(add an operand of the kind "output" instead)");
  if (!keeps_bias && keys.boolean("bias")) reject("bias", R"(add an operand of the kind "channel" instead)");
  if (const Activation activation = read_activation(keys); !keeps_bias && activation != Activation::none)
    reject("activation", fmt::format("call {}(...) in the expression instead", name_of(activation)));
  return read_expression(problem, out_dtype);
}

std::vector<std::string> epilogue_fields(const Epilogue& epilogue, const std::string& bias) {
  if (!epilogue.exists()) return {bias};
  std::vector<std::string> fields = {"image_size"};
  for (const EpilogueOperand& operand : epilogue.operands) fields.push_back(operand.name);
  fields.push_back(epilogue.is_custom() && bias == "bias" ? "no_bias" : bias);
  return fields;
}

std::string reference_epilogue(const Epilogue& epilogue, DType out_dtype) {
  return epilogue.exists() ? fmt::format(", reference::Epilogue<{}>", cuda_type_of(out_dtype)) : "";
}

void add_epilogue(Layer& layer, const Epilogue& epilogue, DType out_dtype, const OutputAxes& axes,
                  const std::string& bias) {
  if (!epilogue.exists()) return;
  const auto* const fixed_size = std::get_if<std::int64_t>(&axes.image_size);
  append(layer.constants, {{"epilogue", epilogue.kernel_code()},
                           {"wide_epilogue", epilogue.reference_code()},
                           {"operands", epilogue.operand_list()},
                           {"output_channels", axes.channels},
                           {"output_inner", axes.inner},
                           {"output_image_size", fixed_size != nullptr ? *fixed_size : 0}});

  // A residual lies in the range of a bias, and adds no more error than one.
  const auto [centre, magnitude] =
      epilogue.is_custom() ? fit_checks_to(epilogue, out_dtype, layer) : std::pair(0.0, 1.0);
  const std::vector<std::string> fields = epilogue_fields(epilogue, bias);
  // The null pointer of a layer without a bias leaves its name to the user.
  std::ranges::find(layer.args, bias, &Argument::name)->name = fields.back();

  const Argument output = layer.args.back();
  layer.args.pop_back();
  for (const EpilogueOperand& operand : epilogue.operands) {
    Argument& argument = layer.args.emplace_back(operand_argument(operand, output, axes));
    argument.centre = centre;
    argument.magnitude = magnitude;
    layer.bytes += " + " + bytes_of(argument, operand.type);
  }
  append(layer.args, {{.name = "image_size", .type = "i64", .value = axes.image_size},
                      {.name = "epilogue", .fields = fields},
                      output});
  check_names(epilogue, layer);
}

}  // namespace tilesmith::plugin
