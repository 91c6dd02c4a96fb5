#include "reports/export/c_interface.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/plural.hpp"
#include "core/runtime/archive.hpp"
#include "reports/export/code_text.hpp"
#include "reports/export/skeleton.hpp"

namespace tilesmith::exports {
namespace {

/// Any name in capitals may be a macro, of a system header or of the caller. No id ends with an underscore.
std::string c_name(const std::string& id) {
  const bool may_be_macro = id.size() > 1 && std::isupper(static_cast<unsigned char>(id[0])) != 0;
  return may_be_macro || id == "math_errhandling" ? id + "_" : id;
}

std::string buffer_table(const Signature& layer) {
  std::string text;
  for (const auto* parameters : {&layer.weights, &layer.inputs}) {
    for (const Parameter& p : *parameters) {
      if (p.is_scalar) continue;
      text += fmt::format("//   {:<10} {:<8} {}[{}]{}\n", p.id,
                          parameters == &layer.weights ? "weights" : name_of(p.role), name_of(p.type),
                          comma_list(p.shape, python_expression),
                          p.view == std::vector<std::size_t>{0, 3, 1, 2} ? ", channels last" : "");
    }
  }
  if (!layer.length.empty())
    text += fmt::format("//\n// {} must be from 1 to {}.\n", layer.length, layer.max_length);
  return text + "//";
}

/// The dynamic sizes as a function's parameters, and as the runtime's Size.
std::pair<std::string, std::string> size_texts(const Signature& layer) {
  std::string parameters;
  for (const std::string& id : layer.sizes()) parameters += ", int64_t " + c_name(id);
  const std::string names = comma_list(layer.sizes(), c_name);
  return {parameters, layer.size.empty() ? "1" : layer.length.empty() ? names : "{" + names + "}"};
}

std::string tuning_notes(const Layer& layer) {
  std::string text;
  if (!layer.fixed.empty())
    text += "// Fixed: " + comment(fmt::format("{}.", fmt::join(layer.fixed, ", "))) + "\n";
  for (const Parameter& p : layer.inputs) {
    if (!p.accepted.empty()) text += fmt::format("// {} must be {}.\n", p.id, p.accepted);
  }
  for (const Kernel& kernel : layer.kernels) {
    for (const auto& [size, time_us] : kernel.times_us) {
      const std::string where = layer.size.empty() ? "Tuned" : "Tuned at " + layer.text_of(size);
      text += fmt::format("// {}: {:.2f} us, {}\n", where, time_us, kernel.folder);
    }
    if (kernel.is_fallback) text += fmt::format("// Fallback: {}\n", kernel.folder);
    if (kernel.is_portable) text += fmt::format("// Portable: {}\n", kernel.folder);
    for (const std::string& need : kernel.needs) text += fmt::format("//   It needs {}\n", comment(need));
  }
  if (layer.info.realigns)
    text += "// A buffer that is not aligned to 16 bytes is copied through the workspace.\n";
  if (!layer.info.is_stateless) {
    text +=
        "// It writes a __device__ variable, so calls on one handle take turns. Graphs that captured them "
        "do not.\n";
  }
  if (!layer.is_deterministic) text += "// The output's bits can vary from run to run.\n";
  if (layer.evidence == Evidence::each_other)
    text += "// Unverified. There was no reference: candidates were only compared with each other.\n";
  return text;
}

std::string network_notes(const Network& network) {
  std::string text;
  if (network.weights_file) {
    text += fmt::format("// It was tuned and checked with {}.\n", network.exported_weights());
  } else if (!network.stored.empty()) {
    text += "// It was tuned with random weights. A weights file must hold these tensors, and no others:\n";
    for (const Buffer& stored : network.stored)
      text += fmt::format("//   {:<20} {}[{}]\n", comment(stored.name), name_of(stored.type),
                          fmt::join(stored.shape, ", "));
  }
  if (network.stored.empty()) text += "// It has no weights, so their path may be null.\n";
  for (const auto& [size, result] : network.tuned) {
    const std::string where = network.size.empty() ? "Tuned" : "Tuned at " + network.text_of(size);
    text += fmt::format("// {}: {:.2f} us in {}, with a relative error of {:.1e}\n", where, result.time_us,
                        counted(result.launches, "launch", "launches"), result.error);
  }
  if (network.evidence == Evidence::each_other) text += "// Unverified. One of its steps had no reference.\n";
  return text;
}

/// Writes the header's declarations and their source side by side, one type of handle after another.
class InterfaceWriter {
 public:
  explicit InterfaceWriter(const Bundle& bundle) : bundle_(bundle), library_(bundle.name) {}

  void add_layer(const Layer& layer) {
    const auto [size, n] = size_texts(layer);
    const std::string stream = fmt::format(", {}_stream stream", library_);
    const std::string weights = comma_list(layer.weights, [](const Parameter& p) { return c_name(p.id); });
    const std::string run_parameters = size + declared(layer.inputs) + ", void* workspace" + stream;
    const std::string run_arguments = fmt::format("{}, {{{}}}, workspace, stream", n, bits_of(layer.inputs));

    open(layer.name, layer.id, "Layer", buffer_table(layer) + "\n" + tuning_notes(layer));
    add_create(declared(layer.weights) + stream, fmt::format("{{{}}}, stream", weights));
    add_workspace_size(size, n);
    add_workspace_size(size, n, "workspace_size_aligned");
    add(head(library_ + "_match", "match", size + ", size_t alignment"),
        fmt::format("return handle != nullptr ? {}_match(handle->match({}, alignment)) : {}_MATCH_NONE;",
                    library_, n, upper_case(library_)));
    add_run_and_destroy(run_parameters, run_arguments);
    if (layer.weights.empty()) return;
    add_for_pytorch("set_weights", declared(layer.weights) + stream, fmt::format("{{{}}}, stream", weights));
    add_for_pytorch("run_with", declared(layer.weights) + run_parameters,
                    fmt::format("{{{}}}, {}", weights, run_arguments));
  }

  void add_network(const Network& network) {
    const std::string stream = fmt::format(", {}_stream stream", library_);
    open(network.name, network.id, "Network", buffer_table(network) + "\n" + network_notes(network));
    add_create(", const char* weights_path" + stream, "weights_path, stream");
    const auto [size, n] = size_texts(network);
    add_workspace_size(size, n);
    add_run_and_destroy(size + declared(network.inputs) + ", void* workspace" + stream,
                        fmt::format("{}, {{{}}}, workspace, stream", n, bits_of(network.inputs)));
  }

  void add_pipeline(const Pipeline& pipeline) {
    const Signature& first = bundle_.part_of(pipeline.stages.front());
    const Signature& last = bundle_.part_of(pipeline.stages.back());
    const Parameter &x = first.inputs[pipeline.stages.front().input],
                    &y = last.inputs[pipeline.stages.back().output];
    std::string notes = fmt::format("//   x  {} of {}, for {} = count\n//   y  {} of {}\n//\n", x.id,
                                    first.id, first.size, y.id, last.id);
    for (const auto& [memory, candidate, items, time_us] : pipeline.winners) {
      notes += fmt::format("// Tuned for {} items in {} memory: {:.0f} us, {}\n", items, memory, time_us,
                           comment(candidate.text()));
    }
    std::string parameters;
    std::vector<std::vector<std::string>> links(pipeline.stages.size());
    for (const auto& [id, stage, resident] : pipeline_arguments(bundle_, pipeline)) {
      const std::string layer_type =
          fmt::format("{}_{}_t", library_, bundle_.part_of(pipeline.stages[stage]).id);
      parameters += fmt::format(
          ", const {}* {}", resident != nullptr ? c_type(resident->type, library_) : layer_type, c_name(id));
      links[stage].push_back(c_name(id));
    }
    const auto link_text = [](const std::vector<std::string>& ids) {  // "{dense, {dense_b}}"
      return fmt::format("{{{}, {{{}}}}}", ids.front(), fmt::join(ids.begin() + 1, ids.end(), ", "));
    };

    open(pipeline.name, pipeline.id, "Pipeline", notes);
    add_create(parameters, "{" + comma_list(links, link_text) + "}");
    add_run_and_destroy(
        fmt::format(", int64_t count, const {}* x, {}* y{}", c_type(x.type, library_),
                    c_type(y.type, library_), pipeline.gather ? ", const int64_t* order" : ""),
        pipeline.gather ? "count, x, y, order" : "count, x, y, nullptr");
  }

  std::string declarations, source;

 private:
  /// Starts a type of handle, which derives from the runtime's `kind`. cmake/embed.cmake defines its bundle.
  void open(const std::string& name, const std::string& id, const char* kind, const std::string& notes) {
    prefix_ = library_ + "_" + id;
    info_ = fmt::format("{0}_detail::embedded<{0}_detail::{1}Info, {0}_detail::bundle_{2}_bin>()", library_,
                        kind, id);
    declarations +=
        fmt::format("\n// ---- {0}\n//\n{1}typedef struct {2}_t {2}_t;\n", comment(name), notes, prefix_);
    source += fmt::format(R"(
// ---- {1}

namespace {0}_detail {{
std::string_view bundle_{1}_bin();
}}

struct __attribute__((visibility("hidden"))) {0}_{1}_t : {0}_detail::{2} {{}};
)",
                          library_, id, kind);
  }

  void add(const std::string& head, const std::string& body) {
    declarations += head + ";\n";
    source += fmt::format("\n{} {{\n  {}\n}}\n", head, body);
  }

  // `self` is a reserved word, so it hides no parameter.
  void add_create(const std::string& parameters, const std::string& arguments) {
    add(fmt::format("{0}_status {1}_create({1}_t** handle{2})", library_, prefix_, parameters),
        fmt::format("return {0}_status({0}_detail::create_handle(handle, [&](auto& self) {{\n"
                    "    return self.set_up({1}, {2});\n  }}));",
                    library_, info_, arguments));
  }

  void add_workspace_size(const std::string& parameters, const std::string& n,
                          const char* name = "workspace_size") {
    add(head("size_t", name, parameters),
        fmt::format("return handle != nullptr ? handle->{}({}) : 0;", name, n));
  }

  void add_run_and_destroy(const std::string& parameters, const std::string& arguments) {
    add(head(library_ + "_status", "run", parameters),
        fmt::format(
            "if (handle == nullptr) return {}_INVALID_ARGUMENT;\n  return {}_status(handle->run({}));",
            upper_case(library_), library_, arguments));
    add(fmt::format("void {0}_destroy({0}_t* handle)", prefix_), "delete handle;");
  }

  /// The header leaves these out.
  void add_for_pytorch(const char* name, const std::string& parameters, const std::string& arguments) {
    source += fmt::format(
        "\n// For the PyTorch package.\nextern \"C\" [[gnu::visibility(\"default\")]] {} {{\n"
        "  return int(handle->{}({}));\n}}\n",
        head("int", name, parameters), name, arguments);
  }

  std::string head(const std::string& result, const char* name, const std::string& parameters) const {
    return fmt::format("{0} {1}_{2}(const {1}_t* handle{3})", result, prefix_, name, parameters);
  }

  std::string declared(const std::vector<Parameter>& parameters) const {
    std::string text;
    for (const Parameter& p : parameters) {
      const std::string type = c_type(p.type, library_);
      text += p.is_scalar ? fmt::format(", {} {}", type, c_name(p.id))
                          : fmt::format(", {}{}* {}", p.role == Role::in ? "const " : "", type, c_name(p.id));
    }
    return text;
  }

  std::string bits_of(const std::vector<Parameter>& parameters) const {
    return comma_list(parameters, [this](const Parameter& p) {
      return fmt::format("{}_detail::bits_of({})", library_, c_name(p.id));
    });
  }

  const Bundle& bundle_;
  const std::string& library_;
  std::string prefix_, info_;  ///< Of the current type of handle.
};

}  // namespace

std::vector<PipelineArgument> pipeline_arguments(const Bundle& bundle, const Pipeline& pipeline) {
  std::vector<PipelineArgument> arguments;
  Namer namer;
  for (std::size_t place = 0; place < pipeline.stages.size(); ++place) {
    const Stage& stage = pipeline.stages[place];
    const Signature& layer = bundle.part_of(stage);
    arguments.push_back({namer(layer.id), place});
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      if (i != stage.input && i != stage.output)
        arguments.push_back({namer(layer.id + "_" + layer.inputs[i].id), place, &layer.inputs[i]});
    }
  }
  return arguments;
}

std::string provenance(const Bundle& bundle) {
  const std::string gpu = comment(fmt::format("{} ({})", bundle.device.name, bundle.device.target));
  if (bundle.is_verified()) return fmt::format("Kernels that were tuned and verified on {}.", gpu);
  if (!bundle.replayed)
    return fmt::format("Kernels that were tuned on {}. Some are unverified, as they had no reference.", gpu);
  return fmt::format(
      "These kernels are unverified: they were recompiled from a run that was replayed from {}.", gpu);
}

FileMap write_c_interface(const Bundle& bundle) {
  FileMap files;
  InterfaceWriter writer(bundle);
  if (!bundle.networks.empty()) {
    writer.declarations += skeleton_file("networks.h.in", bundle.name);
    writer.source += skeleton_file("networks.cpp.in", bundle.name);
  }
  for (const Network& network : bundle.networks) {
    writer.add_network(network);
    files["bundle/" + network.id + ".bin"] = runtime::encode(network.info);
  }
  if (!bundle.layers.empty()) writer.declarations += skeleton_file("layers.h.in", bundle.name);
  for (const Layer& layer : bundle.layers) {
    writer.add_layer(layer);
    files["bundle/" + layer.id + ".bin"] = runtime::encode(layer.info);
  }
  if (!bundle.pipelines.empty()) {
    writer.declarations += skeleton_file("pipelines.h.in", bundle.name);
    writer.source += skeleton_file("pinned.cpp.in", bundle.name);
  }
  for (const Pipeline& pipeline : bundle.pipelines) {
    writer.add_pipeline(pipeline);
    files["bundle/" + pipeline.id + ".bin"] = runtime::encode(pipeline.info(bundle.device.arch));
  }
  files["include/" + bundle.name + ".h"] = skeleton_file(
      "include.h.in", bundle.name, {{"@PROVENANCE@", provenance(bundle)}, {"@LAYERS@", writer.declarations}});
  files["src/library.cpp"] = skeleton_file("library.cpp.in", bundle.name, {{"@FUNCTIONS@", writer.source}});
  return files;
}

}  // namespace tilesmith::exports
