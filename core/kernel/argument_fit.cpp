#include "core/kernel/argument_fit.hpp"

#include <fmt/format.h>

#include <set>

#include "core/base/enum_names.hpp"
#include "core/base/plural.hpp"
#include "core/compile/diagnostics.hpp"
#include "core/kernel/texture.hpp"

namespace tilesmith {
namespace {

using ParameterKind = KernelParameter::Kind;

ParameterKind kind_of(DataType type) {
  if (type == DataType::f16) return ParameterKind::f16;
  if (type == DataType::bf16) return ParameterKind::bf16;
  if (type == DataType::boolean) return ParameterKind::boolean;
  return is_floating(type) ? ParameterKind::floating : ParameterKind::integer;
}

bool holds(const KernelParameter& parameter, DataType type) {
  const auto is_whole = [](ParameterKind kind) {
    return kind == ParameterKind::integer || kind == ParameterKind::boolean;
  };
  return parameter.bytes == size_of(type) &&
         (parameter.kind == kind_of(type) || (is_whole(parameter.kind) && is_whole(kind_of(type))));
}

bool takes_scalar(const KernelParameter& parameter, const LaunchArgument& arg) {
  if (parameter.is_pointer) return arg.type == DataType::u64 && arg.bits == 0U;  // A null pointer.
  return parameter.kind == ParameterKind::other ? parameter.bytes == size_of(arg.type)
                                                : holds(parameter, arg.type);
}

bool takes_buffer(const KernelParameter& parameter, const Buffer& buffer) {
  constexpr std::int64_t kPointerBytes = 8;
  // A class may wrap a pointer.
  if (!parameter.is_pointer)
    return parameter.kind == ParameterKind::other && parameter.bytes == kPointerBytes;
  if (is_scratch(buffer.role) || parameter.kind == ParameterKind::other) return true;
  const bool raw_bits = parameter.bytes == 1 || (parameter.bytes == 2 && size_of(buffer.type) == 2);
  return (parameter.kind == ParameterKind::integer && raw_bits) || holds(parameter, buffer.type);
}

/// To the compiler, a texture object is a plain integer.
bool may_be_texture(const KernelParameter& parameter) {
  return !parameter.is_pointer && parameter.bytes == 8 &&
         (parameter.kind == ParameterKind::integer || parameter.kind == ParameterKind::other);
}

const std::vector<std::string>& reads_of(const KernelParameter& parameter, const KernelInfo& kernel) {
  return parameter.texture_reads.empty() ? kernel.texture_reads : parameter.texture_reads;
}

/// Null unless the argument is a buffer's address.
const Buffer* plain_buffer(const LaunchArgument& arg, const Plan& plan) {
  return arg.bits || arg.map || arg.via || !arg.fields.empty() ? nullptr : plan.find_buffer(arg.name);
}

void fit_argument(LaunchArgument& arg, const KernelParameter& parameter, const KernelInfo& kernel,
                  const Plan& plan) {
  const std::vector<std::string>& reads = reads_of(parameter, kernel);
  if (const Buffer* buffer = plain_buffer(arg, plan)) {
    const bool is_texture = may_be_texture(parameter) &&
                            (parameter.kind == ParameterKind::integer || !parameter.texture_reads.empty());
    if (const auto texture = is_texture ? implied_texture(*buffer, reads) : std::nullopt)
      arg.via = {.buffers = {arg.name}, .texture = texture};
  }
  const auto fit_texture = [&](LaunchArgument& each) {
    if (each.via && each.via->texture)
      each.via->texture = fitted(*each.via->texture, *plan.find_buffer(each.via->buffers.front()), reads);
  };
  fit_texture(arg);
  std::ranges::for_each(arg.fields, fit_texture);
}

std::string parameter_text(const KernelParameter& parameter) {
  if (!parameter.texture_reads.empty() && may_be_texture(parameter)) return "a texture";
  if (parameter.tables > 0) {
    KernelParameter entry = parameter;
    --entry.tables;
    return "a table in which each entry is " + parameter_text(entry);
  }
  const char* qualifier = parameter.is_const ? "const " : "";
  if (parameter.kind == ParameterKind::other) {
    return parameter.is_pointer ? fmt::format("a pointer{}", parameter.is_const ? " to const" : "")
                                : fmt::format("a struct of {} bytes", parameter.bytes);
  }
  if (parameter.kind == ParameterKind::integer) {
    return parameter.is_pointer
               ? fmt::format("a pointer to {}{}-bit integers", qualifier, 8 * parameter.bytes)
               : fmt::format("{} {}-bit integer", parameter.bytes == 1 ? "an" : "a", 8 * parameter.bytes);
  }
  const char* type = parameter.kind == ParameterKind::f16       ? "__half"
                     : parameter.kind == ParameterKind::bf16    ? "__nv_bfloat16"
                     : parameter.kind == ParameterKind::boolean ? "bool"
                     : parameter.bytes == 4                     ? "float"
                                                                : "double";
  return fmt::format("a {}{}{}", parameter.is_pointer ? "pointer to " : "", qualifier, type);
}

std::string misfit_text(const Launch& launch, std::size_t place, const KernelParameter& parameter,
                        const std::string& given) {
  return fmt::format("argument {} of {} takes {}, but `args` gives '{}', {}", place + 1, launch.entry,
                     parameter_text(parameter), launch.args[place].name, given);
}

/// For an argument that is a texture or a table, or that should be one.
std::optional<std::string> misfit_indirection(const Plan& plan, const Launch& launch, std::size_t place,
                                              const KernelInfo& kernel) {
  const KernelParameter& parameter = kernel.parameters[place];
  const LaunchArgument& arg = launch.args[place];
  const auto misfit = [&](const std::string& given) { return misfit_text(launch, place, parameter, given); };
  for (const LaunchArgument& each : arg.fields.empty() ? std::vector{arg} : arg.fields) {
    if (!each.via || !each.via->texture) continue;
    if (arg.fields.empty() && !may_be_texture(parameter)) return misfit("a texture");
    const Buffer& buffer = *plan.find_buffer(each.via->buffers.front());
    auto reason = misread(*each.via->texture, buffer, reads_of(parameter, kernel));
    // The reads of a struct, and those that were not traced, may be of other textures.
    if (!reason && arg.fields.empty())
      reason = lacked_channel(*each.via->texture, buffer, parameter.texture_reads);
    if (reason) return fmt::format("the texture '{}' does not suit {}: {}", each.name, launch.entry, *reason);
  }
  // A kernel may be given a null handle for a texture that it does not read.
  const auto may_be_handle = [](const LaunchArgument& field) {
    return field.via ? field.via->texture.has_value() : field.bits && field.bytes() == 8;
  };
  if (!arg.fields.empty() && !parameter.texture_reads.empty() &&
      std::ranges::none_of(arg.fields, may_be_handle))
    return fmt::format(
        R"({} reads a texture in the struct '{}', but none of its fields has type = "texture")", launch.entry,
        arg.name);
  if (arg.via && !arg.via->texture) {
    // A `void*`, or a class that wraps a pointer, may be a table too.
    if (parameter.tables > 1 || (parameter.tables == 0 && parameter.kind != ParameterKind::other))
      return misfit("a table of pointers to buffers");
    for (const std::string& name : arg.via->buffers) {
      const Buffer& buffer = *plan.find_buffer(name);
      if (!takes_buffer(parameter, buffer))
        return misfit(fmt::format("a table that points to '{}', of type {}", name, name_of(buffer.type)));
    }
  }
  const Buffer* buffer = plain_buffer(arg, plan);
  // A kernel may fill a scratch buffer with pointers itself.
  if (buffer != nullptr && parameter.tables > 0 && !is_scratch(buffer->role)) {
    return misfit(fmt::format(
        R"(a buffer of numbers; for a pointer to each of its rows, add {{ name = "{0}_table", type = )"
        R"("pointers", rows = "{0}" }} after it, or list several buffers in `buffers` instead of `rows`)",
        arg.name));
  }
  if (!arg.via && arg.fields.empty() && may_be_texture(parameter) && !parameter.texture_reads.empty())
    return misfit(
        buffer == nullptr
            ? R"(which is none; use type = "texture")"
            : R"(whose shape does not show how it is read; use type = "texture", with its `channels`)");
  return std::nullopt;
}

/// `filler` is the buffer that is copied to the variable, if any.
std::optional<std::string> unfilled(const std::string& entry, const VariableUse& variable,
                                    const Buffer* filler) {
  if (!variable.is_read || variable.start == VariableUse::Start::initialised) return std::nullopt;
  const std::string reads = fmt::format("{} reads the {} variable '{}'", entry,
                                        variable.is_constant ? "__constant__" : "__device__", variable.name);
  if (filler != nullptr) {
    if (variable.fixed_bytes <= filler->bytes()) return std::nullopt;
    return fmt::format("{} up to byte {}, but '{}' fills only {}; give that buffer a larger `shape`", reads,
                       variable.fixed_bytes, filler->name, filler->bytes());
  }
  const bool is_blank = variable.start == VariableUse::Start::blank;
  return fmt::format(R"({}, which {}; add a buffer with constant = "{}" to its `args`{}{})", reads,
                     is_blank ? "nothing fills" : "only host code fills, and that is never run",
                     variable.name, variable.is_constant ? "" : ", or fill it in a `prepare` launch",
                     is_blank ? ", or give it an initializer" : "");
}

}  // namespace

Plan fitted(Plan plan, const Binary& binary) {
  for (auto* launches : {&plan.prepare, &plan.launches}) {
    for (Launch& launch : *launches) {
      const KernelInfo& kernel = binary.kernels.at(launch.entry);
      launch.cooperative |= kernel.syncs_grid;
      if (kernel.launches_kernels && !launch.device_launches) launch.device_launches = 0;
      for (std::size_t place = 0; place < std::min(launch.args.size(), kernel.parameters.size()); ++place)
        fit_argument(launch.args[place], kernel.parameters[place], kernel, plan);
    }
  }
  return plan;
}

std::optional<std::string> unmet_need(const Plan& plan, const Binary& binary) {
  if (!binary.undefined.empty()) return explain_undefined(binary.undefined.front());
  std::map<std::string, const Buffer*> fillers;  // By symbol.
  for (const Buffer& buffer : plan.buffers) {
    const auto room = binary.symbol_bytes.find(buffer.constant);
    if (room == binary.symbol_bytes.end()) continue;
    if (buffer.bytes() > room->second) {
      return fmt::format(
          "{} holds {} bytes, but `args` gives '{}', which has {}; give that buffer a smaller `shape`",
          buffer.constant, room->second, buffer.name, buffer.bytes());
    }
    fillers[binary.symbols.at(buffer.constant)] = &buffer;
  }
  std::set<std::string> written;
  for (const Launch* launch : plan.all_launches()) {
    for (const VariableUse& variable : binary.kernels.at(launch->entry).variables) {
      if (variable.is_written) written.insert(variable.symbol);
    }
  }
  for (const Launch* launch : plan.all_launches()) {
    const KernelInfo& kernel = binary.kernels.at(launch->entry);
    if (auto reason = surface_refusal(launch->entry, kernel)) return reason;
    for (const VariableUse& variable : kernel.variables) {
      if (written.contains(variable.symbol)) continue;
      if (auto reason = unfilled(launch->entry, variable, fillers[variable.symbol])) return reason;
    }
  }
  return std::nullopt;
}

std::optional<std::string> missing_wait(const Plan& plan, const Binary& binary) {
  for (const Launch* launch : plan.all_launches()) {
    if (!launch->overlap || binary.kernels.at(launch->entry).waits_for_previous) continue;
    return fmt::format(
        "{} has `overlap`, but never waits for the kernel before it; call cudaGridDependencySynchronize() "
        "before it touches global memory",
        launch->entry);
  }
  return std::nullopt;
}

std::optional<std::string> misfit_argument(const Plan& described, const Binary& binary) {
  const Plan plan = fitted(described, binary);
  // One launch may read an output that another one writes.
  std::map<std::string, std::string> as_const;
  std::set<std::string> writable;
  for (const Launch* launch : plan.all_launches()) {
    if (auto reason = surface_refusal(launch->entry, binary.kernels.at(launch->entry))) return reason;
    const auto& parameters = binary.kernels.at(launch->entry).parameters;
    if (parameters.size() != launch->args.size()) {
      return fmt::format("{} takes {}, but `args` gives {}", launch->entry,
                         counted(parameters.size(), "argument"), launch->args.size());
    }
    for (std::size_t place = 0; place < parameters.size(); ++place) {
      const KernelParameter& parameter = parameters[place];
      const LaunchArgument& arg = launch->args[place];
      if (auto reason = misfit_indirection(plan, *launch, place, binary.kernels.at(launch->entry)))
        return reason;
      if (arg.via) {
        if (!arg.via->texture) writable.insert(arg.via->buffers.begin(), arg.via->buffers.end());
        continue;
      }
      if (!arg.fields.empty()) {
        const std::int64_t bytes = arg.layout().back();
        if (parameter.is_pointer || parameter.kind != ParameterKind::other || parameter.bytes != bytes)
          return misfit_text(*launch, place, parameter, fmt::format("a struct of {} bytes", bytes));
        for (const LaunchArgument& field : arg.fields) writable.insert(field.name);
        continue;
      }
      if (arg.map) {
        if (parameter.is_pointer || parameter.bytes != 128)
          return misfit_text(*launch, place, parameter, "as a tensor map");
        writable.insert(arg.name);
        continue;
      }
      const Buffer* buffer = arg.bits ? nullptr : plan.find_buffer(arg.name);
      if (buffer == nullptr ? !takes_scalar(parameter, arg) : !takes_buffer(parameter, *buffer)) {
        return misfit_text(*launch, place, parameter,
                           fmt::format("a {} of type {}", arg.bits ? "scalar" : "buffer", name_of(arg.type)));
      }
      if (buffer == nullptr || !is_output(buffer->role)) continue;
      if (!parameter.is_const) {
        writable.insert(arg.name);
        continue;
      }
      as_const.emplace(arg.name, misfit_text(*launch, place, parameter,
                                             "a buffer with the role " + name_of(buffer->role)));
    }
  }
  for (const auto& [name, message] : as_const) {
    if (!writable.contains(name)) return message;
  }
  return std::nullopt;
}

}  // namespace tilesmith
