#include "reports/export/python_module.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "reports/export/c_interface.hpp"
#include "reports/export/code_text.hpp"

namespace tilesmith::exports {
namespace {

std::string torch_type(DataType type) {
  constexpr std::array kNames{"float8_e4m3fn", "float16", "bfloat16", "float32", "float64", "int8",   "int16",
                              "int32",         "int64",   "uint8",    "uint16",  "uint32",  "uint64", "bool"};
  return kNames.at(static_cast<std::size_t>(type));
}

std::string python_type(const Parameter& parameter) {
  if (!parameter.is_scalar) return "torch.Tensor";
  return is_floating(parameter.type) ? "float" : parameter.type == DataType::boolean ? "bool" : "int";
}

template <class Item>
std::string tuple_of(const std::vector<Item>& items) {
  return fmt::format("({}{})", fmt::join(items, ", "), items.size() == 1 ? "," : "");
}

std::string limits_text(const Parameter& p, const runtime::Operand& scalar) {
  const auto end = [](runtime::Number number) {
    return number.is_integer() ? std::to_string(number.integer())
                               : fmt::format(R"(float("{}"))", number.real());
  };
  return scalar.is_limited ? fmt::format(R"(, ({}, {}), "{}")", end(scalar.low), end(scalar.high), p.accepted)
                           : "";
}

std::string specifications(const std::vector<Parameter>& parameters,
                           const std::vector<runtime::Operand>& operands, const std::string& size) {
  std::string text;
  for (std::size_t place = 0; place < parameters.size(); ++place) {
    const Parameter& p = parameters[place];
    text += "\n            ";
    if (p.is_scalar) {
      const std::string c_name = is_floating(p.type) ? c_type(p.type, "") : torch_type(p.type);
      text += fmt::format(R"(_binding.Scalar("{}", ctypes.c_{}, "{}"{}),)", p.id, c_name, python_type(p),
                          limits_text(p, operands[place]));
      continue;
    }
    std::vector<std::string> sides;
    for (const Residual& side : p.shape) {
      const bool may_be_float =
          side.is_constant() ? !side.value.is_integer() : side.kind != Residual::Kind::variable;
      sides.push_back(
          fmt::format(fmt::runtime(may_be_float ? "torch.sym_int({})" : "{}"), python_expression(side)));
    }
    text +=
        fmt::format(R"(_binding.Buffer("{}", torch.{}, "{}", lambda {}: {}, {}),)", p.id, torch_type(p.type),
                    name_of(p.role), size.empty() ? "*_" : size, tuple_of(sides), tuple_of(p.view));
  }
  return text.empty() ? "[]" : "[" + text + "\n        ]";
}

/// The first argument of `forward`, and its axis, that is as long as this dynamic size.
std::optional<std::vector<std::size_t>> size_source(const std::vector<Parameter>& given,
                                                    const std::string& size) {
  for (std::size_t place = 0; place < given.size(); ++place) {
    const Parameter& p = given[place];
    for (std::size_t axis = 0; axis < p.view.size(); ++axis) {
      const Residual& side = p.shape[p.view[axis]];
      if (side.kind == Residual::Kind::variable && side.name == size) return std::vector{place, axis};
    }
  }
  return std::nullopt;
}

/// `members` stand between its `op` and its `forward`. `info` gives the limits of any scalars.
std::string module_class(const std::string& library, const Signature& signature,
                         const runtime::LayerInfo& info, const std::string& name, const char* base,
                         const std::string& members) {
  std::vector<Parameter> given = signature.inputs;
  const std::size_t outputs = std::erase_if(given, [](const Parameter& p) { return p.role == Role::out; });
  std::vector<std::string> sources;
  for (const std::string& size : signature.sizes()) {
    const auto source = size_source(given, size);
    sources.push_back(fmt::format(R"("{}": {})", size, source ? tuple_of(*source) : "None"));
    if (!source) given.push_back({.id = size, .type = DataType::i64, .is_scalar = true});
  }

  std::string parameters, arguments;
  std::vector<std::string> tensors;
  for (const Parameter& p : given) {
    parameters += fmt::format(", {}: {}", p.id, python_type(p));
    arguments += ", " + p.id;
    if (!p.is_scalar) tensors.push_back(p.id);
  }
  return fmt::format(
      R"(

# {title}
class {name}(_binding.{base}):
    op = _binding.Op(
        _library,
        "{id}",
        weights={weight_specifications},
        inputs={input_specifications},
        sizes={{{sizes}}},
    )
{members}

    def forward(self{parameters}) -> {result}:
        self.refuse_gradients({tensors})
        return torch.ops.{library}.{id}(self.handle{arguments}, *self.current_weights())
)",
      fmt::arg("title", comment(signature.name)), fmt::arg("name", name), fmt::arg("base", base),
      fmt::arg("id", signature.id), fmt::arg("library", library),
      fmt::arg("weight_specifications", specifications(signature.weights, info.weights, "")),
      fmt::arg("input_specifications", specifications(signature.inputs, info.inputs,
                                                      fmt::to_string(fmt::join(signature.sizes(), ", ")))),
      fmt::arg("sizes", fmt::to_string(fmt::join(sources, ", "))), fmt::arg("members", members),
      fmt::arg("parameters", parameters), fmt::arg("tensors", fmt::format("{}", fmt::join(tensors, ", "))),
      fmt::arg("arguments", arguments),
      fmt::arg("result", outputs == 0   ? "None"
                         : outputs == 1 ? "torch.Tensor"
                                        : "tuple[torch.Tensor, ...]"));
}

std::string layer_class(const std::string& library, const Layer& layer, const std::string& name) {
  std::string parameters;
  for (const Parameter& p : layer.weights) parameters += p.id + ": torch.Tensor, ";
  return module_class(library, layer, layer.info, name, "Layer",
                      fmt::format(R"(
    def __init__(self, {}device: torch.device | str | int | None = None) -> None:
        super().__init__([{}], device))",
                                  parameters, comma_list(layer.weights, &Parameter::id)));
}

std::string network_class(const std::string& library, const Network& network, const std::string& name) {
  return module_class(
      library, network, {}, name, "Network",
      "    exported_weights = " + (network.weights_file ? json_text(network.exported_weights()) : "None"));
}

std::string pipeline_class(const Bundle& bundle, const Pipeline& pipeline, const std::string& name) {
  const auto class_of = [&](const Stage& stage) { return class_name_of(bundle.part_of(stage).name); };
  const std::vector<PipelineArgument> arguments = pipeline_arguments(bundle, pipeline);
  const auto declared = [&](const PipelineArgument& argument) {
    return argument.id + ": " +
           (argument.resident != nullptr ? "torch.Tensor" : class_of(pipeline.stages[argument.stage]));
  };
  const auto stage_spec = [&](const Stage& stage) {
    return fmt::format("_binding.Stage({}, {}, {})", class_of(stage), stage.input, stage.output);
  };
  return fmt::format(
      R"(

# {}
class {}(_binding.Pipeline):
    library, name, shuffles = _library, "{}", {}
    stages = ({},)

    def __init__(self, {}) -> None:
        super().__init__([{}])
)",
      comment(pipeline.name), name, pipeline.id, pipeline.gather ? "True" : "False",
      comma_list(pipeline.stages, stage_spec), comma_list(arguments, declared),
      comma_list(arguments, &PipelineArgument::id));
}

}  // namespace

std::string write_python_classes(const Bundle& bundle) {
  std::string text, by_name;
  const auto name_class = [&](const auto& item) {
    std::string name = class_name_of(item.name);
    by_name += fmt::format("    {}: {},\n", json_text(item.name), name);  // Python reads JSON's strings.
    return name;
  };
  for (const Layer& layer : bundle.layers) text += layer_class(bundle.name, layer, name_class(layer));
  for (const Network& network : bundle.networks)
    text += network_class(bundle.name, network, name_class(network));
  for (const Pipeline& pipeline : bundle.pipelines)
    text += pipeline_class(bundle, pipeline, name_class(pipeline));
  return text + fmt::format("\n\n# By their names in the config.\nby_name = {{\n{}}}\n", by_name);
}

std::string write_python_module(const Bundle& bundle) {
  return fmt::format(R"(# {}
"""Tuned networks and layers as PyTorch modules. Generated by tilesmith."""

from __future__ import annotations

import ctypes  # noqa: F401

import torch

from . import _binding

_library = _binding.BuiltLibrary("{}")
{})",
                     provenance(bundle), bundle.name, write_python_classes(bundle));
}

}  // namespace tilesmith::exports
